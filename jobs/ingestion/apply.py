"""Writes an IngestPlan to the store."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.plan import IngestPlan
from qtag.jobs.ingestion.undo import complete_undo_record, save_undo_record
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.tables import StoreTable
from qtag.model.runtime import files
from qtag.schemas.versions import generate_version


def _append_new_rejects(table: StoreTable, rejects: DataFrame) -> None:
    new_rejects = rejects.join(table.read_snapshot().rows, ["source", "reason", "row"], "left_anti")
    table.append_rows(new_rejects.withColumn("ingested_at", F.current_timestamp()))


def apply_plan(job: JobContext, plan: IngestPlan) -> None:
    """Create the store if necessary, and write the changes. The caller must hold the tables lease."""
    job.store.create_or_upgrade()
    ingest_id = generate_version()
    if plan.has_changes:
        save_undo_record(job, plan, ingest_id)
    if plan.has_first_tag_files:
        files.write_bytes(job.store.tags_given_file, b"")
    if plan.changed_tag_count:  # before the questions that refer to these tags
        job.tables.write_catalogue(plan.catalogue)
    if plan.rejects is not None:
        _append_new_rejects(job.tables.rejects, plan.rejects)
    if plan.changed_questions is not None:
        job.tables.questions.upsert_rows(plan.changed_questions)
    if plan.new_verdicts is not None:
        job.tables.feedback.append_rows(plan.new_verdicts.withColumn("ingest_id", F.lit(ingest_id)))
    complete_undo_record(job)
