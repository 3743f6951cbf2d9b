"""Estimates the precision of accepted tags on later questions, and selects the threshold that meets a target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import floor, sqrt

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.calibration import CURVE_THRESHOLDS, count_validation_questions
from qtag.model.evaluation.metrics import Z_95
from qtag.model.evaluation.validation import ValidationRanking
from qtag.model.runtime.arrays import Array
from qtag.schemas.manifest import Calibration

# Validation questions come from the training period. This is the factor by which the odds that an accepted tag is
# wrong may rise on later questions. docs/monitoring.md has the measurements.
LATER_ERROR_ODDS_RATIO = 1.15


@dataclass(frozen=True)
class PrecisionEstimate:
    threshold: float
    expected_precision: float
    precision_interval: list[float]
    coverage: float  # the share of questions with an accepted tag


def _compute_interval(precision: float, sample_size: float) -> list[float]:
    """Return the 95% Wilson interval, with its lower end reduced by LATER_ERROR_ODDS_RATIO."""
    weight = Z_95**2 / sample_size
    center = (precision + weight / 2) / (1 + weight)
    radius = sqrt(weight * precision * (1 - precision) + weight**2 / 4) / (1 + weight)
    low = max(center - radius, 0.0)
    return [low / (low + (1 - low) * LATER_ERROR_ODDS_RATIO), min(center + radius, 1.0)]


def estimate_precision(threshold: float, accepted: Array, hits: Array) -> PrecisionEstimate | None:
    """Return None if nothing is accepted. A question's tags are correlated, so the question is the sampling unit."""
    accepted_counts, hit_counts = accepted.sum(1), (accepted & hits).sum(1)
    accepted_count, covered_count = int(accepted_counts.sum()), int((accepted_counts > 0).sum())
    if not accepted_count:
        return None
    precision = int(hit_counts.sum()) / accepted_count
    variance = float(((hit_counts - precision * accepted_counts) ** 2).sum()) / accepted_count**2
    sample_size = min(accepted_count, precision * (1 - precision) / variance) if variance else covered_count
    return PrecisionEstimate(
        threshold, precision, _compute_interval(precision, sample_size), covered_count / len(accepted)
    )


class PrecisionEstimator:
    """Applies a policy to the validation ranking. Without one (format 1), it uses the calibration's precision curve."""

    def __init__(
        self,
        calibration: Calibration,
        validation: ValidationRanking | None,
        policy: AcceptancePolicy,
        successors: Array,
    ) -> None:
        self._calibration, self._validation = calibration, validation
        self._policy, self._successors = policy, successors

    def _iter_curve_estimates(self, thresholds: list[float]) -> Iterator[PrecisionEstimate]:
        question_count = count_validation_questions(self._calibration)
        for threshold in thresholds:
            if point := next((point for point in self._calibration.curve if point[0] >= threshold), None):
                _, precision, coverage = point
                # The curve has no counts by question, so each covered question counts as a single observation.
                interval = _compute_interval(precision, coverage * question_count)
                yield PrecisionEstimate(threshold, precision, interval, coverage)

    def _iter_estimates(self, thresholds: list[float]) -> Iterator[PrecisionEstimate]:
        if not self._validation:
            yield from self._iter_curve_estimates(thresholds)
            return
        ranking, labels = self._validation.apply_merges(self._successors)
        hits = labels.contains(ranking.tags)
        for threshold in thresholds:
            accepted = replace(self._policy, threshold=threshold).accept(ranking)
            if estimate := estimate_precision(threshold, accepted, hits):
                yield estimate

    def estimate_at(self, threshold: float) -> PrecisionEstimate | None:
        """Return None if there is no validation data, or if `threshold` accepts none of it."""
        return next(self._iter_estimates([threshold]), None)

    def select_threshold(self, target_precision: float | None) -> float | None:
        """Return the lowest threshold whose lower bound meets the target, or None. Without a target, maximize F1."""
        if target_precision is None:
            return self._calibration.threshold
        estimates = self._iter_estimates(CURVE_THRESHOLDS)
        return next((each.threshold for each in estimates if each.precision_interval[0] >= target_precision), None)

    def compute_max_target(self) -> float:
        """Return the highest target, to two decimals, for which `select_threshold` finds a threshold."""
        bounds = (estimate.precision_interval[0] for estimate in self._iter_estimates(CURVE_THRESHOLDS))
        return floor(max(bounds, default=0) * 100) / 100
