import gzip

import openpyxl
import pytest
from ingest_support import parse_content, parse_files

from qtag.jobs.ingestion.staging import build_batches
from qtag.schemas.errors import QtagError


def test_batches_are_bounded_in_bytes():
    rows = ({"question_id": str(index), "description": "x" * 900_000} for index in range(30))
    batches = list(build_batches(rows, "q.jsonl"))
    assert sum(map(len, batches)) == 30 and max(batch.nbytes for batch in batches) < 6 * 2**20


@pytest.mark.parametrize("field", [{"description": "x" * 2_000_000}, {"tag_ids": ["x" * 2_000_000]}])
def test_long_field_is_rejected_before_it_reaches_spark(field):
    [batch] = build_batches([{"question_id": "1", **field}], "q.jsonl")
    [row] = batch.to_pylist()
    assert (row["question_id"], row["reject_reason"]) == ("1", "field over 1,000,000 characters")
    assert batch.nbytes < 10_000


@pytest.mark.parametrize("name", ["q.json.gz", "tags.ttl.gz", "tags.rdf.gz"])
def test_large_document_is_refused(tmp_path, name):
    with pytest.raises(QtagError, match="exceeds the 512 MB limit for one document"):
        parse_content(tmp_path / name, gzip.compress(b" " * 2**20) * 513)


def test_workbook_is_limited_by_its_expanded_size(tmp_path, monkeypatch):
    monkeypatch.setattr("qtag.jobs.ingestion.readers.input_file.MAX_DOCUMENT_BYTES", 2**20)
    workbook = openpyxl.Workbook()
    for index in range(50):
        workbook.active.append([f"{index}{'x' * 30_000}"])
    workbook.save(tmp_path / "q.xlsx")
    with pytest.raises(QtagError, match="exceeds the 1 MB limit"):
        parse_files(tmp_path / "q.xlsx")


@pytest.mark.parametrize(("header", "line"), [(b"", b"\n"), (b"id,title\n", b",\r\n")])
def test_blank_lines_are_limited(tmp_path, header, line):
    with pytest.raises(QtagError, match="over 1,100,000 blank lines in a row"):
        parse_content(tmp_path / "q.csv.gz", gzip.compress(header + line * 1_100_001))


def test_distant_spreadsheet_cell_is_refused_unless_it_is_empty(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "q.xlsx"
    workbook.active.append(["id", "title"])
    workbook.active.append([1, "wok"])
    workbook.active["Z1048576"].number_format = "0.00"
    workbook.save(path)
    assert parse_files(path).get_column("title") == ["wok"]
    workbook.active["Z1048576"] = "x"
    workbook.save(path)
    with pytest.raises(QtagError, match="extends to Z1048576, with only 5 values"):
        parse_files(path)


@pytest.mark.parametrize("column", ["parent_id", "merged_into"])
def test_long_cycle_has_a_short_message(tmp_path, column):
    lines = (f"{index},{(index + 1) % 10_000}\n" for index in range(10_000))
    with pytest.raises(QtagError, match=r"cycle: .* > \(9,993 more\) > ") as error:
        parse_content(tmp_path / "tags.csv", f"id,{column}\n{''.join(lines)}")
    assert len(str(error.value)) < 200


def test_long_merge_chain_resolves_to_its_end(tmp_path):
    lines = (f"{index},{index + 1}\n" for index in range(10_000))
    catalogue = parse_content(tmp_path / "tags.csv", f"id,merged_into\n{''.join(lines)}10000,\n").catalogue
    assert set(catalogue.successors) == {catalogue.index_by_id["10000"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [("tags.csv", "id,parent_id\n1,{}\n"), ("q.csv", "title,tags\na,b {}\n"), ("q.csv", "{},b\n")],
    ids=["unknown parent", "ambiguous label", "header"],
)
def test_long_value_is_truncated_in_a_message(tmp_path, name, content):
    with pytest.raises(QtagError) as error:
        parse_content(tmp_path / name, content.format("x" * 100_000))
    assert len(str(error.value)) < 700
