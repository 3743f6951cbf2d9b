"""Writes a full snapshot as plain Parquet, and points the views that BI tools use at it."""

import glob
import os
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.publishing import export_tables
from qtag.jobs.publishing.review import build_review_questions
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.conversion import cast_to_schema, to_spark_glob, to_spark_uri
from qtag.jobs.spark.internals import to_spark_schema
from qtag.jobs.spark.labels import resolve_verdicts
from qtag.jobs.spark.seen_keys import read_seen_keys
from qtag.jobs.spark.tables import TableSnapshot
from qtag.jobs.storage.integrity import find_damaged_file, read_optional_json, write_inventory
from qtag.jobs.storage.registry import VerifiedRelease
from qtag.jobs.storage.store import Store, list_versions
from qtag.model.analysis.duplicates import find_duplicate_tags
from qtag.model.runtime import files
from qtag.model.runtime.progress import log
from qtag.model.store_layout import EXPORT_RECORD, StorePath
from qtag.schemas.settings import DatasetSettings
from qtag.schemas.tables import EXPORTS
from qtag.schemas.versions import generate_version

# The content of `export.json`: `id`, `previous`, `table_versions`, `release`, and the row counts of `changes`.
type ExportRecord = dict[str, Any]


def read_export_table(job: JobContext, directory: StorePath, name: str) -> DataFrame:
    return job.spark.read.schema(to_spark_schema(EXPORTS[name])).parquet(to_spark_glob(directory / name))


def _find_previous_export(store: Store, latest_id: str) -> str | None:
    """Return the newest published export whose predictions are intact."""
    for export_id in reversed(list_versions(store.exports)):
        directory = store.exports / export_id
        if (
            export_id <= latest_id
            and files.exists(directory / "predictions")
            and not find_damaged_file(directory, "predictions/")
        ):
            return export_id
    return None


def _write_tables(
    job: JobContext,
    directory: StorePath,
    snapshots: dict[str, TableSnapshot],
    verified: VerifiedRelease,
    previous_id: str | None,
) -> dict[str, int]:
    """Return how many rows of `changes` have each action."""

    def write_table(name: str, rows: DataFrame) -> DataFrame:
        cast_to_schema(rows, EXPORTS[name]).write.parquet(to_spark_uri(directory / name))
        return read_export_table(job, directory, name)

    questions, predictions = snapshots["questions"].rows, snapshots["predictions"].rows
    catalogue, model = verified.catalogue, verified.predictor.model
    verdicts = resolve_verdicts(snapshots["feedback"].rows, catalogue)
    seen_keys = read_seen_keys(job.spark, job.store, model.manifest.seen_datasets)
    dataset_settings = DatasetSettings.model_validate(model.manifest.settings["dataset"])
    write_table("questions", export_tables.build_questions(questions, predictions, seen_keys, dataset_settings))
    question_tags = write_table("question_tags", export_tables.build_question_tags(questions, verdicts, catalogue))
    write_table("review_questions", build_review_questions(predictions, question_tags, verdicts))
    accepted = export_tables.select_accepted(
        write_table("predictions", export_tables.build_predictions(predictions, verdicts, verified.predictor))
    )
    previously_accepted = accepted.limit(0)
    if previous_id:
        previously_accepted = export_tables.select_accepted(
            read_export_table(job, job.store.exports / previous_id, "predictions")
        )
    changes = write_table("changes", export_tables.build_changes(accepted, previously_accepted))
    counts = {"add": 0, "remove": 0} | dict(changes.groupBy("action").count().collect())
    # Before the export is visible, so that no tag can come back from the site unrecorded.
    pushed_tags = job.tables.pushed_tags
    if counts["add"] or not pushed_tags.exists():
        added = changes.where(F.col("action") == "add") if pushed_tags.exists() else accepted
        pushed_tags.append_rows(added.join(question_tags, ["question_id", "tag_id"], "left_anti"))
    for name, table in (catalogue.build_graph_tables() | {"review_tags": find_duplicate_tags(model.tagger)}).items():
        files.write_table(directory / name / "part-0.parquet", table)
    return counts


def _update_views(job: JobContext, directory: StorePath) -> None:
    escaped = glob.escape(directory).replace("'", "''")
    statements = [
        f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM read_parquet('{escaped}/{name}/*.parquet');\n"
        for name in EXPORTS
    ]
    files.write_bytes(job.store.views_file, "".join(statements).encode())
    if database := job.settings.catalog_database:
        job.spark.sql(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        for name in EXPORTS:
            source = to_spark_glob(directory / name).replace("`", "``")
            job.spark.sql(f"CREATE OR REPLACE VIEW `{database}`.{name} AS SELECT * FROM parquet.`{source}`")


def write_export(
    job: JobContext, snapshots: dict[str, TableSnapshot], verified: VerifiedRelease
) -> tuple[ExportRecord, bool]:
    """Return the record of an export of these snapshots, and whether it is new. An intact, identical one is reused."""
    store, latest_id = job.store, job.store.read_latest(job.store.exports) or ""
    inputs = {
        "table_versions": {name: snapshot.version for name, snapshot in snapshots.items()},
        "release": verified.release.model_dump(),
    }
    record = read_optional_json(store.exports / latest_id / EXPORT_RECORD) if latest_id else None
    is_new = not record or record | inputs != record or bool(find_damaged_file(store.exports / latest_id))
    if is_new:
        export_id = max(generate_version(), f"{latest_id}0")  # later than the last, even if this clock is behind
        log.info("Exporting %s", export_id)
        directory, previous_id = store.exports / export_id, _find_previous_export(store, latest_id)
        files.remove_path(store.export_drafts)
        # An object store has no atomic rename. There, LATEST alone says which exports are complete.
        draft = store.export_drafts / export_id if files.is_local(directory) else directory
        change_counts = _write_tables(job, draft, snapshots, verified, previous_id)
        write_inventory(draft)
        record = {"id": export_id, "previous": previous_id, **inputs, "changes": change_counts}
        files.write_json(draft / EXPORT_RECORD, record)
        if draft != directory:
            os.renames(draft, directory)
    assert record
    store.write_latest(store.exports, record["id"])
    _update_views(job, store.exports / record["id"])
    return record, is_new
