"""Pooling of word vectors into one vector for each text."""

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array


@kernel
def compute_word_means(vectors: Array, weights: Array, words: Ragged) -> Array:
    """Return the weighted mean vector of each row of `words`, L2-normalized. An empty row gives a zero vector."""
    means = np.zeros((len(words.offsets) - 1, vectors.shape[1]), np.float32)
    for row in range(len(means)):
        mean = means[row]
        for word in words.values[words.offsets[row] : words.offsets[row + 1]]:
            weight, vector = weights[word], vectors[word]
            for dimension in range(len(mean)):
                mean[dimension] += weight * vector[dimension]
        mean *= np.float32(1 / max(np.sqrt((mean * mean).sum()), 1e-12))
    return means
