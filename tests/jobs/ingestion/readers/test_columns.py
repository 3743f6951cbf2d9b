import pytest

from qtag.schemas.errors import QtagError


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("Id,Headline\n1,x\n", {}, "no title column.*Id, Headline.*--column title="),
        ("Id,Title\n1,x\n", {"description": "Body"}, "no column 'Body'"),
        ("Id,Title,Title\n1,x,y\n", {}, "two columns named 'Title'"),
        ("Id,Title\n1,x\n", {"tags.title": "Title"}, r"unknown field.*tags\.name"),
    ],
    ids=["missing", "missing override", "duplicate", "unknown field"],
)
def test_error_names_the_column(read_file, tmp_path, content, columns, message):
    with pytest.raises(QtagError, match=message):
        read_file(tmp_path / "q.csv", content, columns=columns)
