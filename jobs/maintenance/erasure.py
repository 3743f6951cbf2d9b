"""Erases questions: a permanent tombstone, and no copy of their text in any file of the store."""

from datetime import timedelta
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.maintenance.scrubbing import count_fitted, remove_datasets_containing, scrub_exports, scrub_rejects
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.storage.store import list_versions
from qtag.model.runtime import files


class Erasure(NamedTuple):
    erased: int
    not_found: int
    scrubbed_exports: int
    removed_datasets: list[str]
    # Model version -> how many of the questions it was fitted on, or None if that is unknown.
    models: dict[str, int | None]


def _count_by_model(job: JobContext, question_ids: DataFrame) -> dict[str, int | None]:
    counts = {
        version: count_fitted(job, manifest.seen_datasets, question_ids) if manifest else None
        for version, manifest in job.store.read_model_manifests().items()
    }
    return {version: count for version, count in counts.items() if count != 0}


def erase_questions(job: JobContext, question_ids: DataFrame) -> Erasure:
    """`question_ids` are distinct. The caller must hold every lease. After a crash, the same call completes the erasure."""
    store, tables = job.store, job.tables
    questions = question_ids.join(tables.questions.read_snapshot().rows, "question_id", "left")
    id_count, stored_count = questions.agg(F.count("*"), F.count("deleted")).collect()[0]
    scrub_rejects(job, questions)  # first, because it needs the text
    tables.undo.delete_questions(question_ids)
    # An id that is not stored also gets a tombstone, since a backfill could still bring its text.
    tombstones = questions.select("question_id", "created_at", "split").withColumns(
        {"updated_at": F.current_timestamp(), "deleted": F.lit(True), "erased": F.lit(True)}
    )
    tables.questions.upsert_rows(tombstones)
    for table in (tables.questions, tables.undo, tables.rejects):
        if table.exists():
            table.purge_history(timedelta(0))
    for directory in (store.export_drafts, store.checkpoints):
        files.remove_path(directory)
    return Erasure(
        stored_count,
        id_count - stored_count,
        scrub_exports(job, list_versions(store.exports), question_ids),
        remove_datasets_containing(job, list_versions(store.datasets), question_ids),
        _count_by_model(job, question_ids),
    )
