import pyarrow as pa
from support import QUICK_SETTINGS, train_test_model

from qtag.model.data.dataset import REJECTIONS
from qtag.model.numeric.ragged import Ragged
from qtag.model.preparation.builder import DatasetBuilder, prepare_in_memory
from qtag.model.runtime import files
from qtag.model.taxonomy.catalogue import Catalogue, Tag


def build_rows(titles, **label_columns):
    columns = {"key": range(len(titles)), "title": titles, "description": [""] * len(titles)}
    return pa.record_batch(columns | {name: [labels] * len(titles) for name, labels in label_columns.items()})


def test_path_completion_skips_a_rejected_tag():
    catalogue = Catalogue([Tag("a", "a"), Tag("b", "b", parent_ids=["a"]), Tag("c", "c", parent_ids=["b"])])
    builder = DatasetBuilder(catalogue, QUICK_SETTINGS)
    for rejected_ids, expected in ((["c0"], [0, 1, 2]), (["b"], [0, 2])):
        examples = builder.build_examples(build_rows(["x"], tag_ids=["a", "c"], rejected_ids=rejected_ids))
        assert Ragged.from_packed(examples["labels"].to_pylist()).values.tolist() == expected


def test_rejected_pairs_are_negatives(site, dataset, tmp_path):
    titles = [f"camera {word}" for word in ("bread", "garden", "engine")] * 10
    rejections = DatasetBuilder(site.catalogue, QUICK_SETTINGS).build_examples(build_rows(titles, tag_ids=["t1"]))
    files.write_table(f"{tmp_path}/dataset/split={REJECTIONS}/0.parquet", pa.table(rejections))
    with_rejections = prepare_in_memory(site.questions, site.catalogue, QUICK_SETTINGS, f"{tmp_path}/dataset")
    batch, tag = dataset.context.tokenizer.tokenize_batch(titles[:3], [None] * 3), site.catalogue.index_by_id["t1"]
    before, after = (
        train_test_model(each, tmp_path, "linear").tagger.scores(batch) for each in (dataset, with_rejections)
    )
    assert (before[:, tag] - after[:, tag]).min() > 0.3
