from pathlib import Path

import pytest
from job_support import find_files_containing, ingest_rows

from qtag.jobs.cli import main
from qtag.jobs.erase import erase
from qtag.jobs.ingest import undo_ingest
from qtag.jobs.spark.tables import StoreTable
from qtag.schemas.errors import QtagError

FIRST = {
    "questions": [{"id": name, "title": f"canary-{name}", "tags": ["wok"]} for name in "abc"],
    "feedback": [{"question_id": "a", "tag_id": "wok", "verdict": "accept"}],
}
SECOND = {
    "questions": [{"id": "a", "title": "edited"}, {"id": "b", "deleted": True}, {"id": "d", "title": "new"}],
    "tags": [{"id": "wok", "name": "woks"}, {"id": "pan", "name": "pan"}],
    "feedback": [{"question_id": "a", "tag_id": "wok", "verdict": "reject", "updated_at": "2024-01-01"}],
}


def read_state(job):
    tables = (job.tables.questions, job.tables.tags, job.tables.feedback)
    rows = [sorted(map(str, table.read_snapshot().rows.collect())) for table in tables]
    return rows, Path(job.store.tags_given_file).exists()


def interrupt(monkeypatch, method_name, table_name, function):
    """Run `function`, and interrupt it when it calls this method of this table."""
    method = getattr(StoreTable, method_name)

    def call_or_interrupt(table, *arguments, **keywords):
        if table.name == table_name:
            raise KeyboardInterrupt
        return method(table, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreTable, method_name, call_or_interrupt)
        function()


def test_undo_after_an_interrupted_ingest_and_an_interrupted_undo(job, monkeypatch):
    ingest_rows(job, **FIRST)
    expected = read_state(job)
    interrupt(monkeypatch, "append_rows", "feedback", lambda: ingest_rows(job, **SECOND))
    ingest_rows(job, **SECOND)
    record = Path(job.store.undo_file).read_bytes()
    ingest_rows(job, **SECOND)
    preview = undo_ingest(job, dry_run=True)
    assert Path(job.store.undo_file).read_bytes() == record and read_state(job) != expected
    assert "2 restored questions, 1 removed questions, 1 removed verdicts, 1 removed tags" in preview.format_text()
    interrupt(monkeypatch, "overwrite_rows", "tags", lambda: undo_ingest(job))
    undo_ingest(job)
    assert read_state(job) == expected
    with pytest.raises(QtagError, match="no ingest to undo"):
        undo_ingest(job)


def test_undo_restores_only_the_last_ingest_and_no_erased_text(job):
    ingest_rows(job, FIRST["questions"])
    ingest_rows(job, [{"id": "c", "title": "kept"}])
    ingest_rows(job, SECOND["questions"])
    erase(job, ["b", "d"])
    assert undo_ingest(job).questions == 2
    rows = job.tables.questions.read_snapshot().rows.collect()
    assert {row.question_id: row.title or row.erased for row in rows} == {
        "a": "canary-a",
        "b": True,
        "c": "kept",
        "d": True,
    }
    assert not find_files_containing(job.store.uri, "canary-b")


def test_damaged_record_is_reported_and_does_not_block_an_ingest(job, capsys):
    ingest_rows(job, FIRST["questions"])
    result = undo_ingest(job)
    assert (result.removed_questions, result.questions, result.tags) == (3, 0, 0)
    ingest_rows(job, FIRST["questions"])
    ingest_rows(job, SECOND["questions"], SECOND["tags"])
    store = Path(job.store.uri)
    for pattern in ("tables/undo/*.parquet", "undo.json", "catalogues/*"):
        contents = {path: path.read_bytes() for path in store.glob(pattern)}
        for path, content in contents.items():
            path.write_bytes(content[:10])
        with pytest.raises(QtagError, match="truncated"):
            undo_ingest(job)
        for path, content in contents.items():
            path.write_bytes(content)
    (store / "undo.json").write_text("{")
    ingest_rows(job, [{"id": "e", "title": "t"}])
    assert undo_ingest(job).removed_questions == 1
    assert main(["ingest", "--undo", "--tags", "t.csv", "--store", str(store)]) == 2
    assert "--undo cannot be combined with --tags" in capsys.readouterr().err
