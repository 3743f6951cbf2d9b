"""Series of ingests: labels, feedback, pushed tags, dates and the snapshot guard."""

from datetime import UTC, date, datetime

import pytest
from job_support import ingest_rows, override_settings

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.schemas.errors import QtagError

TAGS = [{"id": "1", "name": "wok"}, {"id": "2", "name": "pan"}, {"id": "3", "name": "pot"}]


def read_column(job, name):
    return {row["question_id"]: row[name] for row in job.tables.questions.read_snapshot().rows.toArrow().to_pylist()}


def test_labels_survive_late_tags_and_renames(job):
    rows = [{"id": index, "title": "t", "tags": ["wok" if index < 8 else "2024"]} for index in range(10)]
    assert ingest_rows(job, rows, TAGS).commonest_unknown_labels == {"2024": 2}
    changed_tags = [{"id": "1", "name": "woks"}, {"id": "9", "name": "2024"}]
    preview = ingest_rows(job, tags=changed_tags, dry_run=True)
    assert "Tags added (1): 2024.\nTags renamed (1): wok -> woks." in preview.format_text()
    assert ingest_rows(job, tags=changed_tags).tag_changes == preview.tag_changes
    result = ingest_rows(job, rows[:8], [{"name": "wok"}])
    assert (result.unchanged, result.tags_changed, result.unknown_labels) == (8, 0, 0)
    labels = job.tables.read_questions().rows.orderBy("question_id").toArrow()["tag_ids"].combine_chunks()
    assert job.tables.read_catalogue().resolve_label_ids(labels).to_pylist() == [["1"]] * 8 + [["9"]] * 2


def test_feedback_is_appended_once(job, tmp_path):
    path = tmp_path / "f.csv"
    lines = [
        "Post,tag,verdict,updated",
        "a,wok,Accepted,2024-01-02",
        "a,pan, REJECT,",
        "b,3,accept,",
        "b,lid,rejected,",
    ]
    path.write_text("\n".join([*lines, "b,wok,maybe,"]))
    options = ReadOptions(columns={"feedback.question_id": "Post"})
    inputs = Inputs(feedback=[str(path)], options=options, date=date(2024, 3, 1))
    ingest_rows(job, tags=TAGS)
    result = ingest(job, inputs)
    assert result.verdicts == {"read": 5, "accept": 2, "reject": 2, "duplicate": 0, "invalid": 1}
    assert (result.rejected_by_reason, result.tags) == ({"unknown verdict": 1}, 3)
    assert "maybe" in job.tables.rejects.read_snapshot().rows.first().row
    ingest_rows(job, tags=[{"id": "4", "name": "lid"}])
    assert ingest(job, inputs).verdicts["duplicate"] == 4
    ingest_rows(job, feedback=[{"question_id": "a", "tag_id": "1", "verdict": "reject"}])
    *dated, undated = job.tables.feedback.read_snapshot().rows.orderBy("ingest_id").toArrow().to_pylist()
    assert {(row["question_id"], row["tag_id"], row["verdict"], row["updated_at"].month) for row in dated} == {
        ("a", "1", "accept", 1),
        ("a", "2", "reject", 3),
        ("b", "3", "accept", 3),
        ("b", "label:lid", "reject", 3),
    }
    assert undated["verdict"] == "reject" and (datetime.now(UTC) - undated["updated_at"]).total_seconds() < 600


def test_pushed_tags_are_marked_and_erased_questions_stay_erased(job):
    ingest_rows(job, [{"id": name, "title": "t", "tags": ["wok"]} for name in "abc"], TAGS)
    pushed = [("a", "2"), ("a", "1"), ("b", "2")]
    job.tables.pushed_tags.append_rows(job.spark.createDataFrame(pushed, "question_id string, tag_id string"))
    job.tables.questions.upsert_rows(job.spark.sql("select 'e' question_id, true deleted, true erased"))
    rows = [{"id": name, "title": "t", "tags": ["wok", "pan"], "updated_at": "2024-01-01"} for name in "abce"]
    assert ingest_rows(job, rows, snapshot=True).superseded == 1
    assert read_column(job, "model_tag_ids") == {"a": ["2"], "b": ["2"], "c": None, "e": None}
    assert ingest_rows(job, rows).unchanged == 3
    ingest_rows(job, [{"id": "a", "title": "edited"}, {"id": "b", "deleted": True}])
    assert read_column(job, "model_tag_ids") == {"a": ["2"], "b": None, "c": None, "e": None}
    later_rows = [row | {"tags": ["pot"], "updated_at": "2099-01-01"} for row in rows]
    ingest_rows(job, later_rows, [{"id": "2", "merged_into": "3"}])
    assert read_column(job, "model_tag_ids") == {"a": ["3"], "b": ["3"], "c": None, "e": None}
    assert read_column(job, "title")["e"] is None
    override_settings(job, ingest__mark_pushed_tags=False)
    ingest_rows(job, [{"id": "a", "tags": ["wok", "pan"]}])
    assert read_column(job, "model_tag_ids")["a"] is None


def test_date_orders_undated_files(job):
    def ingest_night(day, *rows, **flags):
        result = ingest_rows(job, rows, date=date(2024, 1, day), **flags)
        return {
            name: count
            for name in ("updated", "unchanged", "deleted", "superseded")
            if (count := getattr(result, name))
        }

    first = [{"id": name, "title": "first"} for name in "abc"]
    ingest_night(1, *first, {"id": "d", "title": "first", "updated_at": "2024-01-03 15:00"})
    third = [first[0], {"id": "b", "title": "third"}, {"id": "c", "deleted": True}, {"id": "d", "deleted": True}]
    assert ingest_night(3, *third) == {"unchanged": 1, "updated": 1, "deleted": 2}
    assert ingest_night(3, *third) == {"unchanged": 4}
    second = [{"id": name, "title": "second"} for name in "ac"]
    assert ingest_night(2, *second, snapshot=True) == {"superseded": 2}
    assert ingest_night(4, first[2]) == {"updated": 1}
    assert read_column(job, "title") == {"a": "first", "b": "third", "c": "first", "d": None}
    assert read_column(job, "updated_at")["a"] == datetime(2024, 1, 3, tzinfo=UTC)


def test_snapshot_refuses_an_implausible_share_of_deletions(job):
    rows = [{"id": index, "title": "t"} for index in range(100)]
    tags = [{"id": index, "name": f"tag{index}"} for index in range(20)]
    ingest_rows(job, rows, tags)
    with pytest.raises(QtagError, match=r"delete 11 of 100 questions.*--allow-deletions"):
        ingest_rows(job, rows[:89], snapshot=True)
    with pytest.raises(QtagError, match="retire 6 of 20 active tags"):
        ingest_rows(job, tags=tags[:14], snapshot=True)
    result = ingest_rows(job, rows[:90], tags[:15], snapshot=True)
    assert (result.questions, result.tag_changes["retired"]["count"]) == (90, 5)
    result = ingest_rows(job, rows[:1], tags[:1], snapshot=True, allow_deletions=True)
    assert (result.questions, result.active_tags) == (1, 1)


def test_quiet_night(job, tmp_path):
    contents = {"a.jsonl": "", "b.csv": "Id,Title\n", "c.json": "[]", "d.json": '{"items": [], "has_more": false}'}
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    paths, empty = [str(tmp_path / name) for name in contents], [str(tmp_path / "a.jsonl")]
    result = ingest(job, Inputs(paths, empty, empty, feedback=empty))
    assert (result.read, result.questions, result.verdicts["read"]) == (0, 0, 0)
    for inputs in (Inputs(empty, snapshot=True), Inputs(tags=empty, snapshot=True)):
        with pytest.raises(QtagError, match="has 0 rows"):
            ingest(job, inputs)
