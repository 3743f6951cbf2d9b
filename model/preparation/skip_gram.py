"""word2vec's skip-gram with negative sampling (Mikolov et al., 2013), single-threaded so that it is deterministic."""

import numba
import numpy as np

from qtag.model.numeric.jit import prefetch
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array

_WINDOW = 8
_NEGATIVE_COUNT = 5
_SUBSAMPLING_THRESHOLD = 3e-4
_NOISE_EXPONENT = 0.75
_NOISE_TABLE_SIZE = 2**20
_INITIAL_LEARNING_RATE, _FINAL_LEARNING_RATE = 0.04, 1e-4


class SkipGram:
    """Trains word vectors. A word is an index into `word_counts`; one with a count of 0 is skipped."""

    def __init__(self, word_counts: Array, width: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.vectors = (self._random.random((len(word_counts), width), np.float32) * 2 - 1) / width
        self._output_vectors = np.zeros_like(self.vectors)
        ratios = _SUBSAMPLING_THRESHOLD * word_counts.sum() / np.maximum(word_counts, 1)
        self._keep_probabilities = (np.sqrt(ratios) + ratios) * (word_counts > 0)
        cumulative = np.cumsum(word_counts**_NOISE_EXPONENT)
        quantiles = (np.arange(_NOISE_TABLE_SIZE) + 0.5) / _NOISE_TABLE_SIZE
        self._noise_table = np.searchsorted(cumulative, quantiles * cumulative[-1]).astype(np.int32)

    def train_batch(self, sentences: Ragged, start_fraction: float, end_fraction: float) -> None:
        """Update the vectors. The fractions are the training progress at this batch, and set its learning rates."""
        sampled = sentences.filter_values(
            self._random.random(len(sentences.values)) < self._keep_probabilities[sentences.values]
        )
        word_count = len(sampled.values)
        fractions = np.linspace(start_fraction, end_fraction, word_count, dtype=np.float32)
        _apply_updates(
            self.vectors,
            self._output_vectors,
            sampled,
            self._random.integers(1, _WINDOW + 1, word_count),
            self._noise_table[self._random.integers(_NOISE_TABLE_SIZE, size=(word_count, _NEGATIVE_COUNT))],
            _INITIAL_LEARNING_RATE + (_FINAL_LEARNING_RATE - _INITIAL_LEARNING_RATE) * fractions,
        )


# fastmath lets the dot products compile to vector code.
@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _apply_updates(
    vectors: Array, output_vectors: Array, sentences: Ragged, radii: Array, negatives: Array, learning_rates: Array
) -> None:
    """Run SGD. A window's words share its negative samples, whose vectors stay in the cache (Ji et al., 2016)."""
    words, width = sentences.values, vectors.shape[1]
    targets, gradients = np.empty(1 + _NEGATIVE_COUNT, np.int32), np.empty(1 + _NEGATIVE_COUNT, np.float32)
    update = np.empty(width, np.float32)
    for sentence in range(len(sentences.offsets) - 1):
        start, end = sentences.offsets[sentence], sentences.offsets[sentence + 1]
        for center in range(start, end):
            targets[0], targets[1:] = words[center], negatives[center]
            for upcoming in negatives[min(center + 1, len(words) - 1)]:
                for column in range(0, width, 16):
                    prefetch(output_vectors, upcoming * width + column)
            for position in range(max(start, center - radii[center]), min(end, center + radii[center] + 1)):
                if position == center:
                    continue
                word = np.uint32(words[position])
                for index in range(len(targets)):
                    target, logit = np.uint32(targets[index]), np.float32(0)
                    for column in range(width):
                        logit += vectors[word, column] * output_vectors[target, column]
                    probability = np.float32(1) / (np.float32(1) + np.exp(-max(logit, np.float32(-30))))
                    is_collision = index > 0 and target == targets[0]
                    gradients[index] = (
                        0 if is_collision else (np.float32(index == 0) - probability) * learning_rates[center]
                    )
                update[:] = 0
                for index in range(len(targets)):
                    target, gradient = np.uint32(targets[index]), gradients[index]
                    for column in range(width):
                        update[column] += gradient * output_vectors[target, column]
                        output_vectors[target, column] += gradient * vectors[word, column]
                for column in range(width):
                    vectors[word, column] += update[column]
