"""Applies the alarm rules to a night's measurement and to the store's records of earlier nights."""

import datetime
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qtag.jobs.experiments.night_questions import NightMeasurement
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.storage.integrity import read_optional_table
from qtag.jobs.storage.store import Store
from qtag.model.evaluation.alarms import (
    MAX_POOLED_NIGHTS,
    MIN_DRIFT_QUESTIONS,
    Alarm,
    NightVolume,
    check_accuracy,
    check_drift,
    check_volumes,
)
from qtag.model.evaluation.calibration import count_validation_questions
from qtag.model.evaluation.nightly import FRankEstimate
from qtag.schemas.manifest import ModelManifest


def sum_volumes(tag_results: Iterable[dict[str, Any]]) -> dict[datetime.date, NightVolume]:
    """Add up each date's runs of `tag`, which are given newest first. Format 1 recorded no date."""
    runs_by_date = defaultdict(list)
    for result in tag_results:
        if "date" in result:
            runs_by_date[datetime.date.fromisoformat(result["date"])].append(result)
    volumes = {}
    for date, runs in runs_by_date.items():
        change_counts = [sum(run["changes"].values()) for run in runs if not run["release_changed"]]
        volumes[date] = NightVolume(
            input=sum(run["new"] for run in runs),
            deletions=sum(run["removed"] for run in runs),
            changes=sum(change_counts) if change_counts else None,
            store_size=runs[-1]["questions"] - runs[-1]["new"] + runs[-1]["removed"],
        )
    return volumes


def _read_earlier_nights(store: Store, date: datetime.date, model_version: str) -> list[FRankEstimate]:
    nights = []
    for age in range(MAX_POOLED_NIGHTS - 1, 0, -1):
        table = read_optional_table(store.get_nightly_metrics_file(date - datetime.timedelta(age), model_version))
        for row in table.to_pylist() if table else []:
            if row.get("f_rank_interval"):  # a row of format 1 has none, and describes the test split
                nights.append(FRankEstimate(row["f_rank"], row["questions"]))
    return nights


def find_alarms(
    job: JobContext, date: datetime.date, manifest: ModelManifest, measurement: NightMeasurement, notes: list[str]
) -> list[Alarm]:
    """Return the night's alarms. Append to `notes` each rule that lacks its reference."""
    settings, alarms = job.settings.alarms, []
    if not manifest.validation:
        notes.append("Accuracy was not checked, because the model has no validation F_rank.")
    elif f_rank := measurement.accuracy.estimate_f_rank():
        validation = FRankEstimate(manifest.validation["f_rank"], count_validation_questions(manifest.calibration))
        earlier_nights = _read_earlier_nights(job.store, date, manifest.version)
        alarms += check_accuracy(f_rank, earlier_nights, validation, settings.accuracy_drop)
    signals, reference_signals = measurement.text.signals, measurement.reference_text.signals
    if reference_signals.count < MIN_DRIFT_QUESTIONS:
        notes.append(
            f"Drift was not checked, because the store has {reference_signals.count} of the model's validation "
            f"questions, and the check requires {MIN_DRIFT_QUESTIONS}."
        )
    alarms += check_drift(signals, reference_signals)
    volumes = sum_volumes(job.store.iter_run_results("tag"))
    # A `tag` that was killed has recorded its arrivals, but not its result.
    volume = volumes.get(date, NightVolume())
    volumes[date] = replace(volume, input=max(volume.input, signals.count))
    return alarms + check_volumes(date, volumes, settings.volume_factor)
