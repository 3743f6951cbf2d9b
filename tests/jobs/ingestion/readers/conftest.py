import pytest

from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.sources import open_sources


@pytest.fixture(scope="session")
def read_file():
    """A function that writes `content` to `path`, unless it is None, and returns every row read from `path`."""

    def read_file(path, content=None, **options):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            row
            for reader in open_sources(str(path), "questions", ReadOptions(**options))
            for byte_range in reader.split_ranges()
            for row in reader.read_rows(byte_range)
        ]

    return read_file


@pytest.fixture
def expected_rows():
    return [
        {"question_id": "007", "title": "如何学习编程，才能找到工作？", "tag_ids": "null"},
        {"question_id": "7135802359405653535", "title": 'List<String>, "a < b"\nand; more', "tag_ids": "c++|NA"},
    ]
