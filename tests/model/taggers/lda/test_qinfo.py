from qtag.model.runtime.runner import Runner
from qtag.model.taggers.lda.qinfo import estimate_label_distributions, expand_labels, extract_nouns


def test_extract_nouns_returns_nouns_and_entities():
    assert extract_nouns("How do I sharpen a knife in Paris?") == ["knife", "Paris"]
    assert extract_nouns("如何评价北京的大学？")[-2:] == ["北京", "大学"]


def test_expand_labels_adds_labels_and_keeps_existing_ones(dataset):
    examples = dataset.read_shard(dataset.list_shards()[0], with_text=True)
    expanded = expand_labels(examples, dataset.context, estimate_label_distributions(dataset, Runner()), 2)
    assert all(set(examples.labels.get_row(row)) <= set(expanded.get_row(row)) for row in range(expanded.row_count))
    assert 0 < (expanded.lengths - examples.labels.lengths).max() <= 2
