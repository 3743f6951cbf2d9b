"""Sparse matrices: a CSR tuple for kernels, and conversions to SciPy."""

__lazy_modules__ = ["scipy.sparse"]

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.runtime.arrays import Array


class SparseRows(NamedTuple):
    """A CSR matrix: row i has the `columns` and `values` from `offsets[i]` to `offsets[i + 1]`."""

    columns: Array
    values: Array
    offsets: Array

    @staticmethod
    def concatenate(parts: list["SparseRows"]) -> "SparseRows":
        columns, values, offsets = zip(*parts, strict=True)
        lengths = np.concatenate(list(map(np.diff, offsets)))
        return SparseRows(np.concatenate(columns), np.concatenate(values), compute_offsets(lengths))


def to_csr(rows: SparseRows, column_count: int) -> csr_array:
    shape = len(rows.offsets) - 1, column_count
    return csr_array((rows.values, rows.columns, rows.offsets.astype(np.int32)), shape)


def build_label_matrix(labels: Ragged, tag_count: int) -> csr_array:
    """Return the [questions, tags] indicator matrix of `labels`."""
    return to_csr(SparseRows(labels.values, np.ones(len(labels.values), np.float32), labels.offsets), tag_count)


def keep_top_k_per_row(matrix: csr_array, k: int) -> csr_array:
    """Return `matrix` with only the `k` entries of largest absolute value in each row."""
    mask = np.ones(matrix.nnz, bool)
    lengths = np.diff(matrix.indptr)
    for row in np.flatnonzero(lengths > k):
        start, end = matrix.indptr[row : row + 2]
        order = np.argsort(-np.abs(matrix.data[start:end]), kind="stable")
        mask[start + order[k:]] = False
    offsets = compute_offsets(np.minimum(lengths, k)).astype(np.int32)
    return csr_array((matrix.data[mask], matrix.indices[mask], offsets), matrix.shape)
