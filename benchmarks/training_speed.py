"""Training through Petastorm: `profit` at the paper's layer sizes beside the padded network. Needs no Spark.

With `--device cuda --questions 1300000` it times whole epochs, against the padded network under torch.compile. It also
times the scoring of token batches, and compares the GPU's top tags with the CPU's.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from math import ceil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from common import TOP_K, create_parser, log_progress, measure_seconds
from synthetic import PAPER_LAYER_SIZES, TAG_COUNT

from qtag.model.data.dataset import DATASET_MANIFEST, Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.preparation.builder import DatasetBuilder, compute_row_group_size
from qtag.model.runtime import files
from qtag.model.runtime.formatting import format_table
from qtag.model.runtime.progress import configure_logging
from qtag.model.runtime.runner import Runner
from qtag.model.synthetic.site import SyntheticSite
from qtag.model.taggers.base import FitContext, State, Tagger
from qtag.model.taggers.neural.config import NetworkConfig
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.profit.network import ProfitNetwork
from qtag.model.taggers.neural.profit.tagger import Profit
from qtag.model.taggers.neural.tagger import NeuralTagger
from qtag.model.text.batch import Batch
from qtag.schemas.settings import Settings

# A multiple of every batch size, so that all batches have one shape, for which torch.compile specializes.
_SHARD_ROWS = 40_960
_GPU_BATCH_SIZE = 4096
_COMPARED_QUESTION_COUNT = 20_000
_SETTINGS = Settings().with_overrides({"vectors.width": PAPER_LAYER_SIZES["vectors.width"], "vectors.tokens": 0})


class PaddedProfit(NeuralTagger):
    """The paper's network, padded to 30 + 150 words. On a GPU, its convolutions are compiled."""

    @classmethod
    def get_default_config(cls, dataset: Dataset) -> NetworkConfig:
        return NetworkConfig(width=dataset.read_word_vectors().shape[1])

    @classmethod
    def build_network(cls, context: FeatureContext, config: NetworkConfig) -> Network:
        network = ProfitNetwork(context, config)
        for tower in network.towers if config.batch_size == _GPU_BATCH_SIZE else ():
            tower.compile(dynamic=False)
        return network


@cache
def _create_generator() -> tuple[SyntheticSite, DatasetBuilder]:
    site = SyntheticSite(TAG_COUNT, "zh", 0)
    return site, DatasetBuilder(site.build_catalogue(), _SETTINGS)


def _write_shard(directory: Path, row_group_size: int, split: str, shard_index: int) -> None:
    site, builder = _create_generator()
    keys = pa.array(shard_index * _SHARD_ROWS + np.arange(_SHARD_ROWS))
    examples = builder.build_examples(site.generate_block(shard_index, _SHARD_ROWS).append_column("key", keys))
    files.write_table(f"{directory}/split={split}/{shard_index:05}.parquet", pa.table(examples), row_group_size)


def prepare_dataset(work_directory: Path, question_count: int) -> Dataset:
    """Generate whole shards of at least `question_count` questions on all cores, and a test shard per 8, unless cached."""
    shard_count = ceil(question_count / _SHARD_ROWS)
    directory = (work_directory / f"training-speed-{shard_count}").resolve()
    if (directory / DATASET_MANIFEST).exists():
        return Dataset.open(str(directory))
    splits = ["train"] * shard_count + ["test"] * ceil(shard_count / 8)
    write_shard = partial(_write_shard, directory, compute_row_group_size(shard_count * _SHARD_ROWS))
    with ProcessPoolExecutor(min(len(splits), os.cpu_count() or 1)) as pool:
        list(pool.map(write_shard, splits, range(len(splits))))
    return _create_generator()[1].finalize_dataset(str(directory), Runner(), {}, {})


def read_test_batch(dataset: Dataset) -> Batch:
    """Return the questions that were not trained on."""
    directory = f"{dataset.directory}/split=test"
    shards = [dataset.read_shard(f"{directory}/{name}").batch for name in files.list_names(directory)]
    return Batch(
        [title for shard in shards for title in shard.titles],
        [description for shard in shards for description in shard.descriptions],
    )


def train_tagger(tagger_class: type[NeuralTagger], dataset: Dataset, overrides: dict[str, Any]) -> State:
    """Train as `qtag train` does, with the settings in `overrides`."""
    with TemporaryDirectory() as checkpoint_directory:
        open_model: Any = None  # only a warm start opens a model
        fit_context = FitContext(_SETTINGS.with_overrides(overrides), checkpoint_directory, open_model)
        return tagger_class.fit(dataset, Runner(), fit_context)


def summarize_training(state: State) -> dict[str, float]:
    """Return the speed of the last epoch. The first epoch also includes compilation."""
    history = state.config["history"]
    return {
        "batch size": state.config["design"]["batch_size"],
        "first epoch, s": history[0]["seconds"],
        "last epoch, s": history[-1]["seconds"],
        "questions/s": history[-1]["questions"] / history[-1]["seconds"],
    }


def measure_scoring_rate(tagger: Tagger, batch: Batch) -> float:
    """Return the median questions/s of `rank_tags`: from strings of tokens to top tags in host memory."""

    def rank_tags() -> None:
        tagger.rank_tags(Batch(batch.titles, batch.descriptions), TOP_K)  # a new batch has no cached hashes

    rank_tags()
    return len(batch) / median(measure_seconds(rank_tags) for _ in range(5))


def measure_gpu_scoring(tagger: Tagger, batch: Batch) -> dict[str, Any]:
    """Return the scoring rate on the GPU, and its agreement with the CPU on the first questions of `batch`."""
    sample = next(batch.iter_chunks(_COMPARED_QUESTION_COUNT))
    cpu_tags = tagger.rank_tags(sample, TOP_K).tags
    tagger.use_device("cuda")
    is_shared = (tagger.rank_tags(sample, TOP_K).tags[:, :, None] == cpu_tags[:, None]).any(2)
    return {
        "scoring, questions/s": measure_scoring_rate(tagger, batch),
        "identical top 5": f"{is_shared.all(1).mean():.3%}",
        "shared tags": f"{is_shared.mean():.3%}",
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--questions", type=int, default=2 * _SHARD_ROWS)
    arguments = parser.parse_args()
    configure_logging()
    dataset, is_gpu = prepare_dataset(arguments.work, arguments.questions), arguments.device == "cuda"
    runs: list[tuple[str, type[NeuralTagger], dict[str, Any]]]
    if is_gpu:
        large_batches = {"train.batch_size": _GPU_BATCH_SIZE}
        runs = [
            ("profit, the paper's sizes", Profit, PAPER_LAYER_SIZES | large_batches),
            ("the padded network", PaddedProfit, large_batches),
            ("profit, default settings", Profit, {}),
        ]
    else:
        # These runs stop within their first epoch, so compile the kernels and build the name index beforehand.
        train_tagger(Profit, dataset, {"train.device": "cpu", "train.max_steps": 1, "network.filters": 16})
        runs = [
            ("profit, the paper's sizes", Profit, PAPER_LAYER_SIZES | {"train.batch_size": 512, "train.max_steps": 40}),
            ("the padded network", PaddedProfit, {"train.max_steps": 10}),
        ]
    rows, batch = [], read_test_batch(dataset)
    for name, tagger_class, overrides in runs:
        state = train_tagger(tagger_class, dataset, {"train.device": arguments.device, "train.epochs": 2, **overrides})
        row: dict[str, Any] = {"network": name, **summarize_training(state)}
        if is_gpu and tagger_class is Profit:
            row |= measure_gpu_scoring(Profit(dataset.context, state), batch)
        log_progress(row)
        rows.append(row)
    print(format_table([dict.fromkeys(rows[0]) | row for row in rows]))
    print(f"{dataset.count_rows():,} questions. Ratio: {rows[0]['questions/s'] / rows[1]['questions/s']:.2f}")


if __name__ == "__main__":
    main()
