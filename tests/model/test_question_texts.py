import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from qtag.model import load
from qtag.model.question_texts import extract_texts
from qtag.schemas.errors import QtagError

EXPECTED = [("VC", None), ("IP", "What is it?")]
COLUMNS = {"Id": [1, 2], "Title": ["VC", "IP"], "Body": [None, "What is it?"]}


@pytest.mark.parametrize(
    "questions",
    [
        ["VC", ("IP", "What is it?")],
        [("VC",), ["IP", "What is it?"]],
        iter([("VC", float("nan")), ("IP", "What is it?")]),
        [{"title": "VC"}, {"标题": "IP", "body": "What is it?", "tags": ["a"]}],
        pd.DataFrame(COLUMNS, index=[7, 3]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS)[["Title", "Body"]].to_numpy(),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pa.table(COLUMNS),
    ],
)
def test_extract_texts_reads_each_form(questions):
    assert extract_texts(questions) == EXPECTED


def test_extract_texts_reads_titles_alone():
    for titles in (
        ["VC", "IP"],
        pd.Series(["VC", "IP"]),
        np.array(["VC", "IP"]),
        pd.DataFrame({"title": ["VC", "IP"]}),
    ):
        assert extract_texts(titles) == [("VC", None), ("IP", None)]
    assert extract_texts([2048, None]) == [("2048", None), (None, None)]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ("VC", "Put it in a list"),
        (COLUMNS, "Put it in a list"),
        ([("1", "VC", "IP")], "pair"),
        ([b"VC"], "must be text"),
        ([{"headline": "VC"}], "headline"),
        (pd.DataFrame({"headline": ["VC"]}), "headline"),
    ],
)
def test_extract_texts_refuses_ambiguous_input(questions, message):
    with pytest.raises(QtagError, match=message):
        extract_texts(questions)


def test_suggest_many_reads_a_two_letter_string_as_a_title(blend_directory):
    predictor = load(blend_directory)
    assert predictor.suggest_many(["相机", "花园"]) == predictor.suggest_many([("相机", None), ("花园", None)])
