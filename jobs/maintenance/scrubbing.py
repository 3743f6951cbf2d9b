"""Removes the text of given questions from the copies that a store derives from its questions table."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.conversion import to_spark_glob
from qtag.jobs.spark.seen_keys import read_seen_keys, select_fitted
from qtag.jobs.spark.splits import compute_key
from qtag.jobs.storage.integrity import get_checksum_file
from qtag.jobs.storage.retention import remove_versions
from qtag.model.runtime import files
from qtag.model.store_layout import Retention

_MIN_MATCHED_CHARS, _MAX_MATCHED_CHARS = 8, 40


def _is_readable(uri: str) -> bool:
    filesystem, path = files.get_filesystem(uri)
    try:
        with filesystem.open(path) as file:
            pq.read_metadata(file)
    except pa.ArrowInvalid:
        return False
    return True


def _clear_titles(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for uri, question_ids in zip(batch["uri"].to_pylist(), batch["question_ids"], strict=True):
            table = files.read_table(uri)
            titles = pc.if_else(pc.is_in(table["question_id"], question_ids.values), None, table["title"])
            files.remove_path(get_checksum_file(uri))
            files.write_table(uri, table.set_column(table.column_names.index("title"), "title", titles))
        yield batch.select(["uri"])


def scrub_exports(job: JobContext, export_ids: Collection[str], question_ids: DataFrame) -> int:
    """Set these questions' titles to null in the exports, keeping their other rows. Return how many exports changed."""
    changed_count = 0
    for export_id in export_ids:
        directory = job.store.exports / export_id / "questions"
        uris = {directory / name for name in files.list_names(directory)}
        for uri in (unreadable := {uri for uri in uris if not _is_readable(uri)}):
            files.remove_path(uri)  # a truncated file can still contain text
        if uris - unreadable:
            rows = job.spark.read.schema("question_id string, title string").parquet(to_spark_glob(directory))
            rows = rows.withColumn("uri", F.concat(F.lit(f"{directory}/"), F.col("_metadata.file_name")))
            matches = rows.where(F.col("title").isNotNull()).join(question_ids, "question_id", "left_semi")
            # The shuffle completes every read before a file is rewritten.
            by_file = matches.groupBy("uri").agg(F.collect_list("question_id").alias("question_ids"))
            changed_count += bool(by_file.mapInArrow(_clear_titles, "uri string").collect())
    return changed_count


def count_fitted(job: JobContext, dataset_versions: Collection[str], question_ids: DataFrame) -> int | None:
    """Return how many of the questions these datasets contained, or None if a dataset's record is lost."""
    if (seen_keys := read_seen_keys(job.spark, job.store, dataset_versions)) is None:
        return None
    return question_ids.select(compute_key().alias("key")).join(select_fitted(seen_keys), "key", "left_semi").count()


def remove_datasets_containing(job: JobContext, versions: Collection[str], question_ids: DataFrame) -> list[str]:
    """Remove each dataset that contains, or may contain, one of the questions. `prepare` builds a new one."""
    removed = [version for version in versions if count_fitted(job, [version], question_ids) != 0]
    remove_versions(job.store, Retention.DATASET, removed)
    if job.store.read_pointer(job.store.datasets) in removed:
        files.remove_path(job.store.get_latest_pointer(job.store.datasets))
    return removed


def scrub_rejects(job: JobContext, questions: DataFrame) -> None:
    """Remove the rejected rows that mention one of these questions' ids, or the start of its text.

    A rejected row may not have parsed, so it has no id column to compare.
    """
    if not job.tables.rejects.exists():
        return
    row = F.col("row")
    # \Q and \E make the id a literal.
    is_match = F.regexp_like(row, F.concat(F.lit(r"(?<!\w)\Q"), "question_id", F.lit(r"\E(?!\w)")))
    for name in ("title", "description"):
        is_match |= (F.length(name) >= _MIN_MATCHED_CHARS) & row.contains(F.substring(name, 1, _MAX_MATCHED_CHARS))
    rejects = job.tables.rejects.read_snapshot().rows
    job.tables.rejects.overwrite_rows(rejects.join(questions, is_match, "left_anti"))
