"""Access to the driver's JVM. It uses PySpark's private APIs, so check it when pyspark is upgraded."""

import subprocess
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkContext
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import SparkSession


def start_gateway() -> None:
    """Start the JVM without a SparkContext, so that no setting is passed on its command line."""
    SparkContext._ensure_initialized()


def get_jvm_exit_status(timeout_seconds: float = 0) -> int | None:
    """Return None if the JVM is still running after `timeout_seconds`, or if this process did not start it."""
    process: subprocess.Popen[bytes] | None = getattr(SparkContext._gateway, "proc", None)
    with suppress(subprocess.TimeoutExpired):
        return process.wait(timeout_seconds) if process else None
    return None


def is_jvm_lost() -> bool:
    """Return whether this process had a JVM that no longer answers."""
    try:
        if SparkContext._jvm is not None:
            SparkContext._jvm.java.lang.System.nanoTime()
    except Py4JError, OSError:
        return True
    return False


def get_java_exception(error: Exception) -> Any:
    """Return the Java Throwable that `error` wraps, or None."""
    if isinstance(error, Py4JJavaError):
        return error.java_exception
    return error._origin if isinstance(error, CapturedException) else None


def get_hadoop_configuration(spark: SparkSession) -> Any:
    """Return the driver's Hadoop Configuration, a Java object."""
    return spark.sparkContext._jsc.hadoopConfiguration()


def list_block_directories(spark: SparkSession) -> list[str]:
    """Return the driver's `blockmgr-*` directories, whichever setting or environment variable located them."""
    jvm: Any = spark._jvm
    environment, invoke = spark.sparkContext._jsc.sc().env(), jvm.java.lang.invoke
    # Py4J cannot call SparkEnv's methods: listing them by reflection needs protobuf classes that Spark does not ship.
    return_type = invoke.MethodType.methodType(jvm.java.lang.Class.forName("org.apache.spark.storage.BlockManager"))
    environment_class = jvm.java.lang.Class.forName("org.apache.spark.SparkEnv")
    getter = invoke.MethodHandles.publicLookup().findVirtual(environment_class, "blockManager", return_type)
    return list(getter.invokeWithArguments([environment]).diskBlockManager().localDirsString())


def silence_accumulator_server(spark: SparkSession) -> None:
    """Stop the accumulator server's thread from printing a traceback when the JVM is killed."""
    spark.sparkContext._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]


def set_log_level(spark: SparkSession, logger_name: str, level: str) -> None:
    """Set the level of one Log4j logger on the driver."""
    jvm: Any = spark._jvm
    jvm.org.apache.logging.log4j.core.config.Configurator.setLevel(logger_name, level)
