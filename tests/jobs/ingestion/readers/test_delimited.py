import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtag.schemas.errors import QtagError

CHARACTERS = st.characters(exclude_categories=("Cs", "Cc", "Cn")) | st.sampled_from("\",;\n<>&'")
CELLS = st.text(CHARACTERS, max_size=20).map(str.strip)


def format_csv(rows, header=("Id", "Title", "Tags"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def format_with_caption(rows):
    table = format_csv([rows[0], [], ["", " ", ""], rows[1]], header=(" ID ", "TITLE", "tags"))
    return f'Export of "questions, 2024\n\n{table}'


VARIANTS = {
    "semicolons.csv": lambda rows: format_csv(rows, delimiter=";").encode("utf-8-sig"),
    "utf16.txt": lambda rows: format_csv(rows, delimiter="\t").encode("utf-16"),
    "gb18030.csv": lambda rows: format_csv(rows, header=("编号", "标题", "话题")).encode("gb18030"),
    "caption.csv": format_with_caption,
    "compressed.csv.gz": lambda rows: gzip.compress(format_csv(rows).encode()),
    "code_fence.csv": lambda rows: f"```csv\n{format_csv(rows)}```",
}


@pytest.mark.parametrize("name", VARIANTS)
def test_dialects_and_encodings_give_the_same_rows(read_file, expected_rows, tmp_path, name):
    content = VARIANTS[name]([list(row.values()) for row in expected_rows])
    assert read_file(tmp_path / name, content) == expected_rows


@given(st.lists(st.tuples(st.integers(1, 99).map(str), CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_round_trip(read_file, tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    actual = read_file(path, format_csv(rows, delimiter=delimiter), encoding="utf-8")
    assert [tuple(row.values()) for row in actual] == rows


def test_unclosed_quote_error_has_the_line_number(read_file, tmp_path):
    with pytest.raises(QtagError, match="line 3 has an unclosed quote"):
        read_file(tmp_path / "q.csv", 'Id,Title\n1,x\n2,"open\n3,y\n')
