from hypothesis import given
from hypothesis import strategies as st

WORDS = st.from_regex(r"[a-z+#]{1,5}", fullmatch=True)


@given(st.lists(st.tuples(WORDS, st.lists(WORDS, min_size=1, max_size=4).map(" ".join)), min_size=1, max_size=4))
def test_round_trip(read_file, tmp_path_factory, questions):
    content = "\n".join(f"__label__{label} {title}" for label, title in questions)
    rows = read_file(tmp_path_factory.getbasetemp() / "fasttext.txt", content)
    assert rows == [{"title": title, "tag_ids": [label]} for label, title in questions]
