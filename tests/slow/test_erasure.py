"""Canary text must leave every file of the store: at once with `erase`, and after the retention period otherwise."""

import json
import os
import re
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from job_support import find_files_containing, ingest_rows, train_version
from support import BIN, ROOT, read_export

from qtag.jobs.compare import compare
from qtag.jobs.erase import erase
from qtag.jobs.evaluate import evaluate
from qtag.jobs.ingest import undo_ingest
from qtag.jobs.prepare import prepare
from qtag.jobs.promote import promote
from qtag.jobs.report import write_report
from qtag.jobs.tag import tag
from qtag.jobs.upkeep import run_upkeep

# They sort first and last, so Parquet's and Delta's statistics would copy them.
CANARIES = {"train": "0canarytrain", "validation": "zzcanaryvalidation", "test": "龥canarytest"}


def spread_canaries(job):
    """Put a canary question of each split through every command, and return the model that saw them."""
    rows = [
        {"id": f"c-{split}", "title": f"{text} camera", "body": "lens", "tags": ["t1"], "split": split}
        for split, text in CANARIES.items()
    ]
    ingest_rows(job, [*rows, {"id": "c-train", "title": CANARIES["train"], "created_at": "someday"}])
    prepare(job)
    version = train_version(job, "linear")
    evaluate(job)
    promote(job, force=True)
    compare(job, ["matching"])
    tag(job)
    write_report(job)
    ingest_rows(job, [{"id": "c-train", "title": "an edit"}, {"id": "1", "title": "a bad file"}])
    directories = {path.parts[0] for path in find_files_containing(job.store.uri, "canary")}
    assert directories == {"tables", "datasets", "exports", "report.html"}
    return version


def test_erase_recipe_removes_text_from_every_file(live_job, tmp_path):
    job, store = live_job, live_job.store
    version = spread_canaries(job)
    (tmp_path / "user-questions.csv").write_text("id\n" + "".join(f"c-{split}\n" for split in CANARIES))
    recipe = re.search(r"## Erase a user\n.*?```sh\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1]
    (tmp_path / "qtag-store").symlink_to(store.uri)
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(
        ["bash", "-e", "-c", recipe], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr[-3000:]
    assert f"Model {version} was fitted on 2 of them" in process.stdout and "vocabulary" in process.stdout
    assert find_files_containing(store.uri, "canary") == []
    assert len(read_export(store.uri, "questions")) == 1500 and Path(store.report_file).exists()

    undo_ingest(job)
    assert ingest_rows(job, [{"id": "c-test", "title": CANARIES["test"], "updated_at": "2099-01-01"}]).superseded == 1
    tag(job)
    assert find_files_containing(store.uri, "canary") == []
    assert "a bad file" not in set(read_export(store.uri, "questions").title)
    assert prepare(job).statistics["labelled_questions"] == 1500


def test_erase_removes_text_from_a_format_1_store(create_job, tmp_path):
    shutil.unpack_archive(ROOT / "tests/jobs/released/format-1.tar.xz", tmp_path)
    job = create_job(tmp_path / "store")
    first_commit = (tmp_path / "store/tables/questions/_delta_log/00000000000000000000.json").read_text().splitlines()
    statistics = next(json.loads(action["add"]["stats"]) for action in map(json.loads, first_commit) if "add" in action)
    questions = job.tables.read_questions().rows.toArrow().to_pylist()
    in_log = next(row for row in questions if row["title"].startswith(statistics["minValues"]["title"]))
    in_evaluation = next(row for row in questions if row["split"] == "test" and row["title"].isascii())
    texts = [row["title"][:30] for row in (in_log, in_evaluation)]
    assert "_delta_log" in str(find_files_containing(job.store.uri, texts[0]))
    assert "cases.json" in str(find_files_containing(job.store.uri, texts[1]))
    assert erase(job, [in_log["question_id"], in_evaluation["question_id"]]).erased == 2
    assert [find_files_containing(job.store.uri, text) for text in texts] == [[], []]
    assert tag(job).questions == 398


def test_deleted_text_leaves_new_output_at_once_and_every_file_after_the_retention_period(live_job):
    job, store = live_job, live_job.store
    spread_canaries(job)
    ingest_rows(job, [{"id": f"c-{split}", "deleted": True} for split in CANARIES])
    assert "canary" not in Path(write_report(job).report).read_text()
    assert find_files_containing(tag(job).export, "canary") == []
    run_upkeep(job)
    assert "tables" in {path.parts[0] for path in find_files_containing(store.uri, "canary")}, "undo still needs it"
    # Delta reads the real clock, so the period is shortened past the setting's minimum.
    job.settings = job.settings.model_copy(update={"retention": job.settings.retention.model_copy(update={"hours": 0})})
    time.sleep(1)
    run_upkeep(job, datetime.now(UTC) + timedelta(seconds=1))
    assert find_files_containing(store.uri, "canary") == []
    assert tag(job).unchanged == 1500
