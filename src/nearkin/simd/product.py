"""The integer product of a block of 8-bit rows with a few 8-bit queries.

Four columns make a 32-bit word. Rows are stored in strips of shape (words, STRIP), so that one vector load
fetches the same word of many rows. Queries are stored one after another, and each word is broadcast.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.simd import emit
from nearkin.simd.emit import I32, I64
from nearkin.simd.forms import FORM

STRIP = 16
BLOCK = 64
TILE_QUERIES = FORM.tile_queries


def _emit_tile(builder: Any, words: Any, rows: Any, queries: Any, starts: Any, out: Any, count: int) -> None:
    """Multiply FORM.tile_rows rows by `count` queries, with every sum in a register."""
    register = ir.VectorType(I32, FORM.lanes)
    first_rows = range(0, FORM.tile_rows, FORM.lanes)
    sums = {}
    for query in range(count):
        start = emit.splat(builder, builder.load(builder.gep(starts, [I64(query)])), FORM.lanes)
        for row in first_rows:
            sums[query, row] = cgutils.alloca_once_value(builder, start)
    with cgutils.for_range(builder, words) as loop:
        loaded = {}
        for row in first_rows:
            word = builder.add(builder.mul(words, I64(row // STRIP)), loop.index)
            offset = builder.add(builder.mul(word, I64(STRIP)), I64(row % STRIP))
            loaded[row] = builder.load(emit.address(builder, rows, offset, register), align=4)
        for query in range(count):
            word = builder.add(builder.mul(words, I64(query)), loop.index)
            spread = emit.splat(builder, builder.load(builder.gep(queries, [word])), FORM.lanes)
            for row in first_rows:
                slot = sums[query, row]
                builder.store(FORM.step(builder, builder.load(slot), loaded[row], spread), slot)
    for (query, row), slot in sums.items():
        builder.store(
            builder.load(slot), emit.address(builder, out, I64(query * BLOCK + row), register), align=4
        )


@intrinsic
def multiply_block(_: Any, block: Any, queries: Any, starts: Any, out: Any) -> Any:
    """Set `out[q * BLOCK + r]` to `starts[q]` plus the dot product of query q and row r.

    All arrays are contiguous int32: `block` is (BLOCK // STRIP, words, STRIP) of unsigned bytes, `queries`
    is (count, words) of signed bytes, and `out` has room for count * BLOCK.
    """

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        views = [
            context.make_array(kind)(context, builder, v)
            for kind, v in zip(signature.args, values, strict=True)
        ]
        count, words = cgutils.unpack_tuple(builder, views[1].shape)
        in_tiles = builder.sub(count, builder.urem(count, I64(TILE_QUERIES)))
        for first, last, step in (I64(0), in_tiles, TILE_QUERIES), (in_tiles, count, 1):
            with (
                cgutils.for_range_slice(builder, I64(0), I64(BLOCK), I64(FORM.tile_rows)) as (row, _),
                cgutils.for_range_slice(builder, first, last, I64(step)) as (query, _),
            ):
                corner = builder.add(builder.mul(query, I64(BLOCK)), row)
                offsets = builder.mul(row, words), builder.mul(query, words), query, corner
                pointers = [
                    builder.gep(view.data, [offset]) for view, offset in zip(views, offsets, strict=True)
                ]
                _emit_tile(builder, words, pointers[0], pointers[1], pointers[2], pointers[3], step)

    return types.void(block, queries, starts, out), codegen


@intrinsic
def dot_lines(_: Any, a: Any, b: Any) -> Any:
    """The dot product of the signed bytes, none of them -128, in two int32 arrays of whole cache lines."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        views = [
            context.make_array(kind)(context, builder, v)
            for kind, v in zip(signature.args, values, strict=True)
        ]
        register, as_bytes = ir.VectorType(I32, FORM.lanes), ir.VectorType(emit.I8, 4 * FORM.lanes)
        sums = cgutils.alloca_once(builder, register)
        builder.store(register(None), sums)
        with cgutils.for_range_slice(builder, I64(0), views[0].nitems, I64(FORM.lanes)) as (word, _):
            left, right = (
                builder.load(emit.address(builder, view.data, word, as_bytes), align=4) for view in views
            )
            # With the sign moved to one side, two products fit in 16 bits under every form.
            negative = builder.icmp_signed("<", left, as_bytes(None))
            factors = (
                builder.select(negative, builder.sub(as_bytes(None), own), own) for own in (left, right)
            )
            step = FORM.step(
                builder, builder.load(sums), *(builder.bitcast(own, register) for own in factors)
            )
            builder.store(step, sums)
        return emit.call(builder, f"llvm.vector.reduce.add.{emit.suffix(register)}", I32, builder.load(sums))

    return types.int32(a, b), codegen
