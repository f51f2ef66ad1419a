"""A float vector that kernels can compute with. LLVM fits it to the registers of any processor.

`+`, `-`, `*` and `/` work lane by lane, between two vectors or a vector and a number, and round exactly as
the scalar operation would. Loops use `LANES` float64 lanes on every machine, which fixes the order of sums.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearkin.simd import emit
from nearkin.simd.emit import I8, I32, I64

LANES = 8


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


DOUBLES = Vector(types.float64, LANES)


def _first_vector(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments of a call, with each number spread over the lanes of its first vector."""
    like = _first_vector(signature.args)
    return [
        value
        if isinstance(kind, Vector)
        else emit.splat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            like = _first_vector((left, right))
            return (
                like
                if all(kind == like or isinstance(kind, types.Number) for kind in (left, right))
                else None
            )

        return typer

    @lower_builtin(function, Vector, types.Any)
    @lower_builtin(function, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*as_vectors(context, builder, signature, values))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _convert(builder: Any, vector: Any, source: Any, target: Any) -> Any:
    if vector.type == target:
        return vector
    if isinstance(source, types.Integer):
        return (builder.sitofp if source.signed else builder.uitofp)(vector, target)
    return (builder.fpext if source == types.float32 else builder.fptrunc)(vector, target)


@intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    """The same numbers as float32."""
    result = Vector(types.float32, vector.lanes)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(builder, values[0], vector.dtype, context.get_value_type(result))

    return result(vector), codegen


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A vector of the same type as `like`, with `value` in every lane."""
    return like(like, value), lambda context, builder, *call: as_vectors(context, builder, *call)[1]


@intrinsic
def zeros(_: Any) -> Any:
    return DOUBLES(), lambda context, *_: context.get_value_type(DOUBLES)(None)


def _load_whole(result: Vector) -> Callable[..., Any]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = signature.args[0]
        view = context.make_array(array)(context, builder, values[0])
        stored = ir.VectorType(context.get_data_type(array.dtype), result.lanes)
        loaded = builder.load(emit.address(builder, view.data, values[1], stored), align=1)
        return _convert(builder, loaded, array.dtype, context.get_value_type(result))

    return codegen


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`LANES` elements of a contiguous array from flat position `start`, as float64. All must exist."""
    return DOUBLES(array, types.intp), _load_whole(DOUBLES)


@intrinsic(prefer_literal=True)
def load_floats(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Like `load`, but so many `lanes` of float32."""
    result = Vector(types.float32, lanes.literal_value)
    return result(array, types.intp, lanes), _load_whole(result)


@intrinsic(prefer_literal=True)
def load_doubles(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Like `load`, but so many `lanes`."""
    result = Vector(types.float64, lanes.literal_value)
    return result(array, types.intp, lanes), _load_whole(result)


@intrinsic(prefer_literal=True)
def load_lanes(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Like `load`, but so many `lanes` of the array's own dtype."""
    result = Vector(array.dtype, lanes.literal_value)
    return result(array, types.intp, lanes), _load_whole(result)


@intrinsic
def load_rest(_: Any, array: Any, start: Any) -> Any:
    """Like `load`, with zeros for the elements past the end of the array."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        pointer = emit.address(builder, view.data, values[1], stored)
        left = emit.splat(builder, builder.trunc(builder.sub(view.nitems, values[1]), I32), LANES)
        present = builder.icmp_signed("<", left.type(list(range(LANES))), left)
        name = f"llvm.masked.load.{emit.suffix(stored)}.p0"
        loaded = emit.call(builder, name, stored, pointer, I32(1), present, stored(None))
        return _convert(builder, loaded, array.dtype, context.get_value_type(DOUBLES))

    return DOUBLES(array, types.intp), codegen


def _lanewise(name: str) -> Callable[..., Any]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = as_vectors(context, builder, signature, values)
        return emit.call(builder, f"llvm.{name}.{emit.suffix(vectors[0].type)}", vectors[0].type, *vectors)

    return codegen


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once or twice as suits the machine. For bounds, never for a reported distance."""
    return a(a, b, c), _lanewise("fmuladd")


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    return vector(vector), _lanewise("fabs")


@intrinsic
def root(_: Any, vector: Any) -> Any:
    return vector(vector), _lanewise("sqrt")


@intrinsic
def power(_: Any, vector: Any, exponent: Any) -> Any:
    """A library call for each lane: accurate and slow."""
    return vector(vector, exponent), _lanewise("pow")


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    return vector(vector), _lanewise("floor")


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b. `otherwise` in the rest, and where either is NaN."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = as_vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _first_vector((a, b))(a, b, then, otherwise), codegen


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The lane-by-lane maximum. Where either is NaN it gives `b`."""
    return a(a, b), lambda context, builder, *call: _larger(builder, *as_vectors(context, builder, *call))


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """The lane-by-lane minimum. Where either is NaN it gives `b`."""
    return a(a, b), lambda context, builder, *call: _smaller(builder, *as_vectors(context, builder, *call))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """Fold the upper half of the lanes onto the lower half until one is left."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while half := vector.type.count // 2:
            low = emit.pick(builder, vector, range(half))
            vector = combine(builder, low, emit.pick(builder, vector, range(half, 2 * half)))
        return builder.extract_element(vector, I32(0))

    return codegen


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _reduction(_larger)


@intrinsic
def least(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _reduction(_smaller)


@intrinsic
def lanes_at_most(_: Any, vector: Any, limit: Any) -> Any:
    """An integer whose bit i is set where lane i is at most `limit`."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = builder.fcmp_ordered("<=", *as_vectors(context, builder, signature, values))
        return builder.zext(builder.bitcast(passed, ir.IntType(vector.lanes)), I64)

    return types.int64(vector, limit), codegen


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array of its dtype from flat position `start`. It must fit."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        view = context.make_array(array)(context, builder, values[0])
        builder.store(values[2], emit.address(builder, view.data, values[1], values[2].type), align=1)

    return (types.void(array, types.intp, vector), codegen) if array.dtype == vector.dtype else None


@intrinsic
def pack_bytes(_: Any, vector: Any) -> Any:
    """Eight whole numbers as the eight bytes of an integer, in two's complement, lane 0 lowest."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.fptosi(values[0], ir.VectorType(I32, LANES))
        return builder.bitcast(builder.trunc(whole, ir.VectorType(I8, LANES)), I64)

    return types.int64(vector), codegen
