import numpy as np
import pytest
from scipy import sparse

from qtag.model.numeric.postings import build_postings, score_postings
from qtag.model.numeric.sparse import SparseRows


@pytest.mark.parametrize("approximate", [False, True])
def test_score_postings_omits_products_below_floor_only_when_rough(approximate):
    rng, floor, bias = np.random.default_rng(2), 0.5, np.arange(70)
    questions, by_term = (
        sparse.random_array(shape, density=density, format="csr", dtype=np.float32, rng=rng, data_sampler=rng.normal)
        for shape, density in (((9, 40), 0.2), ((40, 70), 0.5))
    )
    products = questions.toarray()[:, :, None] * by_term.toarray()
    expected = np.where(abs(products) >= floor * approximate, products, 0).sum(1) + bias
    rows = SparseRows(questions.indices, questions.data, questions.indptr.astype(np.int64))
    np.testing.assert_allclose(
        score_postings(rows, build_postings(by_term, bias, floor), approximate), expected, atol=1e-4
    )
