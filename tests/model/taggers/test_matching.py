import numpy as np
import pytest
from support import train_test_model

from qtag.model.data.dataset import Dataset


@pytest.mark.parametrize("field", ["title", "description"])
def test_matching_ranks_named_tag_first(dataset, tmp_path, monkeypatch, field):
    # The test corpus is too small to separate its word vectors, whereas random vectors are nearly orthogonal.
    vectors = np.random.default_rng(0).normal(size=(len(dataset.context.vocabulary), 512)).astype(np.float32)
    monkeypatch.setattr(Dataset, "read_word_vectors", lambda _: vectors)
    tagger, tags = train_test_model(dataset, tmp_path, "matching").tagger, dataset.context.catalogue.tags
    named_texts, generic_texts = [f"How do I use {tag.name}?" for tag in tags], ["Why not?"] * len(tags)
    titles, descriptions = (named_texts, generic_texts) if field == "title" else (generic_texts, named_texts)
    top_tags = tagger.rank_tags(dataset.context.tokenizer.tokenize_batch(titles, descriptions), 1).tags[:, 0]
    assert (top_tags == np.arange(len(tags))).mean() >= 0.9  # chance is 1 in 30
