"""Small helpers for writing IR."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    """A vector with `scalar` in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
    return pick(builder, vector, [0] * lanes)


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    """A vector of the given lanes of another."""
    lanes = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(vector: Any) -> str:
    """How LLVM spells a vector type in the name of an intrinsic."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def address(builder: Any, base: Any, offset: Any, of: Any) -> Any:
    """A pointer to an `of` that lies `offset` elements after `base`."""
    return builder.bitcast(builder.gep(base, [offset]), of.as_pointer())
