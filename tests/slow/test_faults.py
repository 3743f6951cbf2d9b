"""Jobs are killed as they write, and must leave a store that a second run finishes."""

import os
import shutil
import signal
import subprocess
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from support import BIN, QUICK_FLAGS, QUICK_SETTINGS, read_export, run_qtag, run_qtag_json, wait_until, write_jsonl

from qtag.jobs.evaluate import evaluate
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.prepare import prepare
from qtag.jobs.promote import promote
from qtag.jobs.rollback import rollback
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.tag import tag
from qtag.jobs.train import train
from qtag.model.data.dataset import Dataset
from qtag.model.runtime.runner import Runner
from qtag.schemas.tables import EXPORTS

DAY = date(2030, 1, 1)


def read_predictions(store):
    """Check that the latest export is complete and consistent, and return its predictions."""
    tables = {name: read_export(store, name) for name in EXPORTS}
    assert set(tables["predictions"].question_id) == set(tables["questions"].query("status == 'tagged'").question_id)
    assert all((directory / "export.json").exists() for directory in Path(store, "exports").glob("2*"))
    return tables["predictions"].sort_values(["question_id", "rank"], ignore_index=True)


def kill_on_file(job, pattern, *arguments):
    """Kill the command and its JVM as soon as it creates a file that matches `pattern`."""
    root = Path(job.store.uri)

    def find_matches():
        try:
            return set(root.glob(pattern))
        except FileNotFoundError:  # renamed during the listing
            return before

    before = find_matches()
    command = [BIN / "qtag", *arguments, "--store", root, *QUICK_FLAGS]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        wait_until(process, lambda: find_matches() - before)
        os.killpg(process.pid, signal.SIGKILL)
    read_predictions(root)


@pytest.fixture
def night(tmp_path):
    rows = [
        {"id": str(index), "title": f"camera garden {index}", "tags": ["t1", "fresh"]} for index in range(1400, 1600)
    ]
    tags = write_jsonl(tmp_path / "tags.jsonl", [{"id": "fresh", "name": "fresh"}])
    return Inputs([write_jsonl(tmp_path / "night.jsonl", [*rows, {"id": "7", "deleted": True}])], [tags])


def test_killed_jobs_finish_with_the_tables_of_an_uninterrupted_run(live_job, night, tmp_path):
    job, control_job = (
        live_job,
        JobContext(str(shutil.copytree(live_job.store.uri, tmp_path / "control_job")), QUICK_SETTINGS),
    )
    for pattern in ("tables/tags/*.parquet", "tables/questions/*.parquet"):
        kill_on_file(job, pattern, "ingest", "--questions", night.questions[0], "--tags", night.tags[0])
    assert ingest(job, night).questions == ingest(control_job, night).questions == 1599

    for pattern in ("tables/predictions/*.parquet", "tables/predictions/_delta_log/*.json", "drafts/*/questions"):
        kill_on_file(job, pattern, "tag", f"--date={DAY}")
    tag(job, DAY), tag(control_job, DAY)
    pd.testing.assert_frame_equal(read_predictions(job.store.uri), read_predictions(control_job.store.uri), atol=1e-4)

    for pattern in ("datasets/*/split=train", "datasets/*/vocabulary.parquet"):
        kill_on_file(job, pattern, "prepare")
    resumed_dataset, control_dataset = (Dataset.open(prepare(each).folder) for each in (job, control_job))
    assert list(resumed_dataset.iter_tables("train", ["key", "labels"])) == list(
        control_dataset.iter_tables("train", ["key", "labels"])
    )
    assert (resumed_dataset.read_word_vectors() == control_dataset.read_word_vectors()).all()

    kill_on_file(job, "checkpoints/*/last.safetensors", "train", "--no-spark")
    resumed = run_qtag("train", "--no-spark", "--store", job.store.uri, *QUICK_FLAGS)
    assert "Resuming after epoch" in resumed.stderr and "Epoch 1:" not in resumed.stderr
    assert job.store.read_model_manifest(job.registry.resolve_version(None)).validation == pytest.approx(
        train(control_job, Runner()).validation, abs=1e-3
    )

    kill_on_file(job, "evaluations/*/tags.parquet", "evaluate")
    assert evaluate(job).metrics["f_rank"] == pytest.approx(evaluate(control_job).metrics["f_rank"], abs=1e-3)

    first_version = job.registry.get_live_version()
    for version in (job.registry.resolve_version(None), train(job, Runner()).model_version):
        promote(job, version, force=True)
    tag(job)
    kill_on_file(job, "tables/predictions/*.parquet", "rollback")
    assert rollback(job).published.model_version == job.store.list_model_versions()[1] != first_version, (
        "it goes back once, not twice"
    )
    assert set(read_predictions(job.store.uri).model_version) == {job.store.list_model_versions()[1]}


def test_concurrent_tag_jobs_run_in_sequence(live_job, night):
    ingest(live_job, night)
    command = [BIN / "qtag", "tag", "--store", live_job.store.uri]
    processes = [
        subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True)
        for flags in [["--set=lease_wait_seconds=600"]] * 2
    ]
    outputs = sorted(process.communicate(timeout=900)[0] for process in processes)
    assert "Questions: 0 tagged" in outputs[0] and "Questions: 200 tagged" in outputs[1]
    assert len(read_predictions(live_job.store.uri)) == 5 * 1599


def test_full_disk_keeps_the_last_export(live_job, night, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        ingest(live_job, night)
        store = shutil.copytree(live_job.store.uri, disk / "store")
        before = read_predictions(store)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 200_000))
        failed = run_qtag("tag", "--store", store, f"--date={DAY}")
        assert failed.returncode == 1 and "The disk is full" in failed.stderr and "Traceback" not in failed.stderr
        pd.testing.assert_frame_equal(read_predictions(store), before)
        (disk / "filler").unlink()
        run_qtag_json("tag", "--store", store, f"--date={DAY}")
        tag(live_job, DAY)
        pd.testing.assert_frame_equal(read_predictions(store), read_predictions(live_job.store.uri), atol=1e-4)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
