from collections import Counter

import pytest

from qtag.jobs.ingestion.relabeling import UnknownLabelPolicy, resolve_input_labels
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError


def resolve_counts(max_share=0.05, **label_counts):
    policy = UnknownLabelPolicy(None, max_share)
    return resolve_input_labels(Counter(label_counts), Catalogue([Tag("1", "wok")]), policy, "q.csv")


def test_a_few_unknown_labels_are_kept():
    assert resolve_counts(wok=8, pan=2).stored_by_label == {"wok": "1", "pan": "label:pan"}
    assert resolve_counts(pan=1).unknown_label_counts == {"pan": 1}


@pytest.mark.parametrize(
    "arguments", [{"wok": 4, "pan": 6}, {"wok": 80} | dict.fromkeys("abcdef", 2), {"wok": 99, "pan": 1, "max_share": 0}]
)
def test_many_unknown_labels_are_an_error(arguments):
    with pytest.raises(QtagError, match="match no tag"):
        resolve_counts(**arguments)
