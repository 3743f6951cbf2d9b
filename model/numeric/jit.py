"""The `kernel` decorator, and a `prefetch` intrinsic for kernels that are bound by memory latency."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


def _define_prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        base_address = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(base_address, [arguments[1]]), ir.IntType(8).as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        read_access, highest_locality, data_cache = int32(0), int32(3), int32(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, read_access, highest_locality, data_cache])

    return numba.void(array, numba.int64), generate_code


# prefetch(array, index), in a kernel: start loading the cache line at a flat index, which may be out of bounds.
prefetch: Any = intrinsic(_define_prefetch)

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
