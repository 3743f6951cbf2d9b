"""The rules that raise a night's alarms. Each requires both a large effect and statistical evidence."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import median
from typing import Literal

from qtag.model.evaluation.metrics import RANK_CUTOFF
from qtag.model.evaluation.moments import Moments
from qtag.model.evaluation.nightly import TYPICAL_F_RANK_DEVIATION, FRankEstimate

# Standard errors. Several rules run every night, so the usual 2 would raise a false alarm most weeks.
_MIN_Z_SCORE = 4.0
MAX_POOLED_NIGHTS = 14
MIN_DRIFT_QUESTIONS = 10
_MIN_UNKNOWN_WORD_RISE, _MIN_UNKNOWN_WORD_RATIO = 0.05, 1.5
_MIN_TOP_SCORE_DROP = 0.15
_MIN_HISTORY_NIGHTS, _MAX_HISTORY_NIGHTS = 5, 28
_MIN_ALARM_VOLUME = 20

VolumeKind = Literal["input", "deletions", "changes"]
# With little history: the largest plausible volume, as a share of the questions in the store before the night.
_MAX_STORE_SHARES: dict[VolumeKind, float] = {"input": 1.0, "deletions": 0.1, "changes": 0.5}
_VOLUME_UNITS = {"input": "new questions", "deletions": "deleted questions", "changes": "changes to accepted tags"}


@dataclass(frozen=True)
class Alarm:
    kind: Literal["accuracy", "drift", "input", "deletions", "changes"]
    message: str


@dataclass(frozen=True)
class NightVolume:
    input: int = 0
    deletions: int = 0
    changes: int | None = 0  # None if the night only published a new model or new settings
    store_size: int = 0  # before the night


def _is_significant_fall(observed: FRankEstimate, reference: FRankEstimate) -> bool:
    deviation = max(observed.deviation, TYPICAL_F_RANK_DEVIATION)
    standard_error = hypot(deviation / sqrt(observed.question_count), deviation / sqrt(reference.question_count))
    return reference.value - observed.value > _MIN_Z_SCORE * standard_error


def check_accuracy(
    night: FRankEstimate, earlier_nights: Sequence[FRankEstimate], validation: FRankEstimate, min_drop: float
) -> list[Alarm]:
    """A night that is too small to prove its fall is pooled with the same model's `earlier_nights`, oldest first."""
    limit = (1 - min_drop) * validation.value
    if night.value > limit:
        return []
    nights = [*earlier_nights, night][-MAX_POOLED_NIGHTS:]
    question_count = sum(each.question_count for each in nights)
    pooled_value = sum(each.value * each.question_count for each in nights) / question_count
    pooled = FRankEstimate(pooled_value, question_count, night.deviation)
    for observed, period in ((night, ""), (pooled, f" of the last {len(nights)} nights")):
        if observed.value <= limit and _is_significant_fall(observed, validation):
            low, high = observed.interval
            message = (
                f"F_rank is {observed.value:.3f} (95%: {low:.3f} to {high:.3f}) on {observed.question_count:,} labelled "
                f"new questions{period}, {1 - observed.value / validation.value:.0%} below the model's validation "
                f"F_rank of {validation.value:.3f}."
            )
            return [Alarm("accuracy", message)]
    return []


def check_drift(night: Moments, reference: Moments) -> list[Alarm]:
    """Compare two `TextCounts.signals`."""
    if min(night.count, reference.count) < MIN_DRIFT_QUESTIONS:
        return []
    night_variances, reference_variances = night.covariance.diagonal(), reference.covariance.diagonal()
    variances = night_variances.clip(reference_variances) / night.count + reference_variances / reference.count
    unknown_share_noise, top_score_noise = _MIN_Z_SCORE * variances.clip(0) ** 0.5
    (unknown_share, top_score), (reference_unknown_share, reference_top_score) = night.means, reference.means
    has_unknown_words = (
        unknown_share - reference_unknown_share > max(unknown_share_noise, _MIN_UNKNOWN_WORD_RISE)
        and unknown_share > _MIN_UNKNOWN_WORD_RATIO * reference_unknown_share
    )
    has_low_scores = reference_top_score - top_score > max(top_score_noise, _MIN_TOP_SCORE_DROP * reference_top_score)
    if not (has_unknown_words or has_low_scores):
        return []
    message = (
        f"The {night.count:,} new questions average {unknown_share:.1%} unknown words and a top score of {top_score:.2f}, "
        f"against {reference_unknown_share:.1%} and {reference_top_score:.2f} on the model's validation questions."
    )
    return [Alarm("drift", message)]


def _check_high_volume(
    kind: VolumeKind, night: NightVolume, history: Sequence[NightVolume], factor: float
) -> list[Alarm]:
    if (count := getattr(night, kind)) is None:
        return []
    if (
        len(counts := [each for volume in history if (each := getattr(volume, kind)) is not None])
        >= _MIN_HISTORY_NIGHTS
    ):
        limit = factor * max(median(counts), 1)
        reference = f"against a median of {median(counts):,.0f} on {len(counts)} earlier nights"
    elif night.store_size:
        limit, reference = _MAX_STORE_SHARES[kind] * night.store_size, f"in a store of {night.store_size:,} questions"
    else:  # the initial load
        return []
    # A new or deleted question brings changes of its own, and has its own rule.
    explained_count = RANK_CUTOFF * (night.input + night.deletions) if kind == "changes" else 0
    if count - explained_count <= max(limit + _MIN_Z_SCORE * sqrt(limit), _MIN_ALARM_VOLUME):
        return []
    return [Alarm(kind, f"The night had {count:,} {_VOLUME_UNITS[kind]}, {reference}.")]


def _check_low_input(
    date: datetime.date, count: int, history: Mapping[datetime.date, NightVolume], factor: float
) -> list[Alarm]:
    if len(history) < _MIN_HISTORY_NIGHTS:
        return []
    expected = overall = median(volume.input for volume in history.values())
    # A site may be quiet on the same days of every week.
    if same_weekday := [volume.input for day, volume in history.items() if day.weekday() == date.weekday()]:
        expected = min(overall, median(same_weekday))
    if count >= min(expected / factor, expected - _MIN_Z_SCORE * sqrt(expected)):
        return []
    message = f"The night had only {count:,} new questions, against a median of {overall:,.0f} on {len(history)} earlier nights."
    return [Alarm("input", message)]


def check_volumes(date: datetime.date, volumes: Mapping[datetime.date, NightVolume], factor: float) -> list[Alarm]:
    """Compare the volumes of `date` with those of the nights before it."""
    night = volumes.get(date, NightVolume())
    history = {day: volumes[day] for day in sorted(day for day in volumes if day < date)[-_MAX_HISTORY_NIGHTS:]}
    alarms = _check_low_input(date, night.input, history, factor)
    for kind in _MAX_STORE_SHARES:
        alarms += _check_high_volume(kind, night, list(history.values()), factor)
    return alarms
