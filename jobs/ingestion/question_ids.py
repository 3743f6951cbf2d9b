"""Reads the ids of the questions to erase. Any invalid id is an error, because skipping it would keep its text."""

import re
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qtag.jobs.ingestion.parsing import check_question_id
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.sources import open_sources
from qtag.jobs.ingestion.readers.spark_sources import load_readers
from qtag.jobs.ingestion.staging import stage_input
from qtag.jobs.ingestion.validation import ROUNDED_ID_PATTERN
from qtag.schemas.errors import QtagError


def _read_id_input(spark: SparkSession, location: str) -> DataFrame:
    readers = load_readers(spark, open_sources(location, "ids", ReadOptions()))
    rows, source = stage_input(spark, readers, lambda frame: frame.localCheckpoint()), readers[0].name
    reason = F.coalesce("reject_reason", check_question_id())
    row_count, invalid_count, example_reason = rows.agg(F.count("*"), F.count(reason), F.min(reason)).collect()[0]
    if not row_count:
        raise QtagError(f"{source} lists no question id. Nothing was erased. Check the export that created it.")
    if invalid_count:
        raise QtagError(
            f"{source}: {invalid_count:,} of {row_count:,} rows are invalid ({example_reason}). "
            "Nothing was erased. Export the ids again, as text."
        )
    return rows.select("question_id")


def read_question_ids(spark: SparkSession, ids: Sequence[str], locations: Sequence[str]) -> DataFrame:
    """Return the distinct `question_id` values among `ids` and in the files at `locations`."""
    ids = [question_id.strip() for question_id in ids]
    for question_id in ids:
        if not question_id or re.match(ROUNDED_ID_PATTERN, question_id):
            raise QtagError(f"The id {question_id!r} is empty, or was rounded by a spreadsheet. Pass the full id.")
    frames = [_read_id_input(spark, location) for location in locations]
    frames.append(spark.createDataFrame([(question_id,) for question_id in ids], "question_id string"))
    return reduce(DataFrame.unionByName, frames).distinct()
