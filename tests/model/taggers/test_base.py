"""The contract that every tagger must satisfy."""

import numpy as np
import pytest
from support import QUICK_SETTINGS, train_test_model

from qtag.model import load
from qtag.model.analysis.comparison import measure_frequency_baseline, measure_model
from qtag.model.taggers import TAGGERS, get_tagger_class
from qtag.model.taggers.base import FloatRange

# profit-paper's default hyperparameters converge too slowly for three epochs.
OVERRIDES = {"profit-paper": {"train__learning_rate": 0.01, "train__batch_size": 32}}


# `encoder` needs an optional extra, and is tested in the slow suite.
@pytest.fixture(scope="module", params=sorted(set(TAGGERS) - {"encoder"}))
def model(request, dataset, tmp_path_factory):
    return train_test_model(dataset, tmp_path_factory.mktemp("work"), request.param, **OVERRIDES.get(request.param, {}))


@pytest.fixture(scope="module")
def batch(site, dataset):
    """Twenty test questions, followed by three with missing fields."""
    questions = site.get_split("test")
    titles = [*questions.titles[:20], "", "one", None]
    descriptions = [*questions.descriptions[:20], "only a description", None, None]
    return dataset.context.tokenizer.tokenize_batch(titles, descriptions)


def test_tagger_outperforms_trivial_baseline(model, site, dataset):
    # `matching` reads no labels, so this bound is weak for it. test_matching.py checks its ranking.
    min_ratio = 0.5 if model.manifest.model == "matching" else 1.1
    questions = site.get_split("test")
    baseline_f_rank = measure_frequency_baseline(dataset.context, questions)["f_rank"]
    assert measure_model(model, questions)["f_rank"] > min_ratio * baseline_f_rank


def test_saved_tagger_scores_each_question_independently(model, batch, tmp_path):
    model.save(str(tmp_path))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".parquet", ".safetensors"}
    predictor = load(tmp_path)
    single_scores = np.concatenate([predictor.model.tagger.scores(question) for question in batch.iter_chunks(1)])
    np.testing.assert_allclose(single_scores, model.tagger.scores(batch), atol=2e-4, rtol=1e-4)
    assert not np.isnan(single_scores).any()
    assert predictor.suggest("?!") == []


def test_score_candidates_matches_rank_tags(model, batch):
    ranking = model.tagger.rank_tags(batch, 3)
    np.testing.assert_allclose(model.tagger.score_candidates(batch, ranking.tags)[:20], ranking.scores[:20], rtol=1e-5)


def test_optional_methods_return_data_only_for_taggers_that_have_it(model, batch):
    name, tagger = model.manifest.model, model.tagger
    assert (tagger.get_tag_centroids() is not None) == (name in {"blend", "linear"})
    assert bool(tagger.get_cooccurrence(1)) == (name == "blend")
    assert (tagger.get_attention_weights() is not None) == (name in {"blend", "profit", "profit-paper"})
    assert bool(tagger.get_top_words()) == (name in {"l-lda", "q-lda"})
    assert (tagger.get_label_logits(batch) is not None) == (name == "profit")
    assert (tagger.compute_review_logits(batch) is not None) == (name == "blend")
    has_network = name == "blend" or TAGGERS[name].startswith("neural.")
    assert bool(tagger.get_training_histories(name, model.manifest.tagger)) == has_network


@pytest.mark.parametrize("name", sorted(set(TAGGERS) - {"encoder", "matching", "naive-bayes"}))
def test_get_search_space_returns_valid_settings(name):
    search_space = get_tagger_class(name).get_search_space(QUICK_SETTINGS)
    assert search_space
    for key, values in search_space.items():
        section, field = key.split(".")
        for value in (values.low, values.high) if isinstance(values, FloatRange) else values:
            assert getattr(getattr(QUICK_SETTINGS.with_overrides({key: value}), section), field) == value
