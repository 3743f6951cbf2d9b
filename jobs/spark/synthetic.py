"""Generates a synthetic site's questions in Spark tasks."""

from collections.abc import Iterator
from math import ceil

import pyarrow as pa
from pyspark.sql import SparkSession

from qtag.jobs.spark.conversion import to_spark_uri
from qtag.jobs.spark.internals import to_spark_schema
from qtag.model.synthetic.site import BLOCK_ROWS, SyntheticSite

_BLOCKS_PER_FILE = 25


def write_synthetic_questions(spark: SparkSession, site: SyntheticSite, question_count: int, directory: str) -> None:
    def generate_blocks(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield site.generate_block(index, min(BLOCK_ROWS, question_count - index * BLOCK_ROWS))

    block_count = ceil(question_count / BLOCK_ROWS)
    indices = spark.range(block_count, numPartitions=min(block_count, 2 * ceil(block_count / _BLOCKS_PER_FILE / 2)))
    rows = indices.mapInArrow(generate_blocks, to_spark_schema(site.generate_block(0, 1).schema))
    rows.write.mode("overwrite").parquet(to_spark_uri(directory))
