import numpy as np
import pytest

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.metrics import bootstrap_f_rank, compute_question_statistics
from qtag.model.evaluation.nightly import AccuracyCounts, TextCounts
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.settings import ScoringSettings

POLICY = AcceptancePolicy.from_settings(ScoringSettings(), Catalogue(Tag(str(tag), "") for tag in range(20)), 0.9)


def test_figures_summed_over_partitions_match_the_bootstrap():
    random = np.random.default_rng(0)
    scores = random.random((600, 20))
    rows = [[0, *np.flatnonzero(row[1:]) + 1] for row in random.random(scores.shape) < scores**8]
    first, second = (
        AccuracyCounts.from_ranking(select_top_k(scores[part], 10), Ragged.from_rows(rows[part]), POLICY, 20)
        for part in (slice(200), slice(200, None))
    )
    figures, ranking, labels = (first + second).compute_figures(), select_top_k(scores, 10), Ragged.from_rows(rows)
    expected_interval = bootstrap_f_rank(compute_question_statistics(ranking.tags, labels))
    assert figures["f_rank_interval"] == pytest.approx(expected_interval, abs=0.002)
    accepted = ranking.scores[:, :5] >= 0.9
    assert figures["precision"] == pytest.approx(labels.contains(ranking.tags[:, :5])[accepted].mean())
    assert figures["coverage"] == pytest.approx(accepted.any(1).mean())


def test_drift_figures_match_a_worked_example():
    ranking = Ranking(np.array([[1], [2], [3], [NO_TAG]]), np.array([[0.25], [0.5], [1], [0]]))
    counts = TextCounts.from_ranking(ranking, np.array([4, 4, 2, 0]), np.array([1, 0, 2, 0]), POLICY)
    assert list((counts + counts).compute_figures().values()) == pytest.approx([0.3, 0.25, 0.25, 0.5, 1], abs=0.002)
