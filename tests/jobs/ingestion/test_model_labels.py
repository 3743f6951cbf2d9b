import pyarrow as pa

from qtag.jobs.ingestion.model_labels import select_model_labels
from qtag.model.taxonomy.catalogue import Catalogue, Tag


def test_model_labels_are_compared_after_merges_and_yield_to_user_labels():
    catalogue = Catalogue([Tag("1", "wok", aliases=["woks"]), Tag("2", "pan", merged_into="3"), Tag("3", "pot")])
    labels = pa.array([["label:woks", "3", "lid"], ["3"], None])
    model_labels, user_labels = pa.array([["1", "2"], ["3"], ["1"]]), pa.array([None, ["2"], []])
    assert select_model_labels(catalogue, labels, model_labels, user_labels).to_pylist() == [
        ["label:woks", "3"],
        [],
        [],
    ]
