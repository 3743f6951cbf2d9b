import pytest

from qtag.jobs.ingestion.question_ids import read_question_ids
from qtag.schemas.errors import QtagError


def test_ids_from_lists_and_tables(spark, tmp_path):
    contents = {
        "a.txt": "007\r\n\n 8\n",
        "b.csv": '"Id"\n"9"\n',
        "c.csv": "user,PostId\nx,10\n",
        "d.jsonl": '{"id": 8}',
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    rows = read_question_ids(spark, [" 11 "], [str(tmp_path)]).collect()
    assert sorted(row.question_id for row in rows) == ["007", "10", "11", "8", "9"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n7.1358E+18\n", "rounded by a spreadsheet"),
        ("question_id\n", "lists no question id"),
        ("\n", "is empty"),
        ("user,title\n1,x\n", "no question_id column"),
    ],
)
def test_unusable_list_is_an_error(spark, tmp_path, content, message):
    (tmp_path / "ids.csv").write_text(content)
    with pytest.raises(QtagError, match=message):
        read_question_ids(spark, [], [str(tmp_path / "ids.csv")])
