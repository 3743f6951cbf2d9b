from argparse import ArgumentParser
from datetime import datetime
from pathlib import Path

import pytest
from job_support import ingest_rows

from qtag.jobs.ingest import add_ingest_arguments, build_inputs, ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.schemas.errors import QtagError


def read_stored_questions(job):
    """Return the rows by id, including tombstones."""
    return {row["question_id"]: row for row in job.tables.questions.read_snapshot().rows.toArrow().to_pylist()}


def ingest_questions(job, *rows, **flags):
    """Ingest `rows`, and check that the result accounts for each one."""
    result = ingest_rows(job, rows, **flags)
    assert result.read == result.stored + result.rejected + result.superseded + result.not_sampled == len(rows)
    return result


def test_updates_deletions_and_snapshots(job):
    rows = [{"id": name, "title": name, "body": "text", "tags": ["x"], "updated_at": "2024-02-01"} for name in "abcde"]
    assert ingest_questions(job, *rows, rows[0] | {"title": "older", "updated_at": "2024-01-01"}).superseded == 1
    result = ingest_questions(
        job,
        {"id": "a", "title": "stale", "updated_at": "2024-01-15"},
        {"id": "b", "title": "edited"},
        {"id": "c", "deleted": True},
        {"id": "d", "body": None, "tags": ["y"], "updated_at": "2024-03-01"},
        rows[4],
    )
    assert (result.superseded, result.updated, result.deleted, result.unchanged) == (1, 2, 1, 1)
    assert (result.questions, result.tags) == (4, 2)
    stored = read_stored_questions(job)
    assert [(stored[name]["title"], stored[name]["description"], stored[name]["tag_ids"]) for name in "abcd"] == [
        ("a", "text", ["x"]),
        ("edited", "text", ["x"]),
        (None, None, None),
        ("d", None, ["y"]),
    ]
    version = job.tables.questions.read_version()
    backfill = ingest_questions(job, rows[2], {"id": "e", "title": "e"})
    assert backfill.questions == 4, "a backfill does not undo a deletion"
    assert ingest_questions(job, rows[2], snapshot=True, dry_run=True).deleted == 4
    assert job.tables.questions.read_version() == version
    ingest_questions(job, rows[2], snapshot=True)
    assert [name for name, row in read_stored_questions(job).items() if not row["deleted"]] == ["c"]


def test_csv_with_invalid_rows(job, tmp_path):
    invalid_lines = {
        "no id": ";no id;c;;",
        "no text": "8;;c;;",
        "unparsable created_at": "9;x;c;someday;",
        "id rounded by a spreadsheet": "7,1358E+18;x;c;;",
        "more cells than columns": "10;x;c;;;extra",
    }
    lines = [
        "Id;Title;Tags;Created;Split",
        ' 007 ; List<String> ;"null,NA, c++,visual studio";31.01.2024 10:00;Val',
        *(f"{question_id};ok;c;;" for question_id in range(100, 200)),
        *invalid_lines.values(),
    ]
    path = tmp_path / "q.csv"
    path.write_text("\r\n".join(lines) + "\r\n", "utf-16")
    result = ingest(job, Inputs([str(path)]))
    row = read_stored_questions(job)["007"]
    assert (row["title"], row["split"]) == ("List<String>", "validation")
    assert row["tag_ids"] == ["null", "NA", "c++", "visual studio"]
    assert row["created_at"].replace(tzinfo=None) == datetime(2024, 1, 31, 10)
    assert (result.questions, result.rejected) == (101, 5)
    rejects = job.tables.rejects.read_snapshot().rows.collect()
    assert {(row.reason, row.source) for row in rejects} == {(reason, str(path)) for reason in invalid_lines}
    summary = result.format_text().splitlines()
    assert summary[0] == f"{path} (csv, utf-16, labels: comma, by name)"
    assert summary[2] == "Questions: 106 read, 101 new, 0 updated, 0 unchanged, 0 deleted, 0 superseded."
    assert summary[-1] == "5 tags changed. The store holds 101 questions, 5 tags."


def test_invalid_input_leaves_the_store_unchanged(job):
    rows = [{"id": index, "title": "t", "tags": ["wok"], "created_at": 1700000000} for index in range(6)]
    ingest_questions(job, *rows, tags=[{"id": "1", "name": "wok"}])
    paths_before = sorted(Path(job.store.uri).rglob("*"))
    cyclic_tags = [{"id": "1", "parent_ids": ["2"]}, {"id": "2", "parent_ids": ["1"]}]
    oversized_rows = [rows[0] | {"title": "x" * 1_000_001}, rows[1] | {"tags": list(map(str, range(1001)))}]
    for questions, flags, message in [
        (rows, {"tags": cyclic_tags}, "cycle: 1 > 2 > 1"),
        ([row | {"tags": ["pan"]} for row in rows], {}, r"'pan'.*--unknown-labels add\|drop"),
        ([row | {"created_at": "2012-01-01"} for row in rows], {}, "another site's"),
        (oversized_rows, {}, "2 of 2 rows are invalid"),
        ([*rows, {"id": 9, "title": ""}], {"snapshot": True}, "has 7 rows, 1 rejected"),
    ]:
        with pytest.raises(QtagError, match=message):
            ingest_questions(job, *questions, **flags)
    assert sorted(Path(job.store.uri).rglob("*")) == paths_before
    ingest_questions(job, rows[0] | {"tags": ["pan", "wok"]}, unknown_labels="drop")
    assert read_stored_questions(job)["0"]["tag_ids"] == ["1"]


def test_generated_ids_are_stable_and_rows_can_be_sampled(job):
    rows = [{"title": f"question {index}"} for index in range(10)]
    assert ingest_questions(job, *rows, sample=4).questions == 4
    assert ingest_questions(job, *reversed(rows)).unchanged == 4


def test_build_inputs_from_flags():
    parser = ArgumentParser()
    add_ingest_arguments(parser)
    arguments = "--questions a --questions b --tags t --column title=Subject --sheet rows --sample 3 --dry-run"
    options = ReadOptions(columns={"title": "Subject"}, sheet="rows")
    expected = Inputs(["a", "b"], ["t"], [], options, sample=3, dry_run=True, feedback=[])
    assert build_inputs(**vars(parser.parse_args(arguments.split()))) == expected
