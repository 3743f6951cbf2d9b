import email
import email.policy
import json
import os
import socketserver
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pytest
import tomli_w
from job_support import ingest_rows, train_version
from support import BIN, QUICK_SETTINGS, ROOT, read_export, wait_until, write_jsonl

from qtag.jobs.spark.session import DELTA_PACKAGE
from qtag.model.store_layout import StoreLayout

AIRFLOW_BIN = ROOT / ".venv-airflow/bin"
NIGHTLY_TASKS = ["wait_for_input", "ingest", "tag", "evaluate", "alarms", "report", "upkeep", "outcome"]
# A cluster policy, so that a failing task does not wait ten minutes for each retry.
LOCAL_SETTINGS = """
from datetime import timedelta

def task_policy(task):
    task.retry_delay = timedelta(seconds=0.1)
"""


class DagRun(NamedTuple):
    state: str
    task_states: dict[str, str]
    try_counts: dict[str, int]
    output: str


class Airflow:
    """Runs the `airflow` command on a private database."""

    def __init__(self, directory):
        self.directory, self.home = directory, directory / "airflow"
        (self.home / "config").mkdir(parents=True)
        (self.home / "config/airflow_local_settings.py").write_text(LOCAL_SETTINGS)
        (directory / "qtag.toml").write_text(tomli_w.dumps(QUICK_SETTINGS.model_dump(exclude_unset=True)))
        (directory / "spark.properties").write_text("spark.sql.shuffle.partitions 2\nspark.ui.enabled false\n")
        self.environment = {
            **os.environ,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW_CONN_QTAG_SPARK": '{"conn_type": "spark", "host": "local[2]"}',
        }
        self.variables = {
            "config": directory / "qtag.toml",
            "jobs_folder": ROOT / "jobs",
            "questions": directory / "{date}.jsonl",
            "input_poll_seconds": 1,
            **{f"{size}_properties_file": directory / "spark.properties" for size in ("job", "train", "retag")},
        }
        subprocess.run([AIRFLOW_BIN / "airflow", "db", "migrate"], env=self.environment, check=True, timeout=600)

    def query_rows(self, query):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(query).fetchall()

    def count_rows(self, table):
        return self.query_rows(f"select count(*) from {table}")[0][0]

    def run_dag(self, dag_id, day, *, mark_success=(), params=None, while_running=None, **variables):
        command = [AIRFLOW_BIN / "airflow", "dags", "test", dag_id, day, "--conf", json.dumps(params or {})]
        command += ["--mark-success-pattern", "|".join(mark_success)] if mark_success else []
        environment = self.environment | {
            f"AIRFLOW_VAR_QTAG_{name.upper()}": str(value) for name, value in (self.variables | variables).items()
        }
        with (output_file := self.directory / f"{day}.log").open("w") as output:
            process = subprocess.Popen(command, env=environment, cwd=self.directory, stdout=output, stderr=output)
        try:
            if while_running:
                while_running(process)
            process.wait(1200)
        finally:
            process.kill()
        runs = self.query_rows(f"select run_id, state from dag_run where logical_date like '{day}%'")
        assert len(runs) == 1, output_file.read_text()[-5000:]
        run_id, state = runs[0]
        rows = self.query_rows(f"select task_id, state, try_number from task_instance where run_id = '{run_id}'")
        rows.sort(key=lambda row: row[2])
        return DagRun(
            state, {row[0]: row[1] for row in rows}, {row[0]: row[2] for row in rows}, output_file.read_text()
        )


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def emails(airflow, monkeypatch):
    """The messages received by a local SMTP server, which is Airflow's connection `smtp_default`."""
    messages = []

    class SmtpHandler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 continue\r\n")
                    content = b"".join(iter(self.rfile.readline, b".\r\n"))
                    messages.append(email.message_from_bytes(content, policy=email.policy.default))
                self.wfile.write(b"250 ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), SmtpHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        extra = {"from_email": "qtag@example.org", "disable_ssl": True, "disable_tls": True}
        connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.server_address[1], "extra": extra}
        monkeypatch.setitem(airflow.environment, "AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
        yield messages
        server.shutdown()


def test_dags_request_the_same_delta_package():
    assert DELTA_PACKAGE in (ROOT / "dags/qtag_dags.py").read_text()


def test_sensor_handles_every_kind_of_location(airflow, tmp_path):
    for name in ("a[1].csv", "nested/day=1/part.parquet", "hidden/_SUCCESS", "busy/a.csv", "busy/_temporary/0/b.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "empty").mkdir()
    present = ["a[1].csv", f"{tmp_path}/*.csv", "nested/", f"file://{tmp_path}/nest*", "jdbc:h2:site", "other://a/b"]
    present += ["memory://bucket/day/part.jsonl", "memory://bucket/day", "memory://bucket/*/*.jsonl"]
    missing = ["b.csv", "*.jsonl", "empty", "hidden", "busy", "memory://bucket/night", "memory://bucket/*/*.csv"]
    code = (
        "import fsspec, sys, qtag_dags; fsspec.filesystem('memory').pipe('bucket/day/part.jsonl', b''); "
        "print(list(filter(qtag_dags.is_input_missing, sys.argv[1:])))"
    )
    output = subprocess.check_output(
        [AIRFLOW_BIN / "python", "-B", "-c", code, *present, *missing],
        env=airflow.environment | {"PYTHONPATH": str(ROOT / "dags")},
        cwd=tmp_path,
        text=True,
    )
    assert output.splitlines()[-1] == str(missing)


def test_missing_input_times_out_and_upkeep_still_runs(airflow, emails, tmp_path):
    run = airflow.run_dag("qtag_nightly", "2025-02-01", mark_success=["upkeep"], store=tmp_path, input_timeout_hours=0)
    expected = dict.fromkeys(NIGHTLY_TASKS, "upstream_failed") | {"wait_for_input": "failed", "upkeep": "success"}
    assert (run.state, run.task_states, run.try_counts["wait_for_input"]) == ("failed", expected, 1)
    assert not emails


def test_alarm_fails_its_task_once_and_sends_an_email(airflow, emails, tmp_path):
    (alarms_file := Path(StoreLayout(str(tmp_path)).get_alarms_file(date(2025, 2, 2)))).parent.mkdir()
    alarms_file.write_text(json.dumps({"alarms": [{"kind": "accuracy", "message": "F_rank < {{ 0.2 }}"}]}))
    run = airflow.run_dag(
        "qtag_nightly",
        "2025-02-02",
        mark_success=["ingest", "tag", "evaluate", "report", "upkeep"],
        store=tmp_path,
        questions="jdbc:h2:site",
        failure_email="operator@example.org",
    )
    expected = dict.fromkeys(NIGHTLY_TASKS, "success") | {"alarms": "failed", "outcome": "upstream_failed"}
    assert (run.state, run.task_states, run.try_counts["alarms"]) == ("failed", expected, 1)
    (message,) = emails
    assert (message["To"], message["Subject"]) == ("operator@example.org", "qtag_nightly: alarms failed on 2025-02-02")
    assert "accuracy: F_rank &lt; {{ 0.2 }}" in message.get_body().get_content()


def test_failed_training_fails_the_run_after_upkeep(airflow, tmp_path):
    run = airflow.run_dag(
        "qtag_retraining", "2025-02-08", mark_success=["prepare", "upkeep"], store=tmp_path, train_driver_memory="none"
    )
    assert (run.state, run.task_states["train"], run.task_states["upkeep"]) == ("failed", "failed", "success")
    assert run.try_counts["train"] == 3


def test_failed_upkeep_fails_the_run(airflow, tmp_path):
    run = airflow.run_dag(
        "qtag_nightly", "2025-02-09", mark_success=NIGHTLY_TASKS[:-2], store=tmp_path, job_driver_memory="none"
    )
    assert (run.state, run.task_states["report"], run.task_states["upkeep"]) == ("failed", "success", "failed")


def test_nightly_dag_ingests_late_input_with_every_option(airflow, live_job, tmp_path):
    store, event_count = live_job.store, airflow.count_rows("asset_event")
    ingest_rows(live_job, [{"id": "edited", "title": "A later edit", "updated_at": "2025-06-01"}])
    rows = [{"id": "tonight", "Head line": "Which camera?"}, {"id": "edited", "Head line": "An old title"}]
    write_jsonl(tmp_path / "labels-2025-03-04.jsonl", [{"question_id": "tonight", "tag_id": "t1"}])
    write_jsonl(
        tmp_path / "feedback-2025-03-04.jsonl", [{"question_id": "tonight", "tag_id": "t2", "verdict": "accept"}]
    )

    def deliver_late_input(process):
        wait_until(process, lambda: "Waiting for" in (airflow.directory / "2025-03-04.log").read_text())
        write_jsonl(airflow.directory / "2025-03-04.jsonl", rows)

    run = airflow.run_dag(
        "qtag_nightly",
        "2025-03-04",
        params={"ingest_flags": "--column 'title=Head line' --unknown-labels drop"},
        while_running=deliver_late_input,
        store=store.uri,
        labels=tmp_path / "labels-{date}.jsonl",
        feedback=tmp_path / "feedback-{date}.jsonl",
    )
    assert (run.state, run.task_states) == ("success", dict.fromkeys(NIGHTLY_TASKS, "success")), run.output[-5000:]
    assert airflow.count_rows("asset_event") == event_count + 1
    assert set(read_export(store.uri, "predictions").query("question_id == 'tonight'").tagged_on) == {date(2025, 3, 4)}
    assert set(read_export(store.uri, "question_tags").query("question_id == 'tonight'").tag_id) == {"t1", "t2"}
    assert list(read_export(store.uri, "questions").query("question_id == 'edited'").title) == ["A later edit"]
    assert "Signs of drift" in Path(store.report_file).read_text()


def test_nightly_dag_passes_a_quiet_night_without_feedback(airflow, live_job, tmp_path):
    (airflow.directory / "2025-03-05.jsonl").touch()
    run = airflow.run_dag(
        "qtag_nightly",
        "2025-03-05",
        mark_success=["report", "upkeep"],
        store=live_job.store.uri,
        feedback=tmp_path / "feedback-{date}.jsonl",
    )
    assert (run.state, run.task_states) == ("success", dict.fromkeys(NIGHTLY_TASKS, "success")), run.output[-5000:]


def test_retraining_dag_retags_only_after_a_promotion(airflow, live_job):
    store, first_version = live_job.store, live_job.registry.get_live_version()
    event_count = airflow.count_rows("asset_event")
    run = airflow.run_dag("qtag_retraining", "2025-03-08", mark_success=["upkeep"], store=store.uri)
    assert (run.state, set(run.task_states.values()), len(run.task_states)) == ("success", {"success"}, 8)
    second_version = live_job.registry.get_live_version()
    assert second_version != first_version
    assert set(read_export(store.uri, "predictions").model_version) == {second_version}

    train_version(live_job, "matching")
    run = airflow.run_dag(
        "qtag_retraining", "2025-03-15", mark_success=["prepare", "train", "evaluate", "upkeep"], store=store.uri
    )
    assert [run.task_states[task_id] for task_id in ("gate", "retag", "upkeep")] == ["success", "skipped", "success"]
    assert (run.state, airflow.count_rows("asset_event")) == ("success", event_count + 1)
    assert live_job.registry.get_live_version() == second_version
