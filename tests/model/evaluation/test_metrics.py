from math import log

import numpy as np
import pytest
from sklearn import metrics as reference

from qtag.model.evaluation.metrics import (
    MetricAccumulator,
    bootstrap_f_rank,
    compute_f_rank,
    compute_question_statistics,
    compute_sample_f_rank,
)
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import Ranking, select_top_k


def test_f_rank_matches_table_3_of_the_paper():
    assert compute_f_rank(1.3059, 0.6108) == pytest.approx(0.4162, abs=5e-5)


def test_metrics_match_a_worked_example():
    tags = np.array([[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [3, 2, -1, -1, -1, -1, -1, -1, -1, -1]])
    scores = np.array([[0.9, 0.6, 0.3, 0.1, 0.1, 0, 0, 0, 0, 0], [0.8, 0.4, 0, 0, 0, 0, 0, 0, 0, 0]])
    labels = Ragged.from_rows([[0, 2, 7], [2]])
    metrics = MetricAccumulator.from_ranking(Ranking(tags, scores), labels, scores >= 0.5, 10).compute_metrics()
    precision = (1 / log(2) + 1 / log(4) + 1 / log(3)) / 2
    expected = {
        "precision_rank": precision,
        "recall": 3 / 4,
        "f_rank": precision * 0.75 / (precision + 0.75),
        "p_at_1": 1 / 2,
        "p_at_5": 3 / 10,
        "p_at_10": 4 / 20,
        "micro_f1": 2 * 1 / (4 + 3),
        "macro_f1": 1 / 3,
        "calibration_error": (0.1 + 0.6 + 0.7 + 0.2 + 0.8 + 0.6) / 7,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert compute_sample_f_rank(compute_question_statistics(tags, labels)) == pytest.approx(expected["f_rank"])


def test_metrics_summed_over_partitions_equal_scikit_learn():
    random = np.random.default_rng(0)
    scores, targets = random.random((200, 10), np.float32), random.random((200, 10)) < 0.25
    targets[:, 0] |= ~targets[:, :9].any(1)
    targets[:, 9] = False
    accumulators = []
    for rows in (slice(70), slice(70, None)):
        ranking, labels = select_top_k(scores[rows], 10), Ragged.from_rows(list(map(np.flatnonzero, targets[rows])))
        accumulators.append(MetricAccumulator.from_ranking(ranking, labels, ranking.scores >= 0.6, 10))
    metrics = (accumulators[0] + accumulators[1]).compute_metrics()
    assert metrics["ndcg_at_5"] == pytest.approx(reference.ndcg_score(targets, scores, k=5))
    assert metrics["micro_f1"] == pytest.approx(reference.f1_score(targets, scores >= 0.6, average="micro"))
    assert metrics["macro_f1"] == pytest.approx(
        reference.f1_score(targets, scores >= 0.6, average="macro", labels=range(9))
    )


def test_paired_bootstrap_distinguishes_a_small_regression_from_noise():
    hits = np.random.default_rng(0).integers(1, 3, 500)
    baseline = np.column_stack([hits * 1.2, hits, np.full(500, 3)])
    assert bootstrap_f_rank(baseline * [0.98, 1, 1], baseline)[1] < 0
    low, high = bootstrap_f_rank(baseline[::-1], baseline)
    assert low < 0 < high
