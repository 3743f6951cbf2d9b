from unittest.mock import patch

import numpy as np
import pytest
import torch

from qtag.model.taggers.neural.profit.quantized_linear import QuantizedLinear


@pytest.mark.parametrize("use_torch", [False, True])
def test_quantized_linear_approximates_float_layer_identically_in_any_batch(use_torch):
    rng = np.random.default_rng(4)
    weights, values = (rng.normal(size=shape).astype(np.float32) for shape in ((257, 90), (33, 257)))
    weights[:, 0], values[0], bias = 0, 0, np.arange(90, dtype=np.float32)
    numpy_layer = QuantizedLinear(weights, bias)
    expected = np.concatenate([numpy_layer(row[None]) for row in values])
    assert np.std(expected - (values @ weights + bias)) < 0.015 * np.std(values @ weights)

    layer = QuantizedLinear(weights, bias, use_torch)
    with patch.object(torch, "_int_mm", wraps=torch._int_mm) as int_mm:
        np.testing.assert_array_equal(layer(values), expected)
    assert int_mm.called == use_torch
    assert layer(values[:0]).shape == (0, 90)
