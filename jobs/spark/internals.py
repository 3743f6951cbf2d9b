"""The only uses of PySpark's private APIs, which have no public equivalent. Check them when pyspark is upgraded."""

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type
from pyspark.sql.types import DataType, StructType


def to_spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema)


def to_spark_type(arrow_type: pa.DataType) -> DataType:
    return from_arrow_type(arrow_type)


def is_class_loadable(spark: SparkSession, class_name: str) -> bool:
    """Return whether the driver's JVM has the class."""
    return bool(spark._jvm.org.apache.spark.util.Utils.classIsLoadable(class_name))  # type: ignore[union-attr]
