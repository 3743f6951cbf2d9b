"""Two back ends for an exact int8 matrix product. This is the only module that uses torch's private `_int_mm`."""

__lazy_modules__ = ["torch"]

from functools import cache

import numpy as np
import torch
from llvmlite import binding

from qtag.model.runtime.arrays import Array

# float32 represents every integer up to 2**24, so a sum of this many products of int8 values is exact.
_MAX_EXACT_TERMS = 2**24 // 127**2


@cache
def has_vnni() -> bool:
    """Return whether the CPU has AVX-512 VNNI. Without it, `TorchMatmul` is slower than `NumpyMatmul`."""
    try:
        return bool(binding.get_host_cpu_features().get("avx512vnni"))
    except RuntimeError:  # LLVM cannot detect the features of this platform
        return False


class NumpyMatmul:
    """Multiplies int8 matrices by the int8 matrix `weights` in float32, and returns int32."""

    def __init__(self, weights: Array) -> None:
        self._weights = weights.astype(np.float32)

    def __call__(self, values: Array) -> Array:
        products = self._multiply_block(values, 0)
        for start in range(_MAX_EXACT_TERMS, len(self._weights), _MAX_EXACT_TERMS):
            products += self._multiply_block(values, start)
        return products

    def _multiply_block(self, values: Array, start: int) -> Array:
        block = slice(start, start + _MAX_EXACT_TERMS)
        return (values[:, block] @ self._weights[block]).astype(np.int32)


class TorchMatmul:
    """Returns the same products as `NumpyMatmul`, in integer arithmetic. Constructing it imports torch."""

    def __init__(self, weights: Array) -> None:
        self._weights = torch.from_numpy(weights)

    def __call__(self, values: Array) -> Array:
        products = np.empty((len(values), self._weights.shape[1]), np.int32)
        if len(values):
            torch._int_mm(torch.from_numpy(values), self._weights, out=torch.from_numpy(products))
        return products
