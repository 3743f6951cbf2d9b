"""Reduces an exception from Spark to its root cause and its trace."""

import logging
import traceback
from contextlib import suppress
from typing import NamedTuple

from py4j.protocol import Py4JError, Py4JJavaError, Py4JNetworkError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger

from qtag.jobs.spark.jvm import get_java_exception, get_jvm_exit_status, is_jvm_lost

# PySpark raises subclasses of these in Python when it is called incorrectly, which is a bug in qtag.
_PROGRAMMING_ERRORS = (TypeError, ValueError, AttributeError, LookupError, AssertionError)
_QUERY_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")


class SparkFailure(NamedTuple):
    """Either field can contain secrets."""

    cause: str
    trace: str


def silence_error_loggers() -> None:
    """Stop Py4J and PySpark from logging the tracebacks of exceptions that they also raise."""
    logging.getLogger("py4j").propagate = False
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)  # it also logs to the root logger
    for name in _QUERY_LOGGERS:
        PySparkLogger.getLogger(name).disabled = True


def _get_headline(message: str) -> str:
    """Return the first line of `message`, or the exception's line if it quotes a Python worker's traceback."""
    _, separator, last_frame = message.rpartition('\n  File "')
    lines = last_frame.splitlines()[1:] if separator else message.strip().splitlines()
    return next((line for line in lines if line and not line[0].isspace()), "")


def _describe_java_exception(error: Exception) -> SparkFailure | None:
    if (exception := get_java_exception(error)) is None:
        return None
    trace = str(Py4JJavaError("Java stack trace", exception))
    while (cause := exception.getCause()) is not None:
        exception = cause
    return SparkFailure(_get_headline(exception.toString()), trace)


def _describe_lost_jvm() -> str:
    status = get_jvm_exit_status(timeout_seconds=5)
    if status is None:
        return "the JVM stopped responding"
    if status < 0:
        return f"the JVM was killed by signal {-status}, as happens when the machine runs out of memory"
    return f"the JVM exited with status {status}"


def describe_spark_failure(error: Exception) -> SparkFailure | None:
    """Return None unless `error` came from Spark, or from the loss of its JVM."""
    trace = "".join(traceback.format_exception(error))
    with suppress(Py4JError, OSError):  # reading a Java exception needs the JVM, which may be shutting down
        if failure := _describe_java_exception(error):
            return SparkFailure(failure.cause, trace if isinstance(error, Py4JJavaError) else trace + failure.trace)
    if is_jvm_lost():  # it surfaces as any kind of socket, stream or protocol error
        return SparkFailure(_describe_lost_jvm(), trace)
    if isinstance(error, Py4JNetworkError | PySparkException) and not isinstance(error, _PROGRAMMING_ERRORS):
        return SparkFailure(_get_headline(str(error)), trace)
    return None
