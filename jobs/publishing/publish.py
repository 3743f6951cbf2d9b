"""Publishes a release: scores what is stale, exports, and records the release as live."""

import datetime
from dataclasses import dataclass
from typing import Any

from pyspark.sql import functions as F

from qtag.jobs.publishing.export import write_export
from qtag.jobs.publishing.scoring import PredictionState, get_utc_date, update_predictions
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.runtime.result import Result, format_counts
from qtag.jobs.storage.integrity import read_optional_json
from qtag.jobs.storage.registry import VerifiedRelease
from qtag.model.runtime.formatting import format_value
from qtag.model.store_layout import EXPORT_RECORD
from qtag.schemas.errors import QtagError


@dataclass(frozen=True)
class PublishResult(Result):
    model_version: str
    date: datetime.date
    questions: int
    tagged: int
    new: int  # of those tagged or skipped
    unchanged: int
    skipped: int
    removed: int
    export: str
    changes: dict[str, int]  # the accepted tags that this run added and removed
    release_changed: bool  # whether the model or the scoring settings differ from the previous export's
    scoring: dict[str, Any]  # the settings that differ from their defaults
    threshold: float
    # Estimated on the model's validation questions; None if it has none, or accepts none of their tags.
    expected_precision: float | None
    precision_interval: list[float] | None
    coverage: float | None

    def _format_precision(self) -> str:
        if self.expected_precision is None or not self.precision_interval:
            return (
                f"Threshold {self.threshold:.2f}: the model has too few validation questions to estimate its precision."
            )
        low, high = self.precision_interval
        return (
            f"Threshold {self.threshold:.2f}: expected precision {self.expected_precision:.2f} ({low:.2f} to {high:.2f}), "
            f"with an accepted tag on {self.coverage:.0%} of questions."
        )

    def format_text(self) -> str:
        counts = format_counts(tagged=self.tagged, unchanged=self.unchanged, skipped=self.skipped)
        lines = [
            f"Questions: {counts}, by {self.model_version}.",
            *([f"Scoring settings: {format_value(self.scoring)}."] if self.scoring else []),
            self._format_precision(),
            f"Accepted tags: {format_counts(added=self.changes['add'], removed=self.changes['remove'])}.",
            f"Tables: {self.export}",
        ]
        return "\n".join(lines)


def _is_release_changed(job: JobContext, previous_id: str | None, verified: VerifiedRelease) -> bool:
    previous = read_optional_json(job.store.exports / previous_id / EXPORT_RECORD) if previous_id else None
    current = verified.release.model_dump()
    return not previous or any(previous["release"][key] != current[key] for key in ("model_version", "scoring"))


def publish_release(
    job: JobContext, verified: VerifiedRelease, date: datetime.date | None = None, rescore_all: bool = False
) -> PublishResult:
    """`date` is the `tagged_on` of the questions that are scored, and defaults to today in UTC."""
    threshold, estimate = verified.predictor.require_threshold(), verified.predictor.estimate_precision()
    if not job.tables.questions.exists():  # an export would tell the site to remove every tag
        raise QtagError(f"{job.store.uri} has no questions table. Run `qtag ingest`.")
    snapshots = {"questions": job.tables.read_questions(), "feedback": job.tables.feedback.read_snapshot()}
    counts = update_predictions(
        job, snapshots["questions"].rows, verified.release, verified.catalogue, date, rescore_all
    )
    snapshots["predictions"] = job.tables.predictions.read_snapshot()
    skipped_count = snapshots["predictions"].rows.where(F.col("skip_reason").isNotNull()).count()
    record, is_new = write_export(job, snapshots, verified)
    job.registry.mark_published(verified)
    question_count = counts.total() - counts[PredictionState.DELETED]
    return PublishResult(
        model_version=verified.release.model_version,
        date=date or get_utc_date(),
        questions=question_count,
        tagged=question_count - counts[PredictionState.UNCHANGED] - skipped_count,
        new=counts[PredictionState.NEW],
        unchanged=counts[PredictionState.UNCHANGED],
        skipped=skipped_count,
        removed=counts[PredictionState.DELETED],
        export=job.store.exports / record["id"],
        changes=record["changes"] if is_new else dict.fromkeys(record["changes"], 0),
        release_changed=is_new and _is_release_changed(job, record["previous"], verified),
        scoring=verified.release.scoring.model_dump(exclude_defaults=True),
        threshold=threshold,
        expected_precision=estimate.expected_precision if estimate else None,
        precision_interval=estimate.precision_interval if estimate else None,
        coverage=estimate.coverage if estimate else None,
    )
