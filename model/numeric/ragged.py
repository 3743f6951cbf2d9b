"""Ragged arrays: variable-length rows stored in two flat arrays, which kernels accept."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from qtag.model.numeric.jit import kernel
from qtag.model.runtime.arrays import Array


def compute_offsets(lengths: Iterable[int] | Array) -> Array:
    """Return the cumulative sum of `lengths`, with a leading 0."""
    counts = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts, dtype=np.int64)])


class Ragged(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @staticmethod
    def from_rows(rows: Sequence[Sequence[int]]) -> "Ragged":
        return Ragged(np.fromiter(chain.from_iterable(rows), np.int32), compute_offsets(map(len, rows)))

    @staticmethod
    def from_packed(rows: Sequence[bytes]) -> "Ragged":
        """Parse rows that `to_packed` serialized."""
        return Ragged(np.frombuffer(bytearray().join(rows), np.int32), compute_offsets(map(len, rows)) // 4)

    def to_packed(self) -> pa.Array:
        """Serialize each row as a binary value of int32s."""
        buffers = [pa.py_buffer(np.ascontiguousarray(part, np.int32)) for part in (self.offsets * 4, self.values)]
        return pa.Array.from_buffers(pa.binary(), self.row_count, [None, *buffers])

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def row_indices(self) -> Array:
        """The row index of each value."""
        return np.repeat(np.arange(self.row_count), self.lengths)

    def get_row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take_rows(self, rows: Array, limit: int | None = None) -> "Ragged":
        """Return the rows with these indices, each truncated to `limit` values."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        if limit is not None:
            lengths = np.minimum(lengths, limit)
        offsets = compute_offsets(lengths)
        value_indices = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[value_indices], offsets)

    def filter_values(self, mask: Array) -> "Ragged":
        """Return the same rows, with only the values at which `mask` is true."""
        return Ragged(self.values[mask], compute_offsets(mask)[self.offsets])

    def to_padded(self, width: int) -> Array:
        """Return a [rows, width] matrix, truncating or zero-padding each row."""
        truncated = self.take_rows(np.arange(self.row_count), width)
        padded = np.zeros((self.row_count, width), self.values.dtype)
        padded[np.arange(width) < truncated.lengths[:, None]] = truncated.values
        return padded

    def contains(self, candidates: Array) -> Array:
        """Return whether row i contains `candidates[i, j]`, for each i and j. Negative values never match."""
        return _match_candidates(self, np.ascontiguousarray(candidates, np.int32))


@kernel
def _match_candidates(rows: Ragged, candidates: Array) -> Array:
    matches = np.zeros(candidates.shape, np.bool_)
    for row in range(len(candidates)):
        for value in rows.values[rows.offsets[row] : rows.offsets[row + 1]]:
            for column in range(candidates.shape[1]):
                if value >= 0 and candidates[row, column] == value:
                    matches[row, column] = True
    return matches
