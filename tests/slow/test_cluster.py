import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest
from support import BIN, QUICK_FLAGS, ROOT, get_error_message, read_export, run_qtag, wait_until

from qtag.jobs.promote import promote
from qtag.jobs.spark.session import DELTA_PACKAGE
from qtag.jobs.train import train
from qtag.model.runtime.runner import Runner

ENVIRONMENT = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def find_children(process, command_fragment):
    return [
        child
        for child in psutil.Process(process.pid).children(recursive=True)
        if command_fragment in " ".join(child.as_dict(["cmdline"])["cmdline"] or [])
    ]


def test_pipeline_survives_a_lost_executor(site, tmp_path):
    questions, tags = site.write_files(tmp_path)
    cluster = [
        "--set=spark.master=local-cluster[2,1,2048]",
        "--set=train.workers=2",
        "--set=spark.conf.spark.sql.shuffle.partitions=2",
    ]
    command = [
        BIN / "qtag",
        "run",
        "--questions",
        questions,
        "--tags",
        tags,
        "--store",
        tmp_path / "store",
        "--json",
        *QUICK_FLAGS,
        *cluster,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        wait_until(process, (tmp_path / "store/tables/predictions").exists)
        find_children(process, "CoarseGrainedExecutorBackend")[0].kill()
        result = json.loads(process.communicate(timeout=900)[0])
    assert result["evaluate"]["f_rank"] > 0.45 and len(read_export(tmp_path / "store", "predictions")) == 5 * 1500
    history = json.loads(Path(result["train"]["folder"], "manifest.json").read_text())["tagger"]["members"][0][1][
        "history"
    ]
    assert 400 < history[0]["questions"] < 650, "worker 0 read about half of the 1,050 rows"


def test_jobs_outside_the_dags_run_under_spark_submit(live_job, site, tmp_path):
    def submit_job(name, *flags, spark=("--packages", DELTA_PACKAGE)):
        command = [
            BIN / "spark-submit",
            "--master",
            "local[2]",
            *spark,
            ROOT / f"jobs/{name}.py",
            "--store",
            live_job.store.uri,
            *flags,
        ]
        process = subprocess.run(
            [*command, *QUICK_FLAGS], env=ENVIRONMENT, cwd=tmp_path, capture_output=True, text=True, timeout=900
        )
        return process.returncode, process.stdout

    def assert_succeeds(expected, *arguments):
        status, output = submit_job(*arguments)
        assert status == 0 and expected in output, output[-3000:]

    live_job.settings = live_job.settings.with_overrides({"train.model": "matching"})
    train(live_job, Runner())
    promote(live_job, force=True)
    assert_succeeds("Barred", "rollback")
    assert_succeeds("tags: 30", "graph")
    assert_succeeds("questions: 300", "synth", "--output=site", "--questions=300", "--tags=10", "--language=en")
    assert_succeeds("| l-lda", "compare", "--models=l-lda")
    assert_succeeds("Best of 1", "tune", "--model=l-lda", "--trials=1")
    assert_succeeds("Dry run", "run", "--questions", site.write_files(tmp_path)[0], "--dry-run")
    status, output = submit_job("graph", spark=())
    assert status == 2 and f"--packages {DELTA_PACKAGE}" in output


def test_unavailable_delta_jars_are_reported(live_job, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "ivy.xml").write_text(
        f'<ivysettings><settings defaultResolver="none"/><resolvers><filesystem name="none">'
        f'<artifact pattern="{tmp_path}/empty/[artifact].jar"/></filesystem></resolvers></ivysettings>'
    )
    offline = [
        f"--set=spark.conf.spark.jars.ivySettings={tmp_path}/ivy.xml",
        f"--set=spark.conf.spark.jars.ivy={tmp_path}/empty",
    ]
    assert "Cannot fetch the jars of io.delta" in get_error_message(
        run_qtag("graph", "--store", live_job.store.uri, *offline)
    )


@pytest.fixture
def torchrun(live_job):
    launcher = [
        BIN / "torchrun",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    return [*launcher, "-m", "qtag.jobs.cli", "train", "--store", live_job.store.uri, "--json", *QUICK_FLAGS]


def test_torchrun_needs_no_spark(torchrun):
    process = subprocess.run(
        torchrun, env={**os.environ, "JAVA_HOME": "/absent"}, capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr[-3000:]
    assert json.loads(process.stdout)["validation"]["f_rank"] > 0.45


def test_frozen_worker_fails_the_job_within_the_timeout(torchrun, live_job):
    flags = [
        "--model=profit",
        "--set=train.epochs=5000",
        "--set=train.patience=5000",
        "--set=train.worker_timeout_seconds=15",
    ]
    with subprocess.Popen([*torchrun, *flags], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(process, lambda: list(Path(live_job.store.uri).glob("checkpoints/*/last.safetensors")))
            find_children(process, "qtag.jobs.cli")[-1].suspend()
            assert process.wait(120) != 0
        finally:
            process.terminate()
    assert len(live_job.store.list_model_versions()) == 1
