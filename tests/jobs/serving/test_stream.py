import io

import pytest

from qtag.jobs.serving.stream import MAX_LINE_BYTES, tag_stream
from qtag.model import load
from qtag.schemas.errors import QtagError


@pytest.fixture(scope="module")
def predictor(blend_directory):
    return load(blend_directory)


def test_stream_reads_the_column_names_of_ingest(predictor):
    lines = (
        '\ufeff{"qid": 1, "Title": "camera", "body": "garden"}\r\n{"key": 2, "headline": "camera", "text": "garden"}'
    )
    first_line, second_line = (io.BytesIO(line.encode()) for line in lines.splitlines(keepends=True))
    expected = predictor.suggest("camera", "garden")
    assert expected != predictor.suggest("camera")
    assert list(tag_stream(predictor, first_line, False, {})) == [{"qid": 1, "tags": expected}]
    columns = {"question_id": "key", "title": "headline"}
    assert list(tag_stream(predictor, second_line, False, columns)) == [{"key": 2, "tags": expected}]


def test_stream_joins_a_line_that_spans_several_reads(predictor):
    line = f'{{"id": 1, "title": "相机", "unread": "{"长" * 300_000}"}}\n'.encode()
    assert [row["tags"] for row in tag_stream(predictor, io.BytesIO(line * 2), False, {})] == [
        predictor.suggest("相机")
    ] * 2


@pytest.mark.parametrize("line", [b"camera", b'["camera"]', b'{"headline": "camera"}', b'{"title": {"a": 1}}', b"\xff"])
def test_stream_names_an_invalid_line(predictor, line):
    with pytest.raises(QtagError, match="Line 2 "):
        list(tag_stream(predictor, io.BytesIO(b'{"title": "camera"}\n' + line), False, {}))


def test_stream_refuses_a_long_line_without_reading_its_end(predictor):
    stream = io.BytesIO(b"x" * 2 * MAX_LINE_BYTES)
    with pytest.raises(QtagError, match="over 16 MB"):
        list(tag_stream(predictor, stream, False, {}))
    assert stream.tell() < 1.1 * MAX_LINE_BYTES
