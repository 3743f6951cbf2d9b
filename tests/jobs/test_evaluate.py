from datetime import date
from pathlib import Path

import pytest
from job_support import ingest_rows, override_settings
from support import write_jsonl

from qtag.jobs.evaluate import evaluate, evaluate_files, evaluate_night
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.tag import tag
from qtag.model.analysis.comparison import measure_model
from qtag.model.runtime import files
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import METRIC_NAMES


def test_spark_metrics_equal_in_process_metrics(finished_run, site):
    result, test = finished_run.result.evaluate, site.get_split("test")
    expected = measure_model(TrainedModel.open(finished_run.result.train.folder), test)
    assert result.metrics == pytest.approx({name: expected[name] for name in METRIC_NAMES}, abs=1e-5)
    assert result.metrics["f_rank"] > 0.45
    for dimension in ("frequency", "depth", "kind"):
        assert sum(row["labels"] for row in result.slices if row["by"] == dimension) == len(test.labels.values)


def test_training_questions_moved_to_the_test_split_are_excluded(live_job):
    ingest_rows(live_job, [{"id": str(index), "split": "test"} for index in range(200)])
    assert evaluate(live_job).questions == 300


def test_unmet_target_fails_tag_without_a_change_but_not_evaluate(live_job):
    def read_state():
        return live_job.registry.get_live_release(), live_job.tables.predictions.read_version()

    initial_state = read_state()
    override_settings(live_job, scoring__target_precision=0.999, scoring__top_k=3)
    with pytest.raises(QtagError, match="highest target"):
        tag(live_job)
    assert read_state() == initial_state
    night = evaluate_night(live_job, date(2030, 1, 1))
    assert (night.alarms, night.new_questions, night.metrics["f_rank"]) == ([], 0, None)
    assert files.read_json(live_job.store.get_alarms_file(night.date))["alarms"] == []


def test_evaluate_files_counts_copies_and_unknown_labels_and_stores_nothing(finished_run, site, tmp_path):
    job, rows = finished_run.job, site.questions.to_pylist()
    test = [row for row in rows if row["split"] == "test"]
    copies = [
        row | {"question_id": f"copy{index}", "title": f" {row['title'].upper()}!!"}
        for index, row in enumerate([row for row in rows if row["split"] != "test"][:50])
    ]
    unknown = {"question_id": "unknown", "title": "a new camera question", "tag_ids": ["no such tag"]}
    keys = ("question_id", "title", "description", "tag_ids")
    path = write_jsonl(tmp_path / "q.jsonl", [{key: row.get(key) for key in keys} for row in (*test, *copies, unknown)])
    stored_files = set(Path(job.store.uri).rglob("*"))
    result = evaluate_files(job, Inputs([path]))
    assert (result.questions, result.copies, result.unknown_labels) == (301, 50, 1)
    assert result.metrics["p_at_1"] == pytest.approx(finished_run.result.evaluate.metrics["p_at_1"] * 300 / 301)
    assert set(Path(job.store.uri).rglob("*")) == stored_files
