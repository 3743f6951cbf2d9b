import gzip
import json
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtag.schemas.errors import QtagError

CHARACTERS = st.characters(exclude_categories=("Cs", "Cc", "Cn")) | st.sampled_from("\",;\n<>&'")
TITLES = st.lists(st.text(CHARACTERS, max_size=20).map(str.strip), min_size=1, max_size=6)


@given(TITLES, st.integers(8, 200), st.sampled_from(["xml", "jsonl"]))
def test_byte_ranges_cover_each_row_once(read_file, tmp_path_factory, titles, partition_bytes, extension):
    if extension == "xml":
        elements = [f'<row Id="{index}" Title={quoteattr(title)} />' for index, title in enumerate(titles)]
        lines = ["<posts>", *elements, "</posts>"]
    else:
        lines = [
            json.dumps({"Id": str(index), "Title": title}, ensure_ascii=False) for index, title in enumerate(titles)
        ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qtag.jobs.ingestion.readers.input_file.PARTITION_BYTES", partition_bytes)
        rows = read_file(tmp_path_factory.getbasetemp() / f"ranges.{extension}", "\n".join(lines), encoding="utf-8")
    assert [row["title"] for row in rows] == titles


def test_wrong_encoding_is_an_error(read_file, tmp_path):
    with pytest.raises(QtagError, match=r"not valid utf-8 .*--encoding"):
        read_file(tmp_path / "q.csv", b"Id,Title\n1,\xe9\n", encoding="utf-8")


def test_truncated_gzip_is_an_error(read_file, tmp_path):
    with pytest.raises(QtagError, match="complete and readable"):
        read_file(tmp_path / "q.csv.gz", gzip.compress(b"Id,Title\n" * 999, mtime=0)[:-20])


WESTERN_TITLES = ["Why is my café bread dense?", "It won’t rise – at 200°C", "Größe der Tür", "Is £5 enough", "¿Qué?"]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1252", WESTERN_TITLES),
        ("utf-8", [*WESTERN_TITLES, "如何选择相机"]),
        ("utf-16-le", ["wok", "如何选择相机"]),
        ("utf-32", ["wok"]),
        ("gb18030", ["如何选择相机", "面包发不起来", "如何学习编程？", "如何選擇相機"]),
        ("big5", ["如何選擇相機"]),
        ("cp1251", ["Как выбрать камеру?"]),
    ],
)
def test_encoding_of_a_short_file_is_detected(read_file, tmp_path, encoding, titles):
    for title in titles:
        assert read_file(tmp_path / "q.csv", f"id,title\n1,{title}\n".encode(encoding))[0]["title"] == title
