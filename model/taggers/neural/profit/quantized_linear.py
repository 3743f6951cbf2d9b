"""A dense layer in int8. Its sums are exact, so a row's output is the same in any batch and with either back end."""

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.runtime.arrays import Array
from qtag.model.taggers.neural.profit.int8_matmul import NumpyMatmul, TorchMatmul

MIN_MAGNITUDE = 1e-12  # keeps the scale of an all-zero row or column positive


def quantize_columns(weights: Array) -> tuple[Array, Array]:
    """Return the matrix `weights` in int8, and the scale of each column."""
    scales = np.maximum(np.abs(weights).max(0), MIN_MAGNITUDE) / np.float32(127)
    return np.rint(weights / scales).astype(np.int8), scales


class QuantizedLinear:
    """Approximates `values @ weights + bias`, with a scale for each column of `weights` and each row of `values`."""

    def __init__(self, weights: Array, bias: Array | float = 0, use_torch: bool = False) -> None:
        quantized, self._column_scales = quantize_columns(weights)
        self._bias = np.full_like(self._column_scales, bias)
        self._matmul = TorchMatmul(quantized) if use_torch else NumpyMatmul(quantized)

    def __call__(self, values: Array) -> Array:
        quantized, row_scales = _quantize_rows(values)
        return _dequantize(self._matmul(quantized).view(np.float32), row_scales, self._column_scales, self._bias)


@kernel
def _quantize_rows(values: Array) -> tuple[Array, Array]:
    quantized, scales = np.empty(values.shape, np.int8), np.empty(len(values), np.float32)
    # Float magnitudes have the same order as their bit patterns, and an integer maximum vectorizes.
    bits = values.view(np.int32)
    for row in range(len(values)):
        max_bits = np.int32(0)
        for column in range(values.shape[1]):
            max_bits = max(max_bits, np.int32(bits[row, column] & 0x7FFFFFFF))
        scales[row] = max(float(np.int32(max_bits).view(np.float32)), MIN_MAGNITUDE) / 127
        inverse_scale = np.float32(1) / scales[row]
        for column in range(values.shape[1]):
            quantized[row, column] = np.int32(np.rint(values[row, column] * inverse_scale))
    return quantized, scales


@kernel
def _dequantize(products: Array, row_scales: Array, column_scales: Array, bias: Array) -> Array:
    """Scale `products`, a float32 view of an int32 matrix, and add `bias`, in place."""
    for row in range(len(products)):
        values, row_scale = products[row], row_scales[row]
        for column in range(len(values)):
            product = np.float32(values[column]).view(np.int32)
            values[column] = np.float32(product) * row_scale * column_scales[column] + bias[column]
    return products
