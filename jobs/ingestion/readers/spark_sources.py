"""The sources that Spark reads: Parquet, Delta and JDBC."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from qtag.jobs.ingestion.readers.base import FileReader, Row
from qtag.jobs.ingestion.readers.columns import resolve_columns
from qtag.jobs.ingestion.readers.records import SAMPLE_ROWS, RecordConverter
from qtag.jobs.ingestion.readers.sources import Source, SparkSource
from qtag.jobs.spark.conversion import to_spark_glob, to_spark_uri
from qtag.schemas.errors import QtagError

_CREDENTIAL_VARIABLES = {"user": "QTAG_JDBC_USER", "password": "QTAG_JDBC_PASSWORD"}
# The value of a password property, or the password in `//user:password@` or Oracle's `:user/password@`.
_URL_SECRET = re.compile(r"(?i)(?:password|pwd|token|secret)=([^;&]+)|(?://[^/:@]*:|:\w+/(?!/))([^@]+)@")
_TASK_FAILURE_PREFIX = re.compile(r".*Lost task .*?\(TID \d+\) \(.*?\): ")


def select_column(name: str) -> Column:
    """Return the top-level column `name`, which can contain a dot."""
    return F.col(f"`{name.replace('`', '``')}`")


def _load_frame(spark: SparkSession, source: SparkSource) -> DataFrame:
    reader = spark.read.format(source.format_name)
    if source.format_name == "delta":
        return reader.load(to_spark_uri(source.uris[0]))
    if source.format_name == "parquet":
        return reader.option("mergeSchema", True).load([to_spark_glob(uri) for uri in source.uris])
    if not (query := source.options.query):
        raise QtagError("A JDBC source requires --query, with a table name or a SELECT statement.")
    options = {key: os.environ[variable] for key, variable in _CREDENTIAL_VARIABLES.items() if variable in os.environ}
    options["query" if " " in query.strip() else "dbtable"] = query
    return reader.options(url=source.uris[0], fetchsize="10000", **options).load()


def _format_read_error(error: Exception, source: SparkSource) -> str:
    """Return a message that contains no credentials."""
    cause = str(getattr(error, "java_exception", error)).partition("\n")[0].replace(source.uris[0], source.name)
    secrets = ["".join(groups) for groups in _URL_SECRET.findall(source.uris[0])]
    for secret in filter(None, [*secrets, os.environ.get(_CREDENTIAL_VARIABLES["password"])]):
        cause = cause.replace(secret, "***")
    cause = _TASK_FAILURE_PREFIX.sub("", cause)
    is_jdbc = source.format_name == "jdbc"
    remedy = "Check the URL, --query and the driver's jar" if is_jdbc else "Check that it is complete"
    return f"Cannot read {source.name} as {source.format_name}: {cause[:300]} {remedy}."


class SparkReader:
    """A loaded SparkSource. `frame` has the columns that are read, with the source's names and types."""

    def __init__(self, spark: SparkSession, source: SparkSource) -> None:
        self._source = source
        with self.translate_errors():
            frame = _load_frame(spark, source)
        self.name, self.kind, self.format_name = source.name, source.kind, source.format_name
        self.header = frame.columns
        self.mapping = resolve_columns(self.header, source.kind, source.options, self.name)
        self.converter = RecordConverter(self.header, self.mapping, source.kind, self.name)
        self.frame = frame.select([select_column(name) for name in self.converter.list_source_columns()])
        if self.converter.needs_sample:
            self.converter.inspect_sample(self._collect_records(self.frame.limit(SAMPLE_ROWS)))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise QtagError if Spark fails inside the `with` block, which loads this source or fetches its rows."""
        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            if os.strerror(errno.ENOSPC) in str(error):  # not the source's fault
                raise
            raise QtagError(_format_read_error(error, self._source)) from None

    def _collect_records(self, frame: DataFrame) -> list[dict[str, Any]]:
        with self.translate_errors():
            return [row.asDict(recursive=True) for row in frame.collect()]

    def read_rows(self) -> Iterator[Row]:
        """Collect the rows on the driver."""
        records = self._collect_records(self.frame)
        return filter(None, (self.converter.convert_record(record, self.mapping) for record in records))

    def describe_source(self) -> dict[str, Any]:
        """Return this source's entry in the result's `sources`."""
        return {"source": self.name, "format": self.format_name, **self.converter.describe_columns()}


type Reader = FileReader | SparkReader


def load_readers(spark: SparkSession, sources: Iterable[Source]) -> list[Reader]:
    """Replace each SparkSource with its SparkReader."""
    return [SparkReader(spark, source) if isinstance(source, SparkSource) else source for source in sources]
