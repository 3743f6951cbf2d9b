import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from qtag.model.numeric.sparse import SparseRows
from qtag.model.taggers.linear.svm import SvmSolver


def test_svm_solver_on_row_subsets_matches_scikit_learn_on_copies():
    rng = np.random.default_rng(0)
    vectors = sparse.csr_array((rng.normal(size=(400, 60)) * (rng.random((400, 60)) < 0.1)).astype(np.float32))
    sparse_rows = SparseRows(vectors.indices, vectors.data, vectors.indptr.astype(np.int64))
    solver, rng = SvmSolver(sparse_rows, 60, seed=0, tolerance=1e-4, max_iterations=2000), np.random.default_rng(1)
    for _ in range(3):
        rows, costs = rng.permutation(400)[:300], rng.uniform(0.05, 1, 300)
        targets = vectors[rows] @ rng.normal(size=60) + rng.normal(size=300) > 2
        reference = LinearSVC(dual=True, tol=1e-6, max_iter=100_000).fit(vectors[rows].toarray(), targets, costs)
        terms, weights, bias = solver.fit(rows, np.where(targets, costs, -costs), min_weight=0.1)
        assert set(terms) == set(np.flatnonzero(abs(reference.coef_[0]) >= 0.1))
        np.testing.assert_allclose([*weights, bias], [*reference.coef_[0, terms], *reference.intercept_], atol=1e-3)
