"""Converts every source to one schema of text columns, where null means that the source has no such value."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.columns import COLUMN_NAMES
from qtag.jobs.ingestion.readers.records import STATUS_COLUMNS
from qtag.jobs.ingestion.readers.spark_sources import Reader, SparkReader, select_column
from qtag.jobs.ingestion.readers.values import convert_to_text
from qtag.jobs.ingestion.validation import (
    LONG_FIELD_REASON,
    MAX_REJECTED_ROW_CHARS,
    WHOLE_FLOAT_PATTERN,
    get_null_texts,
)
from qtag.jobs.spark.internals import to_spark_schema
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_FIELD_CHARS

DATE_COLUMNS = ("created_at", "updated_at")

_STAGED_SCHEMA = pa.schema(
    {
        **{
            name: pa.string()
            for name in COLUMN_NAMES["questions"] | COLUMN_NAMES["feedback"]
            if name not in STATUS_COLUMNS
        },
        "label_list": pa.list_(pa.string()),  # labels that the source has as a list; unsplit text is in `tag_ids`
        "source": pa.string(),
        "reject_reason": pa.string(),
        "fatal_error": pa.string(),  # the message of a QtagError that stopped the reader
    }
)
_BATCH_ROWS, _BATCH_CHARS = 2048, 4 * 2**20
_WHITESPACE = " \t\r\n\u00a0\u3000\ufeff"

# Persists a DataFrame until the ingest ends.
type PersistFunction = Callable[[DataFrame], DataFrame]


def trim_whitespace(column: str | Column) -> Column:
    return F.btrim(column, F.lit(_WHITESPACE))


def _measure_value(value: str | list[str]) -> int:
    return len(value) if isinstance(value, str) else sum(map(len, value))


def _stage_row(row: Row, source: str) -> tuple[dict[str, Any], int]:
    """Return the staged row and its size in characters. A field over the limit is truncated, and rejects the row."""
    if isinstance(row, RejectedRow):
        row = {"reject_reason": row.reason, "title": convert_to_text(row.text[:MAX_REJECTED_ROW_CHARS])}
    sizes = list(map(_measure_value, row.values()))
    if max(sizes, default=0) > MAX_FIELD_CHARS:
        fields = {name: convert_to_text(value)[:MAX_REJECTED_ROW_CHARS] for name, value in row.items()}
        return _stage_row(fields | {"reject_reason": LONG_FIELD_REASON}, source)
    if isinstance(row.get("tag_ids"), list):
        row["label_list"] = row.pop("tag_ids")
    row["source"] = source
    return row, sum(sizes)


def build_batches(rows: Iterable[Row], source: str) -> Iterator[pa.RecordBatch]:
    """Convert one source's rows to batches that are bounded in rows and in size."""
    staged_rows, batch_size = [], 0
    try:
        for row in rows:
            staged_row, size = _stage_row(row, source)
            staged_rows.append(staged_row)
            if (batch_size := batch_size + size) >= _BATCH_CHARS or len(staged_rows) == _BATCH_ROWS:
                yield pa.RecordBatch.from_pylist(staged_rows, _STAGED_SCHEMA)
                staged_rows, batch_size = [], 0
    except QtagError as error:  # returned as a row, since a raised one reaches the driver only as a stack trace
        staged_rows.append({"fatal_error": convert_to_text(str(error))})
    yield pa.RecordBatch.from_pylist(staged_rows, _STAGED_SCHEMA)


def _stage_files(spark: SparkSession, readers: list[FileReader]) -> DataFrame:
    tasks = [(reader, byte_range) for reader in readers for byte_range in reader.split_ranges()]

    def read_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for reader, byte_range in (tasks[index] for batch in batches for index in batch["id"].to_pylist()):
            yield from build_batches(reader.read_rows(byte_range), reader.name)

    task_indices = spark.range(len(tasks), numPartitions=len(tasks))
    return task_indices.mapInArrow(read_partition, to_spark_schema(_STAGED_SCHEMA))


def _format_float(value: Column, significand_bits: int) -> Column:
    """Format whole values as integers, and NaN as null: pandas converts an integer column with nulls to floats."""
    is_exact_integer = (value == F.rint(value)) & (F.abs(value) < 2**significand_bits)
    return F.when(is_exact_integer, value.cast("long").cast("string")).when(~F.isnan(value), value.cast("string"))


def _is_nested(data_type: T.DataType) -> bool:
    return isinstance(data_type, T.ArrayType | T.MapType | T.StructType | T.VariantType)


def _format_scalar(field: T.StructField) -> Column:
    value = select_column(field.name)
    if isinstance(field.dataType, T.DoubleType | T.FloatType):
        value = _format_float(value, 53 if isinstance(field.dataType, T.DoubleType) else 24)
    return F.coalesce(value.cast("string"), F.lit(""))


def _needs_converter(reader: SparkReader) -> bool:
    """Return whether the source has more than scalar columns and a list of scalar labels."""
    if reader.converter.needs_sample or reader.mapping.keys() & STATUS_COLUMNS:
        return True
    types = {name: reader.frame.schema[source_name].dataType for name, source_name in reader.mapping.items()}
    if isinstance(label_type := types.get("tag_ids"), T.ArrayType):
        types["tag_ids"] = label_type.elementType
    return any(map(_is_nested, types.values()))


def _convert_frame(reader: SparkReader) -> DataFrame:
    """Pass each row to the reader's RecordConverter, as JSON."""
    converter, fields = reader.converter, reader.frame.schema
    columns = [(select_column(f.name) if _is_nested(f.dataType) else _format_scalar(f)).alias(f.name) for f in fields]

    def convert_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (converter.convert_json(text.as_py()) for batch in batches for text in batch.column(0))
        return build_batches((row for row in rows if row is not None), converter.source)

    documents = reader.frame.select(F.to_json(F.struct(*columns), {"ignoreNullFields": "false"}))
    return documents.mapInArrow(convert_partition, to_spark_schema(_STAGED_SCHEMA))


def _stage_frame(reader: SparkReader) -> DataFrame:
    if _needs_converter(reader):
        return _convert_frame(reader)
    columns: dict[str, Column] = {"source": F.lit(reader.name)}
    for name, source_name in reader.mapping.items():
        if isinstance((field := reader.frame.schema[source_name]).dataType, T.ArrayType):
            labels = select_column(source_name).cast("array<string>")
            columns["label_list"] = F.coalesce(labels, F.array().cast("array<string>"))
        else:
            columns[name] = _format_scalar(field)
    return reader.frame.select(
        [
            columns.get(field.name, F.lit(None)).cast(field.dataType).alias(field.name)
            for field in to_spark_schema(_STAGED_SCHEMA)
        ]
    )


def clear_null_texts(name: str, text: Column) -> Column:
    """Apply `validation.clear_null_text` to a column."""
    return F.when(text.isin(*get_null_texts(name)), "").otherwise(text)


def _normalize_columns(rows: DataFrame) -> DataFrame:
    """The title and description keep their null texts, which are part of a generated id."""
    columns = {name: trim_whitespace(name) for name in ("tag_ids", "tag_id", *DATE_COLUMNS)}
    for name in ("question_id", "deleted", "split", "verdict"):
        text = F.regexp_replace(clear_null_texts(name, trim_whitespace(name)), WHOLE_FLOAT_PATTERN, "$1")
        columns[name] = text if name == "question_id" else F.lower(text)
    columns |= {name: F.replace(trim_whitespace(name), F.lit("\r\n"), F.lit("\n")) for name in ("title", "description")}
    return rows.withColumns(columns)


def stage_input(spark: SparkSession, readers: list[Reader], persist: PersistFunction) -> DataFrame:
    """Read one input in full, and return its normalized rows with their `row_order`.

    A QtagError that a reader raised in a task is raised again here, on the driver.
    """
    spark_readers = [reader for reader in readers if isinstance(reader, SparkReader)]
    frames = list(map(_stage_frame, spark_readers))
    if file_readers := [reader for reader in readers if isinstance(reader, FileReader)]:
        frames.append(_stage_files(spark, file_readers))
    rows = _normalize_columns(reduce(DataFrame.unionByName, frames))
    rows = rows.withColumn("row_order", F.monotonically_increasing_id())
    if spark_readers:  # an input has at most one
        with spark_readers[0].translate_errors():
            rows = persist(rows)
            rows.count()
    else:
        rows = persist(rows)
    if not file_readers and not any(map(_needs_converter, spark_readers)):
        return rows.drop("fatal_error")
    fatal_error = F.col("fatal_error")
    if errors := rows.where(fatal_error.isNotNull()).select(fatal_error).collect():
        raise QtagError(errors[0].fatal_error)
    # Spark reads a lost partition again. If that read fails, the job must fail, not continue with part of a file.
    return rows.where(F.assert_true(fatal_error.isNull(), fatal_error).isNull()).drop("fatal_error")
