"""Saves what an ingest replaces, and restores it. Delta's history cannot do this: `erase` and `upkeep` purge it."""

from contextlib import suppress
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.plan import IngestPlan
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.storage.integrity import read_optional_table
from qtag.model.runtime import files
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import DamagedFileError, QtagError
from qtag.schemas.manifest import Record

_REMEDY = "The last ingest cannot be undone. Restore that file from a backup, or ingest corrected files."


class UndoRecord(Record):
    """The state before an ingest, except for the question rows, which are in the `undo` table."""

    catalogue_digest: str
    had_tags_given: bool
    had_questions_table: bool  # if not, every question is new, and no rows are saved
    has_saved_rows: bool = False
    ingest_ids: tuple[str, ...] = ()  # one for each attempt
    # False while an ingest or an undo is writing. The next ingest then extends this record, and does not replace it.
    is_complete: bool = False


class UndoPlan(NamedTuple):
    record: UndoRecord
    catalogue: Catalogue
    questions: DataFrame | None  # in the schema of the `undo` table
    restored_count: int
    removed_count: int
    verdict_count: int


def _write_record(job: JobContext, record: UndoRecord, **changes: object) -> None:
    files.write_bytes(job.store.undo_file, record.model_copy(update=changes).to_json())


def _read_record(job: JobContext) -> UndoRecord | None:
    """Raise DamagedFileError if the record, or the table that it refers to, is damaged."""
    uri = job.store.undo_file
    if not files.exists(uri):
        return None
    record = UndoRecord.from_json(files.read_bytes(uri), uri, _REMEDY)
    if record.has_saved_rows and not job.tables.undo.exists():
        raise DamagedFileError(f"{job.tables.undo.uri} is missing. {_REMEDY}")
    return record


def _find_incomplete_record(job: JobContext) -> UndoRecord | None:
    with suppress(DamagedFileError):  # a damaged record must not block an ingest, which replaces it
        if (
            files.exists(uri := job.store.undo_file)
            and not UndoRecord.from_json(files.read_bytes(uri), uri).is_complete
        ):
            return _read_record(job)
    return None


def _discard_record(job: JobContext) -> None:
    files.remove_path(job.store.undo_file)  # first, so that it never describes a partial table
    job.tables.undo.drop_table()


def save_undo_record(job: JobContext, plan: IngestPlan, ingest_id: str) -> None:
    """Save what `plan` replaces. After an interrupted ingest, what that attempt saved takes precedence."""
    store, tables = job.store, job.tables
    if not (record := _find_incomplete_record(job)):
        _discard_record(job)
        record = UndoRecord(
            catalogue_digest=plan.stored_catalogue.digest,
            had_tags_given=files.exists(store.tags_given_file),
            had_questions_table=tables.questions.exists(),
        )
    if plan.changed_tag_count:
        store.save_catalogue(plan.stored_catalogue)
    if plan.changed_questions is not None and record.had_questions_table:
        rows = plan.changed_questions.select("question_id", "replaced.*")
        if tables.undo.exists():
            rows = rows.join(tables.undo.read_snapshot().rows, "question_id", "left_anti")
        tables.undo.append_rows(rows.withColumn("existed", F.col("deleted").isNotNull()))
        record.has_saved_rows = True
    _write_record(job, record, ingest_ids=(*record.ingest_ids, ingest_id))


def complete_undo_record(job: JobContext) -> None:
    """Record that the ingest has finished, so that the next one starts a record of its own."""
    if record := _find_incomplete_record(job):
        _write_record(job, record, is_complete=True)


def _read_previous_catalogue(job: JobContext, digest: str) -> Catalogue:
    if (catalogue := job.tables.read_catalogue()).digest == digest:
        return catalogue
    if (table := read_optional_table(uri := job.store.get_catalogue_file(digest))) is None:
        raise DamagedFileError(f"{uri} is missing or truncated. {_REMEDY}")
    return Catalogue.from_table(table)


def _select_previous_questions(job: JobContext, record: UndoRecord) -> DataFrame | None:
    if record.had_questions_table and not record.has_saved_rows:
        return None
    stored = job.tables.questions.read_snapshot().rows
    previous = (
        job.tables.undo.read_snapshot().rows
        if record.had_questions_table
        else stored.select("question_id", F.lit(False).alias("existed"))
    )
    return previous.join(stored.where("erased"), "question_id", "left_anti")


def plan_undo(job: JobContext) -> UndoPlan:
    """Raise QtagError if there is no intact record of an ingest. It writes nothing."""
    if not (record := _read_record(job)):
        raise QtagError(
            f"There is no ingest to undo in {job.store.uri}. Only the last ingest can be undone, once, and until "
            "`qtag upkeep` expires its record after retention.hours. Ingest corrected files instead."
        )
    catalogue = _read_previous_catalogue(job, record.catalogue_digest)
    restored_count = removed_count = verdict_count = 0
    if (questions := _select_previous_questions(job, record)) is not None:
        existed = F.col("existed")
        restored_count, removed_count = questions.agg(F.count_if(existed), F.count_if(~existed)).collect()[0]
    if job.tables.feedback.exists():
        verdict_count = (
            job.tables.feedback.read_snapshot().rows.where(F.col("ingest_id").isin(*record.ingest_ids)).count()
        )
    return UndoPlan(record, catalogue, questions, restored_count, removed_count, verdict_count)


def apply_undo(job: JobContext, plan: UndoPlan) -> None:
    """Each step is idempotent, and the record is removed last. The caller must hold the tables lease."""
    tables = job.tables
    _write_record(job, plan.record, is_complete=False)
    if plan.verdict_count:
        tables.feedback.delete_rows(F.col("ingest_id").isin(*plan.record.ingest_ids))
    if plan.questions is not None and tables.questions.exists():
        # A question that did not exist has only its id.
        tables.questions.upsert_rows(plan.questions, delete_condition="new.deleted IS NULL")
    if plan.catalogue.digest != tables.read_catalogue().digest:  # after the questions that refer to its new tags
        tables.write_catalogue(plan.catalogue)
    if not plan.record.had_tags_given:
        files.remove_path(job.store.tags_given_file)
    _discard_record(job)
