"""Keeps the driver's scratch files, which contain question text, from other local users."""

import atexit
import os
import shutil
import tempfile

from pyspark.sql import SparkSession

from qtag.jobs.spark.jvm import get_hadoop_configuration, get_jvm_exit_status, list_block_directories

_S3_BUFFER_KEY = "fs.s3a.buffer.dir"


def _remove_if_jvm_exited(directory: str) -> None:
    """A JVM that is still running removes `directory` itself, but one that was killed has left it."""
    if get_jvm_exit_status() is not None:
        shutil.rmtree(directory, ignore_errors=True)


def protect_block_directories(spark: SparkSession) -> None:
    """Restrict the `blockmgr-*` directories to their owner. Call it before the first job, while they are empty."""
    for directory in list_block_directories(spark):
        os.chmod(directory, 0o700)
        atexit.register(_remove_if_jvm_exited, directory)


def protect_upload_buffers(spark: SparkSession) -> None:
    """Make S3A buffer its uploads in a private subdirectory of each configured directory. Needs a local master."""
    configuration, private_directories = get_hadoop_configuration(spark), []
    for parent in configuration.get(_S3_BUFFER_KEY, tempfile.gettempdir()).split(","):
        os.makedirs(parent.strip(), exist_ok=True)
        private_directories.append(tempfile.mkdtemp(prefix="qtag-", dir=parent.strip()))
        atexit.register(shutil.rmtree, private_directories[-1], ignore_errors=True)
    configuration.set(_S3_BUFFER_KEY, ",".join(private_directories))
