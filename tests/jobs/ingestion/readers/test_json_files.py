import json

import pytest

from qtag.schemas.errors import QtagError

LONG_ID = "7135802359405653535"
VARIANTS = {
    "byte_order_mark.jsonl": lambda rows: "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)),
    "lines.json": lambda rows: "\n".join(map(json.dumps, rows)),
    "array.jsonl": lambda rows: json.dumps(rows, indent=1),
    "padded_array.json": lambda rows: f"\n {json.dumps(rows)}\r\n",
    "code_fence.jsonl": lambda rows: "```\n# pasted\n" + ",\n".join(map(json.dumps, rows)) + "\n```",
    "numeric_id.json": lambda rows: json.dumps({"count": 2, "data": rows}).replace(f'"{LONG_ID}"', LONG_ID),
    "two_arrays.json": lambda rows: json.dumps({"tags": [{"id": "x"}], "questions": rows}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_layouts_give_the_same_rows(read_file, expected_rows, tmp_path, name):
    assert read_file(tmp_path / name, VARIANTS[name](expected_rows)) == expected_rows


@pytest.mark.parametrize(
    ("name", "content"),
    [("q.jsonl", ""), ("q.jsonl", "\n"), ("q.json", "[]"), ("q.json", '{"items": [], "has_more": false}')],
)
def test_empty_export_has_no_rows(read_file, tmp_path, name, content):
    assert read_file(tmp_path / name, content) == []


@pytest.mark.parametrize(("name", "content"), [("q.jsonl", "<html>"), ("q.json", '{"error_id": 502, "errors": []}')])
def test_error_response_is_not_an_empty_export(read_file, tmp_path, name, content):
    with pytest.raises(QtagError, match="has no title column"):
        read_file(tmp_path / name, content)


def test_truncated_document_is_an_error(read_file, tmp_path):
    with pytest.raises(QtagError, match="not valid JSON"):
        read_file(tmp_path / "q.json", '{"items": [')
