"""Converts a tagger's raw scores to probabilities, and selects the default threshold for `accepted`."""

__lazy_modules__ = ["sklearn.linear_model"]

from fractions import Fraction
from math import lcm

import numpy as np
from sklearn.linear_model import LogisticRegression

from qtag.model.data.dataset import MAX_VALIDATION_ROWS
from qtag.model.evaluation.metrics import RANK_CUTOFF
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking, sigmoid
from qtag.model.runtime.arrays import Array
from qtag.schemas.manifest import Calibration

MIN_VALIDATION_ROWS = 30
CURVE_THRESHOLDS = [percent / 100 for percent in range(1, 100)]
# The precision curve omits thresholds that accept fewer predictions than this, since the estimate is too noisy.
_MIN_SUPPORT = 20
# A slope that is not positive would reverse the ranking.
_MIN_SLOPE = 1e-3


def calibrate_logits(raw_scores: Array, calibration: Calibration) -> Array:
    """Convert raw scores to calibrated logits."""
    return raw_scores * calibration.slope + calibration.intercept


def calibrate_ranking(raw_ranking: Ranking, calibration: Calibration) -> Ranking:
    """Return the ranking with probabilities as its scores, and 0 at unused ranks."""
    probabilities = sigmoid(calibrate_logits(raw_ranking.scores, calibration))
    return Ranking(raw_ranking.tags, np.where(raw_ranking.tags == NO_TAG, 0, probabilities).astype(np.float32))


def fit_calibration(raw_ranking: Ranking, labels: Ragged) -> Calibration | None:
    """Fit Platt scaling on the top 5. Return None with fewer than MIN_VALIDATION_ROWS rows, or without both classes."""
    hits, is_ranked = labels.contains(raw_ranking.tags), raw_ranking.tags != NO_TAG
    is_top = is_ranked & (np.arange(is_ranked.shape[1]) < RANK_CUTOFF)
    if labels.row_count < MIN_VALIDATION_ROWS or len(np.unique(hits[is_top])) < 2:
        return None
    scaling = _fit_platt_scaling(raw_ranking.scores[is_top], hits[is_top])
    probabilities = calibrate_ranking(raw_ranking, scaling).scores
    threshold = _find_best_f1_threshold(probabilities[is_ranked], hits[is_ranked], len(labels.values))
    curve = _compute_precision_curve(probabilities * is_top, hits)
    return scaling.model_copy(update={"threshold": threshold, "curve": curve, "questions": labels.row_count})


def _fit_platt_scaling(raw_scores: Array, hits: Array) -> Calibration:
    mean, deviation = float(raw_scores.mean()), float(raw_scores.std()) or 1.0
    regression = LogisticRegression().fit((raw_scores[:, None] - mean) / deviation, hits)
    slope = max(float(regression.coef_[0, 0]), _MIN_SLOPE) / deviation
    return Calibration(slope=slope, intercept=float(regression.intercept_[0]) - slope * mean)


def _find_best_f1_threshold(probabilities: Array, hits: Array, label_count: int) -> float:
    order = np.argsort(-probabilities, kind="stable")
    accepted_counts = np.arange(1, len(order) + 1)
    micro_f1 = 2 * np.cumsum(hits[order]) / (accepted_counts + label_count)
    return float(probabilities[order[micro_f1.argmax()]])


def _compute_precision_curve(probabilities: Array, hits: Array) -> list[tuple[float, float, float]]:
    """Return (threshold, precision, coverage) at thresholds from 0.01 to 0.99."""
    points = []
    for threshold in CURVE_THRESHOLDS:
        accepted = probabilities >= threshold
        if accepted.sum() >= _MIN_SUPPORT:
            points.append((threshold, float(hits[accepted].mean()), float(accepted.any(1).mean())))
    return points


def count_validation_questions(calibration: Calibration) -> int:
    """Format 1 lacks the count. Each coverage is a fraction of it, so their common denominator is a lower bound."""
    if calibration.questions:
        return calibration.questions
    coverages = (Fraction(coverage).limit_denominator(MAX_VALIDATION_ROWS) for _, _, coverage in calibration.curve)
    return max(lcm(*(coverage.denominator for coverage in coverages)), MIN_VALIDATION_ROWS)
