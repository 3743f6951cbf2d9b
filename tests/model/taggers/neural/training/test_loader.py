import threading

import numpy as np
import pytest
import torch

from qtag.model.taggers.neural.config import NetworkConfig, encode_inputs
from qtag.model.taggers.neural.profit.network import ProfitNetwork
from qtag.model.taggers.neural.training import loader
from qtag.model.text.batch import Batch


@pytest.mark.parametrize("world_size", [1, 2, 5])
def test_iter_epoch_yields_each_row_once_in_equal_step_counts(dataset, world_size):
    rank_row_counts = {sum(dataset.list_row_group_sizes()[rank::world_size]) for rank in range(world_size)}
    assert world_size == 1 or len(rank_row_counts) > 1, "the test requires ranks with unequal row counts"
    expected = sorted(key for table in dataset.iter_tables("train", ["key"]) for key in table["key"].to_pylist())
    step_count, orders = loader.count_steps_per_epoch(dataset, 64, world_size), set()
    for seed in (0, 1, 2, 3, 0):
        by_rank = [list(loader.iter_epoch(dataset, step_count, seed, rank, world_size)) for rank in range(world_size)]
        assert [len(batches) for batches in by_rank] == [step_count] * world_size
        keys = np.concatenate([batch["key"] for batches in by_rank for batch in batches]).tolist()
        assert sorted(keys) == expected
        orders.add(tuple(keys))
    assert len(orders) == 4


@pytest.mark.parametrize(("row_count_error", "message"), [(-1, "more than"), (1, "fewer than")])
def test_iter_epoch_rejects_row_count_that_differs_from_manifest(dataset, monkeypatch, row_count_error, message):
    monkeypatch.setattr(loader, "_count_rank_rows", lambda *_: dataset.count_rows() + row_count_error)
    with pytest.raises(RuntimeError, match=message):
        list(loader.iter_epoch(dataset, 4, 0))


def test_iter_epoch_stops_its_threads_when_closed_early(dataset, monkeypatch):
    monkeypatch.setattr(loader, "_SHUFFLE_BUFFER_ROWS", 1)
    initial_threads, batches = set(threading.enumerate()), loader.iter_epoch(dataset, 4, 0)
    next(batches)
    assert set(threading.enumerate()) - initial_threads
    batches.close()
    assert not set(threading.enumerate()) - initial_threads


def build_network(dataset, **values):
    return ProfitNetwork(dataset.context, NetworkConfig(8, 4, (1, 2), 8, pool_first=True, name_matches=True, **values))


def test_encode_batches_matches_encoding_of_python_strings(dataset):
    network, tables = build_network(dataset), list(loader.iter_epoch(dataset, 5, 0))
    for rows, (inputs, labels) in zip(tables, loader.encode_batches(tables, dataset.context, network, 0), strict=True):
        batch = Batch(rows["title_tokens"].to_pylist(), rows["description_tokens"].to_pylist())
        np.testing.assert_equal(inputs, encode_inputs(batch, dataset.context, network.config))
        assert labels.to_packed().to_pylist() == rows["labels"].to_pylist()


def compute_losses(network, dataset, thread_count):
    torch.manual_seed(0)
    batches = loader.encode_batches(loader.iter_epoch(dataset, 16, 0), dataset.context, network, thread_count)
    return [network(inputs, labels).item() for inputs, labels in batches]


def test_encode_batches_with_prefetching_preserves_values_and_order(dataset):
    network = build_network(dataset, dropout=0)
    expected = compute_losses(network, dataset, 0)
    assert len(set(expected)) == 16
    assert compute_losses(network, dataset, 3) == expected


def test_word_dropout_does_not_depend_on_thread_count(dataset):
    network = build_network(dataset, word_dropout=0.5)
    assert compute_losses(network, dataset, 1) == compute_losses(network, dataset, 4)
