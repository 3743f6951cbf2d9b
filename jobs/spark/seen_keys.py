"""The record of which questions a dataset used. It outlives the dataset, so no evaluation uses a training question."""

from collections.abc import Iterable

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qtag.jobs.spark.conversion import cast_to_schema, to_spark_glob, to_spark_uri
from qtag.jobs.spark.internals import to_spark_schema
from qtag.jobs.spark.splits import compute_key, compute_text_key
from qtag.jobs.storage.integrity import write_inventory
from qtag.jobs.storage.store import Store
from qtag.schemas.tables import SEEN_KEYS


def _read_directories(spark: SparkSession, directories: Iterable[str]) -> DataFrame:
    return spark.read.schema(to_spark_schema(SEEN_KEYS)).parquet(*map(to_spark_glob, directories))


def write_seen_keys(questions: DataFrame, directory: str) -> DataFrame:
    """Return the written rows."""
    cast_to_schema(questions.withColumn("text_key", compute_text_key()), SEEN_KEYS).write.parquet(
        to_spark_uri(directory)
    )
    write_inventory(directory)
    return _read_directories(questions.sparkSession, [directory])


def read_seen_keys(spark: SparkSession, store: Store, dataset_versions: Iterable[str]) -> DataFrame | None:
    """Return the SEEN_KEYS rows of these datasets, or None if the record of one is missing or damaged."""
    directories = [store.find_seen_keys(version) for version in sorted(set(dataset_versions))]
    if None in directories:
        return None
    return _read_directories(spark, filter(None, directories))


def select_fitted(seen_keys: DataFrame) -> DataFrame:
    """Return the keys that a model was fitted, stopped or calibrated on."""
    return seen_keys.where(~F.col("split").eqNullSafe("test")).select("key", "text_key")


def select_validation_copies(seen_keys: DataFrame) -> DataFrame:
    """Return the keys of one dataset's validation questions that have the text of a training question."""
    validation, training = (seen_keys.where(F.col("split") == split) for split in ("validation", "train"))
    return validation.join(training, "text_key", "left_semi").select("key")


def mark_copies(questions: DataFrame, seen_keys: DataFrame, stored_questions: DataFrame) -> DataFrame:
    """Add `is_copy`: whether a model was fitted on a question's text, under any id."""
    fitted = select_fitted(seen_keys)
    # Format 1 recorded no text keys, so they are computed from the questions that are still stored.
    unrecorded = stored_questions.withColumn("key", compute_key()).join(
        fitted.where(F.col("text_key").isNull()), "key", "left_semi"
    )
    text_keys = fitted.select("text_key").union(unrecorded.select(compute_text_key())).distinct()
    rows = questions.withColumn("text_key", compute_text_key())
    return rows.join(text_keys.withColumn("is_copy", F.lit(True)), "text_key", "left").fillna(False, "is_copy")
