from hypothesis import given
from hypothesis import strategies as st

TOKENS = st.lists(st.integers(1, 99_999).map("w{}".format), min_size=2, max_size=5)


@given(st.lists(TOKENS, min_size=1, max_size=4))
def test_round_trip(read_file, tmp_path_factory, titles):
    content = "\n".join(f"-{index}\tc1\t{','.join(tokens)}\t\t" for index, tokens in enumerate(titles))
    assert read_file(tmp_path_factory.getbasetemp() / "contest.txt", content) == [
        {"question_id": f"-{index}", "title": " ".join(tokens), "description": ""}
        for index, tokens in enumerate(titles)
    ]
