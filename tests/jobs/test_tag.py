from datetime import date
from pathlib import Path

from job_support import apply_changes, ingest_rows, override_settings, read_accepted_pairs
from support import read_export

from qtag.jobs.tag import tag
from qtag.model import load
from qtag.model.runtime import files

NIGHT = date(2030, 1, 2)


def test_only_stale_questions_are_scored(live_job):
    job, store = live_job, live_job.store
    before, first_export = read_export(store.uri, "predictions"), store.read_latest(store.exports)
    assert tag(job).unchanged == 1500 and store.read_latest(store.exports) == first_export
    questions = [
        {"id": "3", "title": "sourdough starter"},
        {"id": "4", "deleted": True},
        {"id": "new", "title": "?!"},
        {"id": "5", "tags": ["t7"]},
    ]
    tags = [
        {"id": "t29", "retired": True},
        {"id": "t28", "merged_into": "t27"},
        {"id": "t1", "name": "renamed"},
        {"id": "fresh", "name": "sourdough"},
    ]
    ingest_rows(job, questions, tags)
    override_settings(job, catalog_database="tagging")
    result, after = tag(job, NIGHT), read_export(store.uri, "predictions")
    stale = {"3", *before[before.tag_id.isin(["t28", "t29"])].question_id} - {"4"}
    assert set(after[after.tagged_on == NIGHT].question_id) == stale
    assert (result.tagged, result.unchanged, result.skipped, result.removed) == (len(stale), 1499 - len(stale), 1, 1)
    assert len(after) == 5 * 1499 == job.spark.table("tagging.predictions").count()
    assert not {"t28", "t29"} & set(after.tag_id) and set(after[after.tag_id == "t1"].tag_name) == {"renamed"}
    assert "fresh" in set(after[after.question_id == "3"].tag_id)
    status = read_export(store.uri, "questions").set_index("question_id").status
    assert (status["new"], status["3"], "4" in status) == ("no usable text", "tagged", False)
    assert "t28" not in set(read_export(store.uri, "question_tags").tag_id)
    assert job.tables.arrivals.read_snapshot().rows.collect() == [(NIGHT, "new")]
    splits = read_export(store.uri, "questions").set_index("question_id").split
    assert splits[["0", "2", "3"]].tolist() == ["test", "validation", "train"] and splits.isna().sum() == 1
    assert Path(store.exports, first_export, "predictions").is_dir()


def test_scoring_settings_rescore_every_question_and_are_remembered(live_job, create_job):
    store, accepted_before = live_job.store, read_accepted_pairs(live_job.store.uri)
    previous_id = store.read_latest(store.exports)
    override_settings(live_job, scoring__top_k=2, scoring__blocked_tags=["camera"])
    result = tag(live_job)
    predictions = read_export(store.uri, "predictions")
    assert result.tagged == 1500 and len(predictions) == 2 * 1500 and "t1" not in set(predictions.tag_id)
    assert files.read_json(f"{result.export}/export.json")["previous"] == previous_id and result.release_changed
    assert apply_changes(accepted_before, read_export(store.uri, "changes")) == read_accepted_pairs(store.uri)

    plain_job = create_job(store.uri)
    assert tag(plain_job).export == result.export
    assert plain_job.registry.get_live_release().scoring.blocked_tags == ["t1"]
    assert len(load(store.uri).suggest("camera")) == 2
