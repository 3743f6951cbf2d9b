"""Configures and starts a Spark session with Delta."""

import os
import warnings
from pathlib import Path

from pyspark.sql import SparkSession

from qtag.jobs.spark.failures import silence_error_loggers
from qtag.jobs.spark.internals import is_class_loadable
from qtag.jobs.spark.jvm import set_log_level, silence_accumulator_server
from qtag.jobs.spark.launcher import JARS_REMEDY, launch_jvm
from qtag.jobs.spark.log_file import spark_log
from qtag.jobs.spark.runner import is_local_master
from qtag.jobs.spark.scratch import protect_block_directories, protect_upload_buffers
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import SparkSettings

DELTA_PACKAGE = "io.delta:delta-spark_4.3_2.13:4.5.0"
S3_PACKAGE = "org.apache.hadoop:hadoop-aws:3.5.0"
# Delta asks for older copies of these, which Spark already has.
_EXCLUDED_PACKAGES = (
    "org.apache.hadoop:hadoop-client-runtime,org.apache.hadoop:hadoop-client-api,org.apache.parquet:parquet-hadoop,"
    "org.apache.logging.log4j:log4j-slf4j2-impl,org.apache.logging.log4j:log4j-api,com.fasterxml.jackson.core:*"
)

_REQUIRED_CONF = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes nanoseconds
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",  # one URI for Spark and fsspec
    "spark.hadoop.fs.AbstractFileSystem.s3.impl": "org.apache.hadoop.fs.s3a.S3A",
}
_LOCAL_JVM_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.ui.enabled": "false",
}
# A cluster's defaults cost a single machine seconds on every small step, and minutes on a vacuum.
_LOCAL_SQL_CONF = {
    "spark.sql.shuffle.partitions": str(max(8, 2 * (os.cpu_count() or 1))),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "4",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.writeChecksumFile.enabled": "false",
}
# They warn on every normal run: of a shortened plan description, and of a local checkpoint that is released.
_NOISY_LOGGERS = ("org.apache.spark.util.SparkStringUtils", "org.apache.spark.rdd.MapPartitionsRDD")


def _build_launch_conf(settings: SparkSettings, uses_s3: bool) -> dict[str, str]:
    """Return the settings that spark-submit would otherwise supply: the master, the memory and the jars."""
    conf = dict(_LOCAL_JVM_CONF) if settings.master.startswith("local") else {}
    conf |= {"spark.master": settings.master, "spark.driver.memory": settings.driver_memory}
    conf["spark.ui.showConsoleProgress"] = "false"
    if missing_jars := [jar for jar in settings.jars if "://" not in jar and not Path(jar).is_file()]:
        raise QtagError(f"spark.jars names {missing_jars[0]}, which does not exist. Correct the path.")
    if settings.jars:
        conf["spark.jars"] = ",".join(settings.jars)
    else:
        conf["spark.jars.packages"] = ",".join([DELTA_PACKAGE, S3_PACKAGE] if uses_s3 else [DELTA_PACKAGE])
        conf["spark.jars.excludes"] = _EXCLUDED_PACKAGES
    if settings.repositories:
        conf["spark.jars.repositories"] = ",".join(settings.repositories)
    return conf


def _merge_user_conf(conf: dict[str, str], settings: SparkSettings) -> dict[str, str]:
    """Return `conf` overridden by `settings.conf`, whose packages are added to qtag's."""
    user_conf = {key: value if isinstance(value, str) else str(value).lower() for key, value in settings.conf.items()}
    if "spark.jars.packages" in user_conf and "spark.jars.packages" in conf:
        user_conf["spark.jars.packages"] = f"{conf['spark.jars.packages']},{user_conf['spark.jars.packages']}"
    return conf | user_conf


def start_spark(settings: SparkSettings, store_uri: str = "") -> SparkSession:
    """Return the active session, or start one. Under spark-submit, the master and the jars are left to it."""
    # qtag's jobs exchange Arrow batches with Spark, never pandas frames.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    if active := SparkSession.getActiveSession():
        return active
    is_submitted, uses_s3 = "PYSPARK_GATEWAY_PORT" in os.environ, store_uri.startswith(("s3://", "s3a://"))
    conf = _merge_user_conf(_REQUIRED_CONF | ({} if is_submitted else _build_launch_conf(settings, uses_s3)), settings)
    spark_log.register_conf_secrets(conf)
    silence_error_loggers()
    if not is_submitted:
        launch_jvm(conf)
    spark = SparkSession.Builder().appName("qtag").config(map=dict(conf)).getOrCreate()
    protect_block_directories(spark)
    silence_accumulator_server(spark)
    if is_submitted:  # the JVM's log is then the job's output
        for logger_name in _NOISY_LOGGERS:
            set_log_level(spark, logger_name, "ERROR")
    if not is_class_loadable(spark, _REQUIRED_CONF["spark.sql.extensions"]):
        spark.stop()
        remedy = f"Pass `--packages {DELTA_PACKAGE}` to spark-submit." if is_submitted else JARS_REMEDY
        raise QtagError(f"Spark cannot load Delta. {remedy}")
    effective_conf = dict(spark.sparkContext.getConf().getAll())
    spark_log.register_conf_secrets(effective_conf)  # it adds spark-submit's settings and spark-defaults.conf
    if uses_s3 and is_local_master(spark):
        protect_upload_buffers(spark)
    if str(spark.sparkContext.master).startswith("local"):
        for key, value in _LOCAL_SQL_CONF.items():
            spark.conf.set(key, effective_conf.get(key, value))
    return spark
