import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from support import train_test_model

from qtag.model.evaluation.metrics import compute_question_statistics, compute_sample_f_rank
from qtag.model.runtime.arrays import select_prefix
from qtag.model.taggers.neural.profit.quantized_linear import QuantizedLinear
from qtag.model.taggers.neural.profit.tagger import Profit
from qtag.model.text.batch import Batch


@pytest.fixture(scope="module")
def int8_state(dataset, tmp_path_factory):
    """The state of a network that is large enough for int8 layers."""
    sizes = {"network__filters": 256, "network__hidden": 512, "network__table_megabytes": 1}
    return train_test_model(dataset, tmp_path_factory.mktemp("work"), "profit", **sizes).tagger.state


def assert_quantized_matches_torch_network(tagger, batch, labels):
    quantized_tags = tagger.rank_tags(batch, 5).tags
    tagger.use_device("cpu")
    expected_tags = tagger.rank_tags(batch, 5).tags
    assert (quantized_tags[:, :, None] == expected_tags[:, None]).any(2).mean() >= 0.99
    f_rank, expected_f_rank = (
        compute_sample_f_rank(compute_question_statistics(tags, labels)) for tags in (quantized_tags, expected_tags)
    )
    assert f_rank == pytest.approx(expected_f_rank, abs=0.002)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("profit", {}),
        ("profit", {"network__table_megabytes": 0, "network__graph": "gcn", "network__description": False}),
        ("profit-paper", {"network__hidden": 64, "network__graph": "both", "train__learning_rate": 0.01}),
    ],
)
def test_quantized_network_matches_torch_network(name, overrides, site, dataset, tmp_path):
    tagger, questions = train_test_model(dataset, tmp_path, name, **overrides).tagger, site.get_split("test")
    batch = dataset.context.tokenizer.tokenize_batch(questions.titles, questions.descriptions)
    assert_quantized_matches_torch_network(tagger, batch, questions.labels)


def test_int8_layers_match_torch_network_in_any_batch(int8_state, site, dataset):
    tagger, questions = Profit(dataset.context, int8_state), site.questions
    assert isinstance(tagger._get_quantized_network()._output_layer, QuantizedLinear)
    batch = dataset.context.tokenizer.tokenize_batch(
        questions["title"].to_pylist(), questions["description"].to_pylist()
    )
    single_scores = np.concatenate([tagger.scores(question) for question in batch.iter_chunks(1)])
    np.testing.assert_allclose(single_scores, tagger.scores(batch), atol=2e-5)
    assert_quantized_matches_torch_network(tagger, batch, site.catalogue.resolve_labels(questions["tag_ids"]))


@pytest.mark.parametrize("has_vnni", [False, True])
def test_prepare_for_bulk_scoring_enables_torch_with_vnni_and_keeps_scores(int8_state, dataset, monkeypatch, has_vnni):
    monkeypatch.setattr("qtag.model.taggers.neural.profit.tagger.has_vnni", lambda: has_vnni)
    with monkeypatch.context() as scoped_patch:
        scoped_patch.delitem(sys.modules, "torch")  # as in a process that only scores
        tagger = Profit(dataset.context, int8_state)
    batch = dataset.read_validation().batch
    with patch.object(torch, "_int_mm", wraps=torch._int_mm) as int_mm:
        expected = tagger.scores(batch)
        assert not int_mm.called
        tagger.prepare_for_bulk_scoring()
        np.testing.assert_array_equal(tagger.scores(batch), expected)
    assert int_mm.called == has_vnni


@pytest.mark.parametrize("has_int8_layers", [False, True])
def test_gpu_network_matches_cpu_network(has_int8_layers, int8_state, dataset, triton_device, tmp_path):
    from qtag.model.taggers.neural.profit.gpu_inference import GpuProfit

    state = int8_state if has_int8_layers else train_test_model(dataset, tmp_path, "profit").tagger.state
    tagger, batch = Profit(dataset.context, state), dataset.read_validation().batch
    if triton_device == "cpu":  # Triton's interpreter is slow
        batch = Batch([*batch.titles[:3], ""], ["", batch.titles[3], batch.titles[4], ""])
    k = dataset.context.trained_tag_count + 2
    expected_scores, expected_ranking = tagger.scores(batch), tagger.rank_tags(batch, k)
    tagger._gpu_network = GpuProfit(select_prefix("fast", state.arrays), tagger.config, triton_device)
    with patch("qtag.model.taggers.neural.profit.gpu_inference._MAX_QUESTIONS_PER_CHUNK", 3):
        ranking = tagger.rank_tags(batch, k)
    np.testing.assert_allclose(tagger.scores(batch), expected_scores, atol=2e-5)
    np.testing.assert_allclose(ranking.scores, expected_ranking.scores, atol=2e-5)
    np.testing.assert_array_equal(ranking.tags[:, [0, 1, 2, -2, -1]], expected_ranking.tags[:, [0, 1, 2, -2, -1]])


def test_get_attention_weights_is_distribution_over_tag_and_parents(int8_state, dataset):
    catalogue = dataset.context.catalogue
    targets, sources, weights = Profit(dataset.context, int8_state).get_attention_weights()
    expected_edges = {
        (tag, source) for tag, parents in enumerate(catalogue.graph.parents) for source in (tag, *parents)
    }
    assert set(zip(targets.tolist(), sources.tolist(), strict=True)) == expected_edges
    np.testing.assert_allclose(np.bincount(targets, weights), np.ones(len(catalogue)), atol=1e-6)
