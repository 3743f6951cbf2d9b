"""Ranking and classification metrics, computed from counts that can be summed across partitions."""

from dataclasses import dataclass, fields

import numpy as np

from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.runtime.arrays import Array

EVALUATION_DEPTH = 10
RANK_CUTOFF = 5
SCORE_BIN_COUNT = 20
Z_95 = 1.96  # the half-width of a 95% interval, in standard errors
_CALIBRATION_ERROR_BIN_COUNT = 10
_DISCOUNTS = 1 / np.log(np.arange(RANK_CUTOFF) + 2)
_IDEAL_GAINS = np.concatenate([[0], np.cumsum(_DISCOUNTS)])  # indexed by the number of labels


def safe_divide(numerator: Array | float, denominator: Array | float) -> Array:
    """Divide elementwise, treating a denominator of 0 as 1."""
    return np.asarray(numerator / np.where(denominator, denominator, 1))


def compute_f_rank(precision_rank: Array | float, recall: Array | float) -> Array:
    """Return the 2017 Zhihu contest's metric. Unlike F1, it has no factor of 2."""
    return safe_divide(precision_rank * recall, precision_rank + recall)


def compute_question_statistics(tags: Array, labels: Ragged) -> Array:
    """Return [questions, 3]: the discounted hits, the hits and the label count, which suffice to compute F_rank."""
    hits = labels.contains(tags[:, :RANK_CUTOFF])
    return np.column_stack([hits @ _DISCOUNTS[: hits.shape[1]], hits.sum(1), labels.lengths])


def compute_sample_f_rank(statistics: Array) -> float:
    """Return the F_rank of a sample of rows from `compute_question_statistics`."""
    gain, hit_count, label_count = statistics.sum(0)
    return float(compute_f_rank(safe_divide(gain, len(statistics)), safe_divide(hit_count, label_count)))


def bootstrap_f_rank(statistics: Array, baseline: Array | None = None, sample_count: int = 1000) -> tuple[float, float]:
    """Return the 95% confidence interval of F_rank, or of its paired difference from `baseline` on the same questions."""
    random = np.random.default_rng(0)
    estimates = []
    for _ in range(sample_count):
        rows = random.integers(len(statistics), size=len(statistics))
        baseline_f_rank = 0 if baseline is None else compute_sample_f_rank(baseline[rows])
        estimates.append(compute_sample_f_rank(statistics[rows]) - baseline_f_rank)
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(low), float(high)


def _count_by_tag(ranking: Ranking, hits: Array, labels: Ragged, accepted: Array, tag_count: int) -> Array:
    top_hit_tags = ranking.tags[:, :RANK_CUTOFF][hits[:, :RANK_CUTOFF]]
    tag_lists = (labels.values, top_hit_tags, ranking.tags[accepted], ranking.tags[accepted & hits])
    return np.array([np.bincount(tags, minlength=tag_count) for tags in tag_lists])


def _count_by_score(ranking: Ranking, hits: Array) -> Array:
    scores, top_hits = ranking.scores[:, :RANK_CUTOFF], hits[:, :RANK_CUTOFF]
    is_ranked = ranking.tags[:, :RANK_CUTOFF] != NO_TAG
    bins = np.clip((np.where(is_ranked, scores, 0) * SCORE_BIN_COUNT).astype(int), 0, SCORE_BIN_COUNT - 1)
    histograms = [
        np.bincount(bins[is_ranked], minlength=SCORE_BIN_COUNT),
        np.bincount(bins[is_ranked], scores[is_ranked], SCORE_BIN_COUNT),
        np.bincount(bins[is_ranked], top_hits[is_ranked], SCORE_BIN_COUNT),
        np.bincount(bins[is_ranked[:, 0], 0], minlength=SCORE_BIN_COUNT),
    ]
    return np.array(histograms, float)


@dataclass
class MetricAccumulator:
    """The counts from which every metric is computed. Add two accumulators to combine their questions."""

    totals: Array  # question count, sum of nDCG
    hits_by_rank: Array
    by_tag: Array  # [4, tags]: labels, hits in the top 5, accepted predictions, accepted hits
    by_score: Array  # [4, SCORE_BIN_COUNT], over the top 5: predictions, score sum, hits, predictions at rank 1

    @staticmethod
    def from_ranking(ranking: Ranking, labels: Ragged, accepted: Array, tag_count: int) -> "MetricAccumulator":
        """Count the hits in `ranking`, which has EVALUATION_DEPTH columns and calibrated scores.

        `accepted` is the result of `AcceptancePolicy.accept`.
        """
        hits = labels.contains(ranking.tags)
        ideal_gains = _IDEAL_GAINS[np.minimum(labels.lengths, RANK_CUTOFF)]
        ndcg = safe_divide(hits[:, :RANK_CUTOFF] @ _DISCOUNTS, ideal_gains)
        return MetricAccumulator(
            totals=np.array([labels.row_count, ndcg.sum()]),
            hits_by_rank=hits.sum(0),
            by_tag=_count_by_tag(ranking, hits, labels, accepted, tag_count),
            by_score=_count_by_score(ranking, hits),
        )

    def __add__(self, other: "MetricAccumulator") -> "MetricAccumulator":
        return MetricAccumulator(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    @property
    def question_count(self) -> int:
        return int(self.totals[0])

    @property
    def tag_f1(self) -> Array:
        """The F1 of each tag's accepted predictions."""
        label_counts, _, accepted_counts, accepted_hit_counts = self.by_tag
        return safe_divide(2 * accepted_hit_counts, label_counts + accepted_counts)

    def compute_metrics(self) -> dict[str, float]:
        """Return the value of each metric in METRIC_NAMES."""
        question_count, hits = self.question_count, self.hits_by_rank
        label_count, _, accepted_count, accepted_hit_count = self.by_tag.sum(1)
        prediction_counts, score_sums, hit_counts, _ = self.by_score
        precision_rank = safe_divide(hits[:RANK_CUTOFF] @ _DISCOUNTS, question_count)
        recall = safe_divide(hits[:RANK_CUTOFF].sum(), label_count)
        bin_errors = np.abs((score_sums - hit_counts).reshape(_CALIBRATION_ERROR_BIN_COUNT, -1).sum(1))
        metrics = {
            "f_rank": compute_f_rank(precision_rank, recall),
            "precision_rank": precision_rank,
            "recall": recall,
            **{f"p_at_{k}": safe_divide(hits[:k].sum(), k * question_count) for k in (1, 5, 10)},
            "ndcg_at_5": safe_divide(self.totals[1], question_count),
            "micro_f1": safe_divide(2 * accepted_hit_count, label_count + accepted_count),
            "macro_f1": safe_divide(self.tag_f1.sum(), (self.by_tag[0] > 0).sum()),
            "calibration_error": safe_divide(bin_errors.sum(), prediction_counts.sum()),
        }
        return {name: float(value) for name, value in metrics.items()}
