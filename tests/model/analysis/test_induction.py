import pyarrow as pa
from support import QUICK_SETTINGS

from qtag.model.analysis.induction import induce_edges
from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.runtime.runner import Runner
from qtag.model.taxonomy.catalogue import Catalogue, Tag


def test_induce_edges_uses_cooccurrence_names_and_a_source_catalogue(tmp_path):
    names = ["baking", "bread", "pans", "frying pan", "投资人", "天使投资人", "herbs", "basil", "held-out"]
    labels = [["baking"]] * 30 + [["baking", "bread"]] * 10 + [["held-out", "baking"]] * 10
    splits = ["train"] * 40 + ["validation"] * 10
    questions = pa.table(
        {
            "question_id": list(map(str, range(50))),
            "title": ["x"] * 50,
            "description": [""] * 50,
            "tag_ids": labels,
            "split": splits,
        }
    )
    dataset = prepare_in_memory(questions, Catalogue(Tag(name, name) for name in names), QUICK_SETTINGS, str(tmp_path))
    source_catalogue = Catalogue(
        [
            Tag("1", "Herb"),
            Tag("2", "mint family", parent_ids=["1"]),
            Tag("3", "Basil", parent_ids=["2"]),
            Tag("4", "bread"),
            Tag("5", "baking", parent_ids=["4"]),
        ]
    )

    def induce_evidence(source):
        return {
            (names[edge.child], names[edge.parent]): edge.evidence for edge in induce_edges(dataset, Runner(), source)
        }

    assert induce_evidence(None) == {
        ("bread", "baking"): "used together",
        ("frying pan", "pans"): "name",
        ("天使投资人", "投资人"): "name",
    }
    evidence = induce_evidence(source_catalogue)
    assert evidence["basil", "herbs"] == "borrowed"
    assert ("baking", "bread") in evidence and ("bread", "baking") not in evidence
