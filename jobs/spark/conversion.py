"""Passes paths and schemas to Spark's readers and writers."""

import re

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.spark.internals import to_spark_schema


def to_spark_uri(uri: str) -> str:
    """Return an absolute path or URI with its scheme. Without one, Spark would use `fs.defaultFS`."""
    return str(uri) if "://" in uri else f"file://{uri}"


def to_spark_glob(uri: str) -> str:
    """Return `to_spark_uri` for a file reader, which would otherwise expand characters such as `[` and `?`."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", to_spark_uri(uri))


def cast_to_schema(rows: DataFrame, schema: pa.Schema) -> DataFrame:
    """Select exactly the schema's columns, in its order and with its types. A column that `rows` lacks is null."""
    names = set(rows.columns)
    return rows.select(
        [
            (F.col(field.name) if field.name in names else F.lit(None)).cast(field.dataType).alias(field.name)
            for field in to_spark_schema(schema)
        ]
    )
