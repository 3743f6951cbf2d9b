"""The cases of tests/data/misread that need a whole pipeline."""

from datetime import date
from pathlib import Path

import duckdb
import pytest
from job_support import find_files_containing, ingest_rows, override_settings, train_version
from support import ROOT, read_export

from qtag.jobs.erase import erase
from qtag.jobs.evaluate import evaluate, evaluate_files, evaluate_night
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.promote import promote
from qtag.jobs.report import write_report
from qtag.jobs.run import run_pipeline
from qtag.jobs.storage.store import Store
from qtag.jobs.tag import tag
from qtag.jobs.upkeep import run_upkeep
from qtag.schemas.errors import QtagError

MISREAD = ROOT / "tests/data/misread"


def run_case(job, questions, *tags, model="linear"):
    override_settings(job, train__model=model, vectors__tokens=0, train__epochs=1)
    return run_pipeline(job, Inputs([str(MISREAD / questions)], [str(MISREAD / name) for name in tags]))


def test_copies_are_left_out_of_validation_the_gate_and_evaluation(job):
    path = "duplicates-leak-across-splits/questions.csv"
    result = run_case(job, path)
    assert result.evaluate.metrics["p_at_1"] < 0.35, "the labels are random"
    questions = read_export(job.store.uri, "questions")
    is_test = questions.split == "test"
    is_copy = questions.title.isin(questions.title[~is_test])
    assert (result.evaluate.questions, result.evaluate.copies) == (
        (is_test & ~is_copy).sum(),
        (is_test & is_copy).sum(),
    )
    assert "copies of a training" in result.format_text()
    statistics = result.prepare.statistics
    assert statistics["copies"] > 0 and sum(statistics["splits"].values()) + statistics["copies"] == 290
    train_version(job, "naive-bayes")
    verdict = promote(job)
    assert verdict.copies > 0 and verdict.comparison.questions <= result.evaluate.questions
    assert evaluate_files(job, Inputs([str(MISREAD / path)])).questions == result.evaluate.questions

    # A repost of a deleted training question, with other spacing, case and punctuation.
    original = questions.drop_duplicates("title", keep=False).query("split == 'train'").iloc[0]

    repost = {"id": "repost", "title": f"{original.title.upper().replace(' ', '  ')}?", "split": "test"}
    repost["tags"] = [read_export(job.store.uri, "tags").tag_id[0]]
    ingest_rows(job, [{"id": original.question_id, "deleted": True}, repost])
    tag(job, night := date(2030, 1, 1))
    assert (evaluate_night(job, night).copies, evaluate(job, "live").copies) == (1, result.evaluate.copies + 1)


def test_glob_and_url_characters_work_in_a_store_path(create_job, tmp_path):
    job = create_job(tmp_path / "garden [2025] {a,b}" / "which site? #1 100%20*")
    job.settings = job.settings.with_overrides({"catalog_database": "special"})
    result = run_case(job, "special-characters-in-store-path/questions.csv", model="profit")
    assert result.tag.tagged == 60 and (Path(result.train.folder) / "seen").is_dir()
    assert erase(job, [read_export(job.store.uri, "questions").question_id[0]]).scrubbed_exports == 1
    assert tag(job).questions == 59
    run_upkeep(job)
    database = duckdb.connect().execute(Path(job.store.views_file).read_text())
    assert database.sql("SELECT count(*) FROM questions").fetchall() == [(59,)]
    assert job.spark.table("special.questions").count() == 59
    assert [path.name for path in tmp_path.iterdir()] == ["garden [2025] {a,b}"]
    with pytest.raises(QtagError, match="only a local path"):
        Store("memory://sites/*")


def test_label_of_a_merged_tag_is_not_reported_missing(job):
    directory = "merged-label-reported-missing"
    run_case(job, *(f"{directory}/{name}.csv" for name in ("questions", "tags", "synonyms")))
    labels = read_export(job.store.uri, "question_tags")
    assert len(labels) >= 25
    assert read_export(job.store.uri, "review_questions").query("finding == 'missing'").merge(labels).empty


def test_deleted_words_leave_the_report_and_the_export_at_once(job):
    run_case(job, "single-files/del.csv")
    words = ("zorblaxq", "quuxfrob", "plughword")
    assert all(find_files_containing(job.store.uri, word) for word in words)
    ingest(job, Inputs([str(MISREAD / "single-files/del2.csv")]))
    export, report = tag(job).export, Path(write_report(job).report).read_text()
    assert not [word for word in words if word in report or find_files_containing(export, word)]
