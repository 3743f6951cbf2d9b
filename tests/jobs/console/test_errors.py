import pytest
from pyspark.sql import functions as F

from qtag.jobs.console import errors
from qtag.jobs.spark.log_file import SparkLog


@pytest.fixture
def spark_log(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(errors, "spark_log", SparkLog())
    return errors.spark_log


def capture_error(function):
    try:
        function()
    except Exception as error:
        return error
    pytest.fail("The function raised no exception.")


def test_spark_failure_is_one_line_with_its_root_cause(spark, spark_log, monkeypatch, capfd):
    monkeypatch.setenv("QTAG_JDBC_PASSWORD", "CANARY")
    for function, expected in [
        (spark.range(1).select(F.raise_error(F.lit("CANARY at jdbc:h2:db;pwd=CANARY2"))).collect, "*** at jdbc:h2"),
        (lambda: spark.range(1).select("absent"), "UNRESOLVED_COLUMN"),
        (spark.sparkContext.parallelize([0], 1).map(lambda row: 1 // row).collect, "failed: ZeroDivisionError: "),
    ]:
        message, exit_status = errors.describe_error(capture_error(function))
        assert exit_status == 1 and expected in message and str(spark_log.path) in message
        assert "\n" not in message and "CANARY" not in message
    trace = spark_log.path.read_text()
    assert "Traceback" in trace and "\tat org.apache.spark" in trace and "CANARY" not in trace
    assert not capfd.readouterr().err


@pytest.mark.parametrize("function", [lambda: {}["absent"], lambda: F.when("not a column", 1)])
def test_bug_on_the_driver_keeps_its_traceback_and_names_the_log(function, spark, spark_log):
    log_file, error = spark_log.create_file(), capture_error(function)
    assert errors.describe_error(error) is None
    assert error.__notes__ == [f"Spark's log is {log_file}"]


def test_closed_standard_output_prints_nothing():
    assert errors.describe_error(BrokenPipeError()) == ("", 141)
