"""The phases of `upkeep`. Each holds only its own leases, so that waiting for one job blocks no other."""

from datetime import datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.maintenance.scrubbing import remove_datasets_containing, scrub_exports
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.runtime.writer import Lease
from qtag.jobs.spark.tables import StoreTable
from qtag.jobs.storage import retention
from qtag.model.runtime import files
from qtag.model.store_layout import Retention


def _select_deleted_ids(job: JobContext) -> DataFrame:
    return job.tables.questions.read_snapshot().rows.where("deleted").select("question_id")


def _compact_tables(job: JobContext, *tables: StoreTable) -> list[str]:
    existing = [table for table in tables if table.exists()]
    for table in existing:
        table.compact_files()
        table.purge_history(timedelta(hours=job.settings.retention.hours))
    return [table.name for table in existing]


def maintain_input_tables(job: JobContext, cutoff: datetime) -> list[str]:
    """Return the names of the compacted tables."""
    store, tables = job.store, job.tables
    with job.hold_leases(Lease.TABLES):
        compacted = _compact_tables(job, tables.questions, tables.tags, tables.feedback)
        filesystem, undo_path = files.get_filesystem(store.undo_file)
        if not filesystem.exists(undo_path) or filesystem.modified(undo_path) < cutoff:
            files.remove_path(store.undo_file)
            tables.undo.drop_table()
        tables.rejects.delete_rows(F.col("ingested_at") < cutoff)
        # Their rows have had their retention period already, and only a job that holds this lease reads them.
        for table in (tables.undo, tables.rejects):
            if table.exists():
                table.purge_history(timedelta(0))
        return compacted


def maintain_releases(job: JobContext, cutoff: datetime) -> tuple[list[str], list[str], list[str]]:
    """Return the names of the compacted tables, the removed exports and the removed models."""
    store, tables, settings = job.store, job.tables, job.settings.retention
    with job.hold_leases(Lease.RELEASE):
        models = retention.find_expired_models(store, job.registry, cutoff, settings.models)
        job.registry.forget_versions(models)
        retention.remove_versions(store, Retention.MODEL, models)
        exports = retention.find_expired_exports(store, cutoff, settings.exports)
        retention.remove_versions(store, Retention.EXPORT, exports)
        files.remove_path(store.export_drafts)
        scrub_exports(job, retention.list_older_versions(store.exports, cutoff), _select_deleted_ids(job))
        return _compact_tables(job, tables.predictions, tables.arrivals, tables.pushed_tags), exports, models


def maintain_datasets(job: JobContext, cutoff: datetime) -> list[str]:
    """Return the removed datasets."""
    store = job.store
    with job.hold_leases(Lease.DATASETS, Lease.TRAINING):
        expired = retention.find_expired_datasets(store, cutoff, job.settings.retention.datasets)
        retention.remove_versions(store, Retention.DATASET, expired)
        older = retention.list_older_versions(store.datasets, cutoff)
        with_deleted_text = remove_datasets_containing(job, older, _select_deleted_ids(job))
        retention.remove_versions(store, Retention.TRAINING_RECORD, retention.find_expired_seen_keys(store, cutoff))
        return sorted(expired + with_deleted_text)
