import json
import os
import subprocess
import sys

import pandas as pd
from support import get_error_message, read_export, run_qtag, run_qtag_json

from qtag.jobs.suggest import SuggestResult
from qtag.model import load


def test_suggest_reads_arguments_and_standard_input(finished_run):
    store, without_java = finished_run.job.store.uri, {**os.environ, "PATH": "", "JAVA_HOME": "/absent"}
    expected = load(store).suggest("相机 camera", "lens")
    assert (
        run_qtag_json("suggest", "相机 camera", "--description", "lens", "--store", store, env=without_java) == expected
    )
    lines = '{"id": 7, "title": "相机 camera", "description": "lens"}\n\n{"title": ""}'
    first, second = map(json.loads, run_qtag("suggest", "--store", store, input=lines).stdout.splitlines())
    assert [tag["tag_id"] for tag in first["tags"]] == [tag["tag_id"] for tag in expected]
    assert (first["id"], second["tags"]) == (7, [])
    assert "Line 1 " in get_error_message(run_qtag("suggest", "--store", store, input="camera\n"))


def test_suggest_imports_neither_torch_nor_spark_and_prints_no_warning(finished_run):
    code = "import sys; from qtag.jobs.cli import main; main(sys.argv[1:]); "
    code += "print({'torch', 'pyspark', 'sklearn', 'pandas'} & set(sys.modules))"
    arguments = ["suggest", "camera", "--explain", "--store", finished_run.job.store.uri]
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert "carried by: camera" in process.stdout and process.stdout.endswith("set()\n")
    assert process.stderr == ""


def test_control_characters_do_not_reach_the_terminal():
    assert "\x1b" not in SuggestResult([{"score": 1, "accepted": True, "tag_name": "\x1b[2J"}]).format_for_terminal()


def test_suggest_refuses_an_explicit_target_that_cannot_be_met(finished_run):
    arguments = ["--store", finished_run.job.store.uri, "--set", "scoring.target_precision=0.999"]
    assert "highest target" in get_error_message(run_qtag("suggest", "camera", *arguments))


def test_suggest_tags_a_file_without_java_as_the_nightly_job_does(finished_run, tmp_path):
    store, without_java = finished_run.job.store.uri, {**os.environ, "PATH": "", "JAVA_HOME": "/absent"}
    arguments = ["--questions", finished_run.questions, "--output", tmp_path / "tags.parquet", "--store", store]
    assert run_qtag_json("suggest", *arguments, env=without_java)["tagged"] == 1500
    actual, expected = (
        rows.sort_values(["question_id", "rank"], ignore_index=True).drop(columns="tagged_on")
        for rows in (pd.read_parquet(tmp_path / "tags.parquet"), read_export(store, "predictions"))
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)
