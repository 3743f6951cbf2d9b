import subprocess
import sys

import pytest

from qtag.schemas.errors import QtagError


def test_directories_globs_and_column_overrides(read_file, tmp_path):
    (tmp_path / "a.csv").write_text("Id,Headline\n1,x\n")
    (tmp_path / "b.jsonl").write_text('{"id": 2, "headline": "y"}')
    (tmp_path / "README.txt").write_text("About")
    assert [row["title"] for row in read_file(tmp_path, columns={"title": "Headline"})] == ["x", "y"]
    assert len(read_file(tmp_path / "*.csv", columns={"title": "Headline"})) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("q.csv", "", "is empty"), ("site.7z", "", "7z x .*site.7z"), ("missing.csv", None, "does not exist")],
)
def test_unusable_location_is_an_error(read_file, tmp_path, name, content, message):
    with pytest.raises(QtagError, match=message):
        read_file(tmp_path / name, content)


def test_reading_a_file_does_not_import_pyspark(tmp_path):
    (tmp_path / "q.csv").write_text("Id,Title\n1,wok\n")
    script = """
import sys
from qtag.jobs.ingestion.readers import skos
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.sources import open_sources
[reader] = open_sources("q.csv", "questions", ReadOptions())
print(next(reader.read_rows())["title"], "pyspark" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == ["wok", "False"]
