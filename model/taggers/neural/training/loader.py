"""Reads training batches through Petastorm. Every rank takes the same number of steps, and each row is read once."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import torch

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime import files
from qtag.model.taggers.neural.config import create_thread_safe_encoder
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.prefetching import map_in_threads
from qtag.model.taggers.neural.training.petastorm_compat import ROW_GROUPS_IN_FLIGHT, make_batch_reader
from qtag.model.text.arrow_batch import ArrowBatch
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import EXAMPLES

_COLUMNS = ("title_tokens", "description_tokens", "labels", "key")
_SCHEMA = pa.schema(map(EXAMPLES.field, _COLUMNS))
_SHUFFLE_BUFFER_ROWS = 16_384
_MIN_BATCH_ROWS = 2  # batch norm needs two rows


def _count_rank_rows(dataset: Dataset, rank: int, world_size: int) -> int:
    return sum(dataset.list_row_group_sizes()[rank::world_size])


def count_steps_per_epoch(dataset: Dataset, batch_size: int, world_size: int) -> int:
    """Return the steps in one epoch, for a `batch_size` summed over all ranks. Raise QtagError if rows are too few."""
    min_rank_rows = min(_count_rank_rows(dataset, rank, world_size) for rank in range(world_size))
    if min_rank_rows < _MIN_BATCH_ROWS:
        raise QtagError(
            f"{dataset.count_rows()} training questions are too few for a network on {world_size} worker(s). "
            "Label more questions, or lower train.workers."
        )
    return min(ceil(dataset.count_rows() / batch_size), min_rank_rows // _MIN_BATCH_ROWS)


def _read_row_groups(dataset: Dataset, seed: int, rank: int, world_size: int) -> Iterator[pa.Table]:
    filesystem, _ = files.get_filesystem(dataset.directory)
    # Petastorm parses URLs, so it would truncate a path at `?` or `#`.
    urls = [quote(shard if "://" in shard else f"file://{shard}", safe=":/") for shard in dataset.list_shards()]
    # More than one reader thread would make the order nondeterministic.
    with make_batch_reader(
        urls,
        schema_fields=list(_COLUMNS),
        filesystem=filesystem,
        workers_count=1,
        results_queue_size=ROW_GROUPS_IN_FLIGHT,
        seed=seed,
        cur_shard=rank,
        shard_count=world_size,
    ) as reader:
        for row_group in reader:
            yield row_group.select(_COLUMNS).cast(_SCHEMA)


def _shuffle_rows(row_groups: Iterator[pa.Table], rng: np.random.Generator) -> Iterator[pa.Table]:
    buffer = _SCHEMA.empty_table()
    for row_group in row_groups:
        buffer = pa.concat_tables([buffer, row_group])
        if len(buffer) >= _SHUFFLE_BUFFER_ROWS:
            yield buffer.take(rng.permutation(len(buffer)))
            buffer = _SCHEMA.empty_table()
    if len(buffer):
        yield buffer.take(rng.permutation(len(buffer)))


def iter_epoch(dataset: Dataset, step_count: int, seed: int, rank: int = 0, world_size: int = 1) -> Iterator[pa.Table]:
    """Yield the shuffled rows of `rank` in `step_count` batches of nearly equal size."""
    expected_count = _count_rank_rows(dataset, rank, world_size)
    tables = _shuffle_rows(_read_row_groups(dataset, seed, rank, world_size), np.random.default_rng([seed, rank]))
    rows = _SCHEMA.empty_table()
    for batch_size in np.diff(np.arange(step_count + 1) * expected_count // step_count).tolist():
        while len(rows) < batch_size:
            if (table := next(tables, None)) is None:
                raise RuntimeError(
                    f"Petastorm returned fewer than the {expected_count} rows that {dataset.directory} lists"
                )
            rows = pa.concat_tables([rows, table])
        yield rows.slice(0, batch_size)
        rows = rows.slice(batch_size)
    if len(rows) or next(tables, None) is not None:
        raise RuntimeError(f"Petastorm returned more than the {expected_count} rows that {dataset.directory} lists")


def encode_batches(
    batches: Iterable[pa.Table], context: FeatureContext, network: Network, thread_count: int
) -> Iterator[tuple[Any, Ragged]]:
    """Yield each batch's inputs and labels in order. `thread_count` threads, if any, prepare them ahead of time."""
    encode = create_thread_safe_encoder(context, network.config)

    def encode_batch(rows: pa.Table) -> tuple[Any, Ragged]:
        batch = ArrowBatch(rows["title_tokens"].combine_chunks(), rows["description_tokens"].combine_chunks())
        return encode(batch), Ragged.from_packed(rows["labels"].to_numpy())

    if not thread_count:
        return map(encode_batch, batches)

    def prepare_batch(seed_and_rows: tuple[int, pa.Table]) -> tuple[Any, Ragged]:
        seed, rows = seed_and_rows
        inputs, labels = encode_batch(rows)
        return network.prepare_inputs(inputs, torch.Generator().manual_seed(seed)), labels

    # Each batch has its own seed, so that word dropout does not depend on the order in which the threads run.
    return map_in_threads(prepare_batch, enumerate(batches, start=int(torch.randint(2**31, ()))), thread_count)
