"""What a command's own JVM exposes to other local users, and what it leaves behind."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import BIN, get_error_message, run_qtag

from qtag.jobs.spark.session import DELTA_PACKAGE

# A command that spills text to disk, prints what another user could see, and then ends as its --ending says.
SCRIPT = """
import json, os, signal, sys
from pathlib import Path

from pyspark import StorageLevel

from qtag.jobs.console.command import Command
from qtag.jobs.spark.log_file import spark_log
from qtag.schemas.errors import QtagError


def is_readable_by_others(path, root):
    directories = [parent for parent in path.parents if parent.is_relative_to(root)]
    return path.stat().st_mode & 0o044 and all(directory.stat().st_mode & 0o011 for directory in directories)


def inspect_jvm(job, ending):
    spark, root = job.spark, Path(os.environ["TMPDIR"])
    rows = spark.range(100).selectExpr("'question text' as title").repartition(2).persist(StorageLevel.DISK_ONLY)
    rows.write.parquet("output")
    spark.range(1).selectExpr(*(f"id as c{index}" for index in range(40))).collect()
    spark.range(1)._jdf.rdd().localCheckpoint().unpersist(False)
    jvm_pid = spark._jvm.ProcessHandle.current().pid()
    scratch_files = [path for path in root.rglob("*") if path.is_file()]
    state = {
        "command_line": Path(f"/proc/{jvm_pid}/cmdline").read_text(),
        "log": spark_log.path and spark_log.path.read_text(),
        "conf": dict(spark.sparkContext.getConf().getAll()),
        "java_property": spark._jvm.System.getProperty("store.password"),
        "block_count": sum("blockmgr-" in str(path) for path in scratch_files),
        "exposed_files": [str(path) for path in scratch_files if is_readable_by_others(path, root)],
    }
    Path("state.json").write_text(json.dumps(state))
    if ending == "refusal":
        raise QtagError("Invalid input.")
    if ending == "kill":
        spark.sparkContext.parallelize([jvm_pid], 1).foreach(lambda pid: os.kill(pid, signal.SIGKILL))


Command("inspect", "inspect", inspect_jvm, lambda parser: parser.add_argument("--ending")).run_as_script()
"""


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "temporary files").mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.chdir(tmp_path)
    return directory


@pytest.fixture
def run_script(temporary_directory, tmp_path):
    (tmp_path / "command.py").write_text(SCRIPT)

    def run_and_read_state(launcher, *flags):
        flags = [*flags, f"--set=spark.conf.spark.local.dir={temporary_directory}"]
        process = subprocess.run(
            [*launcher, "command.py", *flags], capture_output=True, text=True, timeout=600, umask=0o022
        )
        assert (tmp_path / "state.json").exists(), process.stdout[-3000:] + process.stderr[-3000:]
        state = json.loads((tmp_path / "state.json").read_text())
        assert state["block_count"] and not state["exposed_files"]
        assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("output/*.parquet")} == {0o644}
        return process, state

    return run_and_read_state


def test_secrets_are_hidden_and_site_defaults_apply(run_script, temporary_directory, tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text("spark.site.name ours\nspark.driver.memory 3g\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    secret = "CANARY \\ é=#"
    process, state = run_script(
        [sys.executable],
        "--set=spark.driver_memory=1g",
        f"--set=spark.conf.spark.hadoop.fs.s3a.secret.key={secret}",
        "--set=spark.conf.spark.driver.extraJavaOptions=-Dstore.password='CANARY #2' -Xss2m",
    )
    assert process.returncode == 0 and len(process.stderr.splitlines()) == 1, process.stderr
    assert "CANARY" not in state["command_line"] + state["log"] and "-Xmx1g" in state["command_line"]
    assert state["conf"]["spark.hadoop.fs.s3a.secret.key"] == secret and state["java_property"] == "CANARY #2"
    assert state["conf"]["spark.site.name"] == "ours"
    assert not list(temporary_directory.glob("qtag-*"))


def test_scratch_files_are_private_under_spark_submit(run_script, temporary_directory):
    launcher = [BIN / "spark-submit", "--master", "local[2]", "--packages", DELTA_PACKAGE]
    process, _ = run_script([*launcher, "--conf", f"spark.pyspark.python={sys.executable}"], "--ending=refusal")
    assert process.returncode == 2 and not list(temporary_directory.glob("qtag-*"))
    assert not re.search("WARN (SparkStringUtils|MapPartitionsRDD)", process.stderr)


def test_killed_jvm_gives_one_message_and_keeps_only_the_log(run_script, temporary_directory):
    process, _ = run_script([sys.executable], "--ending=kill")
    (log_file,) = temporary_directory.glob("qtag-spark-*.log")
    assert process.returncode == 1 and len(process.stderr.splitlines()) == 2, process.stderr
    assert re.search(f"killed by signal 9.*{re.escape(str(log_file))}", process.stderr)
    assert "Traceback" in log_file.read_text() and not list(temporary_directory.glob("blockmgr-*"))


def test_failed_launch_names_its_cause_and_leaves_no_log(temporary_directory, tmp_path):
    (tmp_path / "q.csv").write_text("title\nx\n")
    process = run_qtag("ingest", "--questions", "q.csv", "--set=spark.driver_memory=plenty")
    assert "-Xmxplenty" in get_error_message(process) and not os.listdir(temporary_directory)
