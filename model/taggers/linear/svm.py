"""Fits liblinear SVMs on row subsets of one shared matrix."""

import warnings

import numpy as np
import sklearn
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from qtag.model.numeric.jit import kernel
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array


class SvmSolver:
    def __init__(
        self, vectors: SparseRows, term_count: int, seed: int, tolerance: float = 0.2, max_iterations: int = 30
    ) -> None:
        self._vectors = vectors
        self._index_buffer = np.empty(term_count, np.int32)
        self._estimator = LinearSVC(dual=True, tol=tolerance, max_iter=max_iterations, random_state=seed)

    def fit(self, rows: Array, costs: Array, min_weight: float) -> tuple[Array, Array, float]:
        """Fit one SVM on `rows`, and return the terms with |weight| >= `min_weight`, their weights, and the bias.

        The sign of each of `costs` is the row's class, and its magnitude is the row's sample weight.
        """
        terms, values, columns, offsets = _extract_submatrix(self._vectors, rows, self._index_buffer)
        matrix = sparse.csr_array((values, columns, offsets), (len(rows), len(terms) + 1))
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            self._estimator.fit(matrix, costs > 0, np.abs(costs))
        weights = self._estimator.coef_[0, :-1]
        selected = np.flatnonzero(np.abs(weights) >= min_weight)
        return terms[selected], weights[selected], self._estimator.intercept_[0]


@kernel
def _extract_submatrix(vectors: SparseRows, rows: Array, index_by_term: Array) -> tuple[Array, Array, Array, Array]:
    """Return the terms in `rows`, and the rows' CSR arrays over those terms only, since liblinear's weights are dense."""
    entry_count = (vectors.offsets[rows + 1] - vectors.offsets[rows]).sum()
    terms = np.empty(entry_count + 1, np.uint32)
    values, columns = np.empty(entry_count, np.float64), np.empty(entry_count, np.uint32)
    offsets = np.zeros(len(rows) + 1, np.int32)
    cursor = np.uint64(0)
    for output_row, row in enumerate(rows):
        for entry in range(np.uint64(vectors.offsets[row]), np.uint64(vectors.offsets[row + 1])):
            columns[cursor], values[cursor] = vectors.columns[entry], vectors.values[entry]
            cursor += np.uint64(1)
        offsets[output_row + 1] = cursor
    # Three branchless passes: record each term's last entry, list the term at that entry, and renumber the columns.
    for entry in range(entry_count):
        index_by_term[columns[entry]] = entry
    term_count = 0
    for entry in range(entry_count):
        terms[term_count] = columns[entry]
        term_count += index_by_term[columns[entry]] == entry
    index_by_term[terms[:term_count]] = np.arange(term_count)
    for entry in range(entry_count):
        columns[entry] = index_by_term[columns[entry]]
    return terms[:term_count].view(np.int32), values, columns.view(np.int32), offsets
