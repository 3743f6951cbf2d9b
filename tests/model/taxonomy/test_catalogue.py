import pyarrow as pa
import pytest

from qtag.model.numeric.ranking import NO_TAG
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError


def build_catalogue(**parents_by_tag):
    return Catalogue(Tag(name, name, parent_ids=list(parent_ids)) for name, parent_ids in parents_by_tag.items())


@pytest.mark.parametrize(
    ("parents_by_tag", "message"),
    [
        ({"a": "c", "b": "a", "c": "b"}, "cycle: a > b > c > a"),
        ({"a": "a"}, "cycle: a > a"),
        ({"a": "z"}, "'a' has the unknown parent 'z'"),
        ({f"t{index}": [f"t{index - 1}"] if index else [] for index in range(5000)}, "over 200 levels"),
    ],
)
def test_catalogue_rejects_an_invalid_graph(parents_by_tag, message):
    with pytest.raises(QtagError, match=message):
        _ = build_catalogue(**parents_by_tag).graph


def test_ancestor_table_has_one_row_per_pair():
    rows = build_catalogue(a="", b="a", c="a", d="bc").build_graph_tables()["tag_ancestors"].to_pylist()
    distances = sorted((row["ancestor_id"], row["distance"]) for row in rows if row["tag_id"] == "d")
    assert distances == [("a", 2), ("b", 1), ("c", 1), ("d", 0)]


def test_labels_and_children_follow_merges_and_skip_retired_tags():
    catalogue = Catalogue(
        [
            Tag("root", "root"),
            Tag("retired", "retired", parent_ids=["root"], retired=True),
            Tag("old", "old", merged_into="new"),
            Tag("new", "new", parent_ids=["old"]),
            Tag("child", "child", parent_ids=["retired", "old"]),
        ]
    )
    labels = catalogue.resolve_labels(pa.array([None, ["old", "new", "retired", "unknown"], ["retired"]]))
    assert (labels.values.tolist(), labels.lengths.tolist()) == ([3], [0, 1, 0])
    assert catalogue.graph.parents[3:] == [[], [0, 3]]
    assert catalogue.compute_statistics()["tags"] == 3


def test_merges_follow_chains_and_omit_retired_successors():
    catalogue = Catalogue(
        [
            Tag("a", "a", merged_into="b"),
            Tag("b", "b", merged_into="c"),
            Tag("c", "c"),
            Tag("d", "d", merged_into="e"),
            Tag("e", "e", retired=True),
        ]
    )
    assert catalogue.merged_indices.tolist() == [0, 1]
    assert catalogue.successors.tolist() == [2, 2, 2, NO_TAG, NO_TAG]


def test_name_precedence_and_ambiguity():
    catalogue = Catalogue(
        [
            Tag("0", "a", aliases=["b", "c", "shared"], former_names=["d"]),
            Tag("1", "b", aliases=["shared"], former_names=["c"]),
            Tag("2", "a", retired=True),
        ]
    )
    assert catalogue.index_by_name == {"a": 0, "b": 1, "c": 0, "d": 0, "shared": NO_TAG}


def test_stored_labels_resolve_by_id_name_alias_and_former_name():
    catalogue = Catalogue(
        [
            Tag("1", "wok", aliases=["woks"], former_names=["pan"]),
            Tag("2", "6502", merged_into="1"),
            Tag("3", "lid", retired=True),
        ]
    )
    expected = {
        **dict.fromkeys(["1", "2", "wok", "label:woks", "label:pan", "label:6502"], "1"),
        "lid": "3",
        "label:new": "new",
        "6502": "6502",  # a number without the prefix is an id
        "label:1": "label:1",  # a name is never taken for an id
    }
    labels = pa.array([list(expected), None])
    assert catalogue.resolve_label_ids(labels).to_pylist() == [list(expected.values()), []]
    assert catalogue.resolve_labels(labels).values.tolist() == [0]


def test_catalogue_rejects_a_merge_cycle():
    with pytest.raises(QtagError, match="a > b > a"):
        Catalogue([Tag("a", "a", merged_into="b"), Tag("b", "b", merged_into="a")])
