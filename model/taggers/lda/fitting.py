"""Runs the sampler: in one process for a small corpus, otherwise on partitions that merge their counts after each round."""

from dataclasses import dataclass
from functools import partial, reduce
from math import ceil
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qtag.model.data.dataset import Dataset
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.runtime import files
from qtag.model.runtime.arrays import add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.lda.qinfo import expand_labels
from qtag.model.taggers.lda.sampler import Counts, Priors, build_corpus, count_assignments, run_sweep
from qtag.model.text.vocabulary import UNKNOWN
from qtag.schemas.settings import Settings

_SWEEPS_PER_ROUND = 5


class _Partition(NamedTuple):
    partition_index: int
    shards: list[str]


def _concatenate_rows(parts: list[Ragged]) -> Ragged:
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(np.concatenate([part.values for part in parts]), compute_offsets(lengths))


def merge_known_words(words: Ragged) -> Ragged:
    """Merge each question's title row and description row into one, and drop unknown words."""
    is_known = words.values > UNKNOWN
    return Ragged(words.values[is_known], compute_offsets(is_known)[words.offsets[::2]])


@dataclass
class _PartitionSampler:
    dataset: Dataset
    settings: Settings
    label_distributions: sparse.csr_array | None  # Q-LDA only
    # Holds the assignments between rounds, since they are as large as the corpus. None if there is one round.
    checkpoint_directory: str | None

    def _read_words_and_topics(self, shards: list[str]) -> tuple[Ragged, Ragged]:
        context, distributions = self.dataset.context, self.label_distributions
        words, topics = [], []
        for shard in shards:
            examples = self.dataset.read_shard(shard, with_text=distributions is not None)
            words.append(merge_known_words(context.vocabulary.encode_batch(examples.batch)))
            if distributions is None:
                topics.append(examples.labels)
            else:
                topics.append(expand_labels(examples, context, distributions, self.settings.lda.added_labels))
        return _concatenate_rows(words), _concatenate_rows(topics)

    def _get_checkpoint_uri(self, partition: _Partition, round_index: int) -> str:
        # Each round has its own file, so that a retried task reads unchanged input.
        return f"{self.checkpoint_directory}/{partition.partition_index}-{round_index}.safetensors"

    def run_round(
        self, round_index: int, sweep_count: int, global_counts: sparse.csr_array | None, partition: _Partition
    ) -> sparse.csr_array:
        """Sample `partition`, and return its own [words, topics] counts. `global_counts` is None in round 0."""
        vocabulary_size, topic_count = len(self.dataset.context.vocabulary), self.dataset.context.trained_tag_count
        rng = np.random.default_rng([self.settings.seed, round_index, partition.partition_index])
        if global_counts is None:
            words, topics = self._read_words_and_topics(partition.shards)
            assignments = rng.integers(np.repeat(topics.lengths, words.lengths), dtype=np.int32)
        else:
            checkpoint = files.read_arrays(self._get_checkpoint_uri(partition, round_index - 1))
            words, topics = (Ragged(**select_prefix(name, checkpoint)) for name in ("words", "topics"))
            assignments = checkpoint["choices"]

        corpus = build_corpus(words, topics, topic_count)
        coordinates = np.divmod(corpus.pairs, topic_count)
        if global_counts is None:
            counts = count_assignments(corpus, assignments, topic_count)
        else:
            counts = Counts(global_counts[coordinates].astype(np.int32), global_counts.sum(0).astype(np.int64))
        priors = Priors(self.settings.lda.alpha, self.settings.lda.eta, vocabulary_size)
        for _ in range(sweep_count):
            run_sweep(corpus, assignments, counts, priors, rng.random(len(assignments), np.float32))

        if self.checkpoint_directory:
            arrays = add_prefix("words", words._asdict()) | add_prefix("topics", topics._asdict())
            files.write_arrays(self._get_checkpoint_uri(partition, round_index), arrays | {"choices": assignments})
            files.remove_path(self._get_checkpoint_uri(partition, round_index - 2))
        pair_counts = count_assignments(corpus, assignments, topic_count).by_pair
        return sparse.csr_array((pair_counts, coordinates), (vocabulary_size, topic_count))


def sample_word_topic_counts(
    dataset: Dataset,
    runner: Runner,
    settings: Settings,
    label_distributions: sparse.csr_array | None,
    checkpoint_directory: str,
) -> sparse.csr_array:
    """Return the [words, topics] counts after `settings.lda.iterations` sweeps."""
    shards, iteration_count = dataset.list_shards(), settings.lda.iterations
    partition_count = min(len(shards), ceil(dataset.count_rows() / settings.lda.questions_per_worker))
    partitions = [_Partition(index, shards[index::partition_count]) for index in range(partition_count)]
    if partition_count == 1:
        sampler = _PartitionSampler(dataset, settings, label_distributions, None)
        return sampler.run_round(0, iteration_count, None, partitions[0])
    sampler = _PartitionSampler(dataset, settings, label_distributions, checkpoint_directory)
    global_counts = None
    for round_index, completed_sweeps in enumerate(range(0, iteration_count, _SWEEPS_PER_ROUND)):
        sweep_count = min(_SWEEPS_PER_ROUND, iteration_count - completed_sweeps)
        run_round = partial(sampler.run_round, round_index, sweep_count, global_counts)
        global_counts = reduce(add, runner.map(run_round, partitions))
    return global_counts
