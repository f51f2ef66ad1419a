"""Scalar operations that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.simd import emit
from nearkin.simd.emit import I8, I32, I64


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def prefetch(_: Any, array: Any, byte: Any) -> Any:
    """Start fetching the cache line `byte` bytes into a contiguous array. Any offset is harmless."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, values[0]).data, I8.as_pointer())
        read, keep_near, is_data = I32(0), I32(2), I32(1)
        emit.call(
            builder,
            "llvm.prefetch.p0",
            ir.VoidType(),
            builder.gep(data, [values[1]]),
            read,
            keep_near,
            is_data,
        )

    return types.void(array, types.intp), codegen


@intrinsic(prefer_literal=True)
def stack_array(_: Any, dtype: Any, length: Any) -> Any:
    """An uninitialised 1-D array on the calling function's stack, aligned to a cache line."""
    result = types.Array(dtype.dtype, 1, "C")

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(result.dtype)
        data = cgutils.alloca_once(builder, element, size=length.literal_value)
        data.align = 64
        array, size = context.make_array(result)(context, builder), I64(context.get_abi_sizeof(element))
        shape = [I64(length.literal_value)]
        context.populate_array(array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return result(dtype, length), codegen
