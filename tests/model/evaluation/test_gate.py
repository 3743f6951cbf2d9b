from dataclasses import replace

import numpy as np
import pytest

from qtag.model.evaluation.gate import GatePredictions, TagLoss, compare_predictions, decide_promotion
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import select_top_k
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.settings import GateSettings

CATALOGUE = Catalogue(Tag(str(index), f"tag {index}") for index in range(100))
MARGIN = GateSettings().margin


def compare_models(candidate_signal, live_signal, question_count=159):
    """Both models score a question's labels above shared noise, by their signal, and add noise of their own."""
    random = np.random.default_rng(0)
    labels = Ragged.from_rows([random.choice(100, 3, replace=False) for _ in range(question_count)])
    targets = labels.contains(np.tile(np.arange(100), (question_count, 1)))
    shared_noise = random.normal(0, 1, targets.shape)
    rankings = [
        select_top_k(signal * targets + shared_noise + random.normal(0, 0.4, targets.shape), 10)
        for signal in (candidate_signal, live_signal)
    ]
    return compare_predictions(*(GatePredictions(each.tags, each.scores > 3) for each in rankings), labels, CATALOGUE)


def test_model_0_047_lower_on_159_questions_is_refused():
    comparison = compare_models(1.85, 2.05)
    assert comparison.candidate_f_rank - comparison.live_f_rank == pytest.approx(-0.047, abs=0.01)
    assert not decide_promotion(comparison, MARGIN)[0]
    inconclusive = replace(comparison, difference_interval=[-0.096, 0.002])
    assert decide_promotion(inconclusive, MARGIN) == (
        False,
        "not shown to be within gate.margin=0.02 of the live model",
    )


def test_slightly_better_model_passes_on_159_questions():
    comparison = compare_models(2.12, 2.05)
    assert 0 < comparison.candidate_f_rank - comparison.live_f_rank < 0.025
    assert decide_promotion(comparison, MARGIN)[0]


def test_model_shown_to_be_worse_is_refused_within_the_margin():
    comparison = replace(compare_models(2, 2), difference_interval=[-0.01, -0.002])
    assert decide_promotion(comparison, MARGIN) == (False, "worse than the live model")


def test_tie_on_three_questions_is_refused():
    comparison = compare_models(20, 20, 3)
    assert comparison.difference_interval == [0, 0] and not decide_promotion(comparison, MARGIN)[0]


def test_comparison_reports_changed_questions_and_losing_tags():
    labels = Ragged.from_rows([[0, 1]] * 9 + [[2]])
    live_tags = np.array([[0, 1]] * 9 + [[2, 3]])
    candidate_tags = np.array([[1, 0]] * 6 + [[1, 3]] * 4)
    predictions = (GatePredictions(tags, np.ones(tags.shape, bool)) for tags in (candidate_tags, live_tags))
    comparison = compare_predictions(*predictions, labels, CATALOGUE)
    assert comparison.changed_share == 0.4
    assert comparison.losing_tags == [TagLoss("0", "tag 0", 9, 1, 6 / 9)]
