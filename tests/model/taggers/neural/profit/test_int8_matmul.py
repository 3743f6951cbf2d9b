import numpy as np
import pytest

from qtag.model.taggers.neural.profit.int8_matmul import NumpyMatmul, TorchMatmul


@pytest.mark.parametrize("matmul_class", [NumpyMatmul, TorchMatmul])
@pytest.mark.parametrize("row_count", [0, 1, 33])
@pytest.mark.parametrize(("width", "min_value"), [(257, -127), (2560, 100)], ids=["signed", "sums above 2**24"])
def test_matmul_equals_int64_product(matmul_class, row_count, width, min_value):
    rng = np.random.default_rng(0)
    values, weights = (
        rng.integers(min_value, 128, shape).astype(np.int8) for shape in ((row_count, width), (width, 90))
    )
    products = matmul_class(weights)(values)
    assert products.dtype == np.int32
    np.testing.assert_array_equal(products, values.astype(np.int64) @ weights.astype(np.int64))
