"""Operations that pick and move the lanes of a vector. A set of lanes is an integer, with lane 0 lowest."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearkin.runtime.cpu import target_features
from nearkin.simd import emit
from nearkin.simd.emit import I32, I64
from nearkin.simd.vector import Vector

_CAN_COMPRESS = "avx512f" in target_features()


def _mask(builder: Any, bits: Any, lanes: int) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


@intrinsic
def replace(_: Any, vector: Any, chosen: Any, value: Any) -> Any:
    """`vector` with the number `value` in the `chosen` lanes."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = emit.splat(builder, context.cast(builder, values[2], value, vector.dtype), vector.lanes)
        return builder.select(_mask(builder, values[1], vector.lanes), spread, values[0])

    return vector(vector, types.int64, value), codegen


@intrinsic
def first(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, values: builder.extract_element(values[0], I32(0))


@intrinsic
def shifted(_: Any, below: Any, vector: Any) -> Any:
    """`vector` moved up one lane, with the last lane of `below` coming in."""
    order = ir.VectorType(I32, vector.lanes)(list(range(vector.lanes - 1, 2 * vector.lanes - 1)))
    return vector(below, vector), lambda _, builder, __, values: builder.shuffle_vector(*values, order)


@intrinsic
def halved(_: Any, vector: Any) -> Any:
    """The smaller of each lane of the lower half and its partner in the upper."""
    half = vector.lanes // 2

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high = (emit.pick(builder, values[0], range(start, start + half)) for start in (0, half))
        return builder.select(builder.fcmp_ordered("<", low, high), low, high)

    return Vector(vector.dtype, half)(vector), codegen


def _store_chosen(builder: Any, data: Any, at: Any, vector: Any, bits: Any) -> None:
    kind, lanes = vector.type, vector.type.count
    if lanes > 8 and kind.element == ir.DoubleType():  # LLVM miscompiles a compress wider than a register.
        low = builder.and_(bits, I64(255))
        _store_chosen(builder, data, at, emit.pick(builder, vector, range(8)), low)
        rest = emit.pick(builder, vector, range(8, lanes))
        return _store_chosen(
            builder, data, builder.add(at, builder.ctpop(low)), rest, builder.lshr(bits, I64(8))
        )
    name = f"llvm.experimental.vector.compress.{emit.suffix(kind)}"
    # Compressing straight into memory is microcode on some processors, and fifty times slower.
    packed = emit.call(builder, name, kind, vector, _mask(builder, bits, lanes), kind(None))
    used = _mask(builder, builder.sub(builder.shl(I64(1), builder.ctpop(bits)), I64(1)), lanes)
    name = f"llvm.masked.store.{emit.suffix(kind)}.p0"
    emit.call(builder, name, ir.VoidType(), packed, emit.address(builder, data, at, kind), I32(1), used)


@intrinsic
def deal(_: Any, array: Any, vector: Any, left_at: Any, left: Any, right_at: Any, right: Any) -> Any:
    """Write the `left` lanes in a row from flat position `left_at`, and likewise the `right` ones."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        dealt, left_at, left, right_at, right = values[1:]
        if _CAN_COMPRESS:
            _store_chosen(builder, data, left_at, dealt, left)
            _store_chosen(builder, data, right_at, dealt, right)
            return
        for lane in range(vector.lanes):
            goes_left, goes_right = (builder.and_(builder.lshr(b, I64(lane)), I64(1)) for b in (left, right))
            with builder.if_then(
                builder.trunc(builder.or_(goes_left, goes_right), ir.IntType(1)), likely=True
            ):
                at = builder.select(builder.trunc(goes_left, ir.IntType(1)), left_at, right_at)
                builder.store(builder.extract_element(dealt, I32(lane)), builder.gep(data, [at]))
            left_at, right_at = builder.add(left_at, goes_left), builder.add(right_at, goes_right)

    return types.void(array, vector, types.intp, types.int64, types.intp, types.int64), codegen
