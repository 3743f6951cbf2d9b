from datetime import date, timedelta

import numpy as np
import pytest

from qtag.model.evaluation.alarms import NightVolume, check_accuracy, check_drift, check_volumes
from qtag.model.evaluation.moments import Moments
from qtag.model.evaluation.nightly import FRankEstimate

VALIDATION = FRankEstimate(0.45, 2000)
NIGHT = date(2030, 3, 1)
BUSY = [NightVolume(60, 2, 90, 20_000)] * 10


@pytest.mark.parametrize(
    ("night", "earlier_nights", "expected_text"),
    [
        (FRankEstimate(0.1, 50), [], "on 50 labelled new questions, 78% below"),
        (FRankEstimate(0, 2, 0.0), [], None),
        (FRankEstimate(0.41, 100_000), [], None),
        (FRankEstimate(0.36, 50), [], None),
        (FRankEstimate(0.36, 50), [FRankEstimate(0.36, 50)] * 3, "on 200 labelled new questions of the last 4 nights"),
        (FRankEstimate(0.44, 50), [FRankEstimate(0.1, 500)], None),
    ],
)
def test_accuracy_alarm_requires_a_large_and_significant_fall(night, earlier_nights, expected_text):
    alarms = check_accuracy(night, earlier_nights, VALIDATION, 0.15)
    assert [expected_text in alarm.message for alarm in alarms] == ([True] if expected_text else [])


def generate_signals(question_count, unknown_share=0.03, top_score=0.6):
    random = np.random.default_rng(question_count)
    columns = [random.binomial(10, unknown_share, question_count) / 10, random.normal(top_score, 0.2, question_count)]
    return Moments.from_rows(np.column_stack(columns))


@pytest.mark.parametrize(
    ("arguments", "alarm_count"),
    [((50,), 0), ((50, 0.25), 1), ((50, 0.03, 0.3), 1), ((50_000, 0.04, 0.56), 0), ((2, 1, 0), 0), ((0,), 0)],
)
def test_drift_alarm_requires_a_large_and_significant_shift(arguments, alarm_count):
    assert len(check_drift(generate_signals(*arguments), generate_signals(2000))) == alarm_count


@pytest.mark.parametrize(
    ("history", "night", "expected_kinds"),
    [
        (BUSY, NightVolume(90, 9, 150), []),
        (BUSY, NightVolume(600, 2, 900), ["input"]),
        (BUSY, NightVolume(), ["input"]),
        (BUSY, NightVolume(60, 500, 800), ["deletions"]),
        (BUSY, NightVolume(60, 2, 5000), ["changes"]),
        (BUSY, NightVolume(60, 2, None), []),
        ([NightVolume(3)] * 10, NightVolume(), []),
        ([NightVolume()] * 10, NightVolume(12, 5, 40), []),
        (([NightVolume(60)] * 6 + [NightVolume()]) * 2, NightVolume(), []),
        (BUSY[:2], NightVolume(store_size=1000), []),
        ([], NightVolume(20_000, 0, 30_000, 0), []),
        ([], NightVolume(300, 20, 500, 1000), []),
        ([], NightVolume(5000, 0, 7000, 1000), ["input"]),
        ([], NightVolume(0, 500, 700, 1000), ["deletions"]),
        ([], NightVolume(0, 0, 900, 1000), ["changes"]),
    ],
)
def test_volume_alarms(history, night, expected_kinds):
    volumes = {NIGHT - timedelta(age): volume for age, volume in enumerate([night, *history])}
    volumes[NIGHT + timedelta(1)] = NightVolume(10**6)
    assert [alarm.kind for alarm in check_volumes(NIGHT, volumes, 4)] == expected_kinds
