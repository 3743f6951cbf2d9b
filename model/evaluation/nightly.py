"""The figures of one night's new questions, from counts that can be added across partitions."""

from dataclasses import dataclass, fields
from math import sqrt
from typing import NamedTuple

import numpy as np

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.metrics import (
    Z_95,
    MetricAccumulator,
    compute_f_rank,
    compute_question_statistics,
    safe_divide,
)
from qtag.model.evaluation.moments import Moments
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import Ranking
from qtag.model.runtime.arrays import Array
from qtag.schemas.tables import DRIFT_NAMES, METRIC_NAMES

# The standard deviation of one question's contribution to F_rank on real sites. A few questions underestimate it.
TYPICAL_F_RANK_DEVIATION = 0.2
_PRIOR_QUESTION_COUNT = 5
_TOP_SCORE_BIN_COUNT = 1000


class FRankEstimate(NamedTuple):
    value: float
    question_count: int
    deviation: float = TYPICAL_F_RANK_DEVIATION  # for one question

    @property
    def interval(self) -> list[float]:
        """The 95% confidence interval."""
        radius = Z_95 * self.deviation / sqrt(self.question_count)
        return [max(self.value - radius, 0.0), self.value + radius]


@dataclass(frozen=True)
class AccuracyCounts:
    metrics: MetricAccumulator
    statistics: Moments  # of `compute_question_statistics`
    covered_count: int

    @staticmethod
    def from_ranking(ranking: Ranking, labels: Ragged, policy: AcceptancePolicy, tag_count: int) -> "AccuracyCounts":
        accepted = policy.accept(ranking)
        return AccuracyCounts(
            MetricAccumulator.from_ranking(ranking, labels, accepted, tag_count),
            Moments.from_rows(compute_question_statistics(ranking.tags, labels)),
            int(accepted.any(1).sum()),
        )

    def __add__(self, other: "AccuracyCounts") -> "AccuracyCounts":
        return AccuracyCounts(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    def estimate_f_rank(self) -> FRankEstimate | None:
        """Use the delta method, with the variance shrunk towards the typical one. Return None without questions."""
        if not (count := self.statistics.count):
            return None
        gain, hit_count, label_count = self.statistics.means
        recall = hit_count / label_count
        partials = safe_divide(np.array([recall, gain]), gain + recall) ** 2  # by Precision_rank, and by recall
        gradient = np.array([partials[0], partials[1] / label_count, -partials[1] * recall / label_count])
        squared_errors = (count - 1) * gradient @ self.statistics.covariance @ gradient
        prior = _PRIOR_QUESTION_COUNT * TYPICAL_F_RANK_DEVIATION**2
        variance = (squared_errors + prior) / (count - 1 + _PRIOR_QUESTION_COUNT)
        return FRankEstimate(float(compute_f_rank(gain, recall)), count, sqrt(variance))

    def compute_figures(self) -> dict[str, float | list[float] | None]:
        """Return METRIC_NAMES, F_rank's interval, and the precision and coverage of accepted tags; None if undefined."""
        estimate = self.estimate_f_rank()
        _, _, accepted_count, accepted_hit_count = self.metrics.by_tag.sum(1).tolist()
        return {
            **(self.metrics.compute_metrics() if estimate else dict.fromkeys(METRIC_NAMES)),
            "f_rank_interval": estimate.interval if estimate else None,
            "accepted_tags": accepted_count,
            "precision": accepted_hit_count / accepted_count if accepted_count else None,
            "coverage": self.covered_count / estimate.question_count if estimate else None,
        }


@dataclass(frozen=True)
class TextCounts:
    """The signs of drift, which need no labels."""

    signals: Moments  # of each question's share of unknown words, and its top score
    word_totals: Array  # words, unknown words
    top_score_histogram: Array  # of the questions that have a suggestion

    @staticmethod
    def from_ranking(
        ranking: Ranking, word_counts: Array, unknown_word_counts: Array, policy: AcceptancePolicy
    ) -> "TextCounts":
        is_suggested = policy.select_suggested(ranking)
        top_scores = np.where(is_suggested, ranking.scores, 0).max(1)
        bins = np.minimum(top_scores * _TOP_SCORE_BIN_COUNT, _TOP_SCORE_BIN_COUNT - 1).astype(int)
        return TextCounts(
            Moments.from_rows(np.column_stack([safe_divide(unknown_word_counts, word_counts), top_scores])),
            np.array([word_counts.sum(), unknown_word_counts.sum()], np.int64),
            np.bincount(bins[is_suggested.any(1)], minlength=_TOP_SCORE_BIN_COUNT),
        )

    def __add__(self, other: "TextCounts") -> "TextCounts":
        return TextCounts(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    def compute_figures(self) -> dict[str, float | None]:
        """Return the value of each of DRIFT_NAMES, or None where it is undefined."""
        figures: dict[str, float | None] = dict.fromkeys(DRIFT_NAMES)
        word_count, unknown_word_count = self.word_totals.tolist()
        cumulative_counts = self.top_score_histogram.cumsum()
        if word_count:
            figures["unknown_word_rate"] = unknown_word_count / word_count
        if self.signals.count:
            figures["share_without_tags"] = 1 - int(cumulative_counts[-1]) / self.signals.count
        for percent in (10, 50, 90) if cumulative_counts[-1] else ():
            bin_index = int(np.searchsorted(cumulative_counts, cumulative_counts[-1] * percent / 100))
            figures[f"top_score_p{percent}"] = bin_index / _TOP_SCORE_BIN_COUNT
        return figures
