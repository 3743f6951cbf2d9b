"""Maps exceptions to one message and an exit status."""

import errno
import os
import sys
import textwrap
from typing import NamedTuple
lazy import traceback

from qtag.jobs.spark.log_file import spark_log
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.spark.failures import describe_spark_failure

_EXIT_BROKEN_PIPE = 141
_MAX_CAUSE_CHARS = 400


class Failure(NamedTuple):
    message: str
    exit_status: int


def describe_error(error: Exception) -> Failure | None:
    """Return None for a bug, which keeps its traceback. The Spark log is kept for a bug or a failure in Spark."""
    if isinstance(error, QtagError):
        return Failure(str(error), error.exit_status)
    spark_failure = describe_spark_failure(error) if "pyspark" in sys.modules else None
    # The JVM reports the message, but not the errno.
    if os.strerror(errno.ENOSPC) in (spark_failure.trace if spark_failure else str(error)):
        return Failure("The disk is full. Published data is intact. Free some space, and run this again.", 1)
    if spark_failure:
        cause = textwrap.shorten(spark_log.redact_secrets(spark_failure.cause), _MAX_CAUSE_CHARS).rstrip(".")
        log_file = spark_log.keep_file(spark_failure.trace)
        return Failure(f"Spark failed: {cause}. The full trace is in {log_file}. Fix the cause, and run this again.", 1)
    if isinstance(error, BrokenPipeError):  # the reader of standard output has exited
        return Failure("", _EXIT_BROKEN_PIPE)
    if isinstance(error, PermissionError | NotADirectoryError | FileExistsError):
        return Failure(f"{error}. Check the path and its permissions.", QtagError.exit_status)
    if spark_log.path:
        error.add_note(f"Spark's log is {spark_log.keep_file(''.join(traceback.format_exception(error)))}")
    return None
