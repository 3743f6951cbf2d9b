import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtag.jobs.ingestion.labels import detect_separator, match_labels, split_labels
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError

FORMATTERS = {
    "angle": lambda labels: "".join(f"<{label}>" for label in labels),
    "pipe": lambda labels: f"|{'|'.join(labels)}|",
    "comma": ", ".join,
    "list": json.dumps,
    "python": repr,
}


@given(
    st.lists(st.sampled_from(["c++", "null", "NA", "6502", "007", "visual studio", "知乎"]), min_size=2, unique=True),
    st.sampled_from(sorted(FORMATTERS)),
)
def test_separators_round_trip(labels, format_name):
    cell = FORMATTERS[format_name](labels)
    assert split_labels(cell, detect_separator([cell], (), "q.csv")) == labels


def test_space_is_the_separator_only_if_unambiguous():
    assert detect_separator(["a b", "visual studio"], {"a", "b"}, "q.csv") == "space"
    assert detect_separator(["visual studio", "c"], {"visual studio", "c"}, "q.csv") == "none"
    assert detect_separator(["visual studio code"], {"visual studio", "visual", "code"}, "q.csv") == "none"
    assert detect_separator(["a|b", "c, d"], (), "q.csv", one_per_row=True) == "pipe"
    assert detect_separator(["php a b c", "php d", "php e f"], (), "q.csv") == "space"
    with pytest.raises(QtagError, match=r"'visual studio'.*--label-separator"):
        detect_separator(["visual studio", "c"], (), "q.csv")


def test_numbers_are_all_ids_or_all_names():
    catalogue = Catalogue(
        [
            Tag("6502", "java"),
            Tag("1", "6502"),
            Tag("2", "python", aliases=["py"]),
            Tag("3", "apple"),
            Tag("4", "apple"),
        ]
    )
    stored_labels = {"6502": "1", "py": "label:py", "apple": "label:apple", "2": "label:2"}
    assert match_labels(dict.fromkeys(stored_labels, 1), catalogue) == ("name", stored_labels, {"apple": 1, "2": 1})
    stored_labels = {"6502": "6502", "2": "2", "3": "3", "java": "6502", "99": "99"}
    assert match_labels(dict.fromkeys(stored_labels, 1), catalogue) == ("id", stored_labels, {"99": 1})
    assert match_labels({"java": 2, "2": 1}, catalogue, allow_mixed=True).stored_by_label == {"java": "6502", "2": "2"}


def test_name_is_stored_as_its_own_tag_id():
    catalogue = Catalogue([Tag("1", "woks", merged_into="2", former_names=["wok"]), Tag("2", "pan")])
    assert match_labels({"wok": 1, "woks": 1}, catalogue).stored_by_label == {"wok": "1", "woks": "1"}
