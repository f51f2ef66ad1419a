"""Operations on the bits of vectors. Most take int32 lanes, each with four bytes or 32 bits of one row."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearkin.simd import emit
from nearkin.simd.emit import I8, I32, I64
from nearkin.simd.forms import FORM
from nearkin.simd.vector import Vector, as_vectors

ONES = 0x01010101


def _bytewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = as_vectors(context, builder, signature, values)
        kind = ir.VectorType(I8, 4 * words[0].type.count)

        def apply(name: str, *arguments: Any) -> Any:
            return emit.call(builder, f"llvm.{name}.{emit.suffix(kind)}", kind, *arguments)

        return builder.bitcast(
            operation(apply, *(builder.bitcast(word, kind) for word in words)), words[0].type
        )

    return codegen


@intrinsic
def outside(_: Any, words: Any, low: Any, high: Any) -> Any:
    """How far each byte is from the range between the same bytes of `low` and `high`."""
    return words(words, low, high), _bytewise(
        lambda apply, x, low, high: apply("umax", apply("usub.sat", x, high), apply("usub.sat", low, x))
    )


@intrinsic
def larger_bytes(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), _bytewise(lambda apply, a, b: apply("umax", a, b))


@intrinsic
def smaller_bytes(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), _bytewise(lambda apply, a, b: apply("umin", a, b))


@intrinsic
def add_bytes(_: Any, sums: Any, words: Any) -> Any:
    """Add each lane's four bytes to its sum."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ones = ir.VectorType(I32, FORM.lanes)([ONES] * FORM.lanes)
        registers = [range(first, first + FORM.lanes) for first in range(0, sums.lanes, FORM.lanes)]
        parts = [
            FORM.step(
                builder, emit.pick(builder, values[0], lanes), emit.pick(builder, values[1], lanes), ones
            )
            for lanes in registers
        ]
        while len(parts) > 1:
            both = ir.VectorType(I32, 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
            parts = [
                builder.shuffle_vector(*pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    return sums(sums, words), codegen


@intrinsic
def byte(_: Any, words: Any, position: Any) -> Any:
    """One of the four bytes of each lane."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, position = as_vectors(context, builder, signature, values)
        eight, low = (words.type([number] * words.type.count) for number in (8, 255))
        return builder.and_(builder.lshr(words, builder.mul(position, eight)), low)

    return words(words, position), codegen


@intrinsic
def add_shared_bits(_: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add to each sum the number of bits that are set both in its lane of `words` and in `word`."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, words, word = as_vectors(context, builder, signature, values)
        name = f"llvm.ctpop.{emit.suffix(sums.type)}"
        return builder.add(sums, emit.call(builder, name, sums.type, builder.and_(words, word)))

    return sums(sums, words, word), codegen


@intrinsic
def bits_of(_: Any, floats: Any) -> Any:
    """The bit patterns of float32 lanes."""
    result = Vector(types.int32, floats.lanes)
    return result(floats), lambda _, builder, __, v: builder.bitcast(v[0], ir.VectorType(I32, floats.lanes))


@intrinsic
def with_bits(_: Any, patterns: Any) -> Any:
    """The float32 lanes whose bit patterns are the whole parts of the float32 numbers in `patterns`."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptosi(values[0], ir.VectorType(I32, patterns.lanes)), values[0].type)

    return patterns(patterns), codegen


@intrinsic
def hashed(_: Any, hashes: Any, values: Any, salts: Any) -> Any:
    """Fold float64 `values` into each lane's hash. Hashes and salts are bit patterns, kept as float64."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(I64, hashes.lanes)
        so_far, bits, factors = (builder.bitcast(argument, kind) for argument in arguments)
        bits = builder.xor(bits, builder.lshr(bits, kind([32] * hashes.lanes)))
        return builder.bitcast(builder.add(so_far, builder.mul(bits, factors)), arguments[0].type)

    return hashes(hashes, values, salts), codegen


@intrinsic
def whole_hash(_: Any, hashes: Any) -> Any:
    """One hash from those of all lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.VectorType(I64, hashes.lanes))
        return emit.call(builder, f"llvm.vector.reduce.add.{emit.suffix(bits.type)}", I64, bits)

    return types.int64(hashes), codegen
