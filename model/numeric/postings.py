"""An inverted index: a sparse [terms, tags] matrix stored by term, so that scoring reads only a question's terms."""

__lazy_modules__ = ["scipy.sparse"]

import numpy as np
from scipy.sparse import csr_array

from qtag.model.numeric.jit import kernel, prefetch
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array, Arrays

_PREFETCH_DISTANCE = 8
_PREFETCHED_CACHE_LINES = 4
_VALUES_PER_CACHE_LINE = 16


def build_postings(by_term: csr_array, bias: Array, floor: float = 0) -> Arrays:
    """Return each term's postings, sorted by descending absolute weight. `floor` applies to approximate scoring."""
    term_indices = Ragged(by_term.data, by_term.indptr).row_indices
    order = np.lexsort((-np.abs(by_term.data), term_indices))
    return {
        "tags": by_term.indices[order].astype(np.uint32),
        "weights": by_term.data[order].astype(np.float32),
        "offsets": by_term.indptr.astype(np.uint32),
        "bias": bias.astype(np.float32),
        "floor": np.array([floor], np.float32),
    }


def score_postings(rows: SparseRows, postings: Arrays, approximate: bool = False) -> Array:
    """Return `rows @ postings + bias`. With `approximate`, skip the contributions smaller than the postings' `floor`."""
    floor = postings["floor"][0] if approximate and "floor" in postings else np.float32(0)
    return _accumulate_scores(rows, postings["tags"], postings["weights"], postings["offsets"], postings["bias"], floor)


@kernel
def _accumulate_scores(
    rows: SparseRows, tags: Array, weights: Array, offsets: Array, bias: Array, floor: np.float32
) -> Array:
    scores = np.empty((len(rows.offsets) - 1, len(bias)), np.float32)
    # Gathered in advance, so that these cache misses overlap.
    starts, ends = offsets[rows.columns], offsets[rows.columns + 1]
    for row in range(len(scores)):
        row_scores = scores[row]
        for tag in range(len(bias)):
            row_scores[tag] = bias[tag]
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            upcoming_start = starts[min(entry + _PREFETCH_DISTANCE, len(starts) - 1)]
            for line in range(_PREFETCHED_CACHE_LINES):
                prefetch(tags, upcoming_start + _VALUES_PER_CACHE_LINE * line)
                prefetch(weights, upcoming_start + _VALUES_PER_CACHE_LINE * line)
            value = rows.values[entry]
            for posting in range(starts[entry], ends[entry]):
                contribution = value * weights[posting]
                if abs(contribution) < floor:
                    break
                row_scores[tags[posting]] += contribution
    return scores
