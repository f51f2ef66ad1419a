"""One multiply-and-add step of the 8-bit product, for each kind of processor.

A step takes three vectors of 32-bit lanes: running sums, four unsigned bytes of a row in each lane, and
four signed bytes of a query in each lane. It adds each lane's four products to its sum, wrapping on overflow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from nearkin.runtime.cpu import target_features
from nearkin.simd import emit
from nearkin.simd.emit import I8, I16


class Form(NamedTuple):
    name: str
    needs: frozenset[str]
    step: Callable[[Any, Any, Any, Any], Any]
    lanes: int  # 32-bit lanes in a register
    tile_rows: int  # A tile is as many rows and queries as keep all their sums in registers.
    tile_queries: int
    query_levels: int  # The largest query byte for which the step is exact.


def _split(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(element, vector.type.count * 32 // element.width))


def _vnni_step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return emit.call(builder, name, sums.type, sums, _split(builder, rows, I8), _split(builder, query, I8))


def _avx2_step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    shorts = ir.VectorType(I16, 16)
    factors = _split(builder, rows, I8), _split(builder, query, I8)
    pairs = emit.call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *factors)
    return builder.add(sums, emit.call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, shorts([1] * 16)))


def _portable_step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    rows, query = _split(builder, rows, I16), _split(builder, query, I16)
    count = rows.type.count
    eight = rows.type([8] * count)
    low = builder.mul(
        builder.and_(rows, rows.type([255] * count)), builder.ashr(builder.shl(query, eight), eight)
    )
    high = builder.mul(builder.lshr(rows, eight), builder.ashr(query, eight))
    # LLVM knows this pattern as a widening sum of adjacent lanes.
    pairs = builder.sext(builder.add(low, high), ir.VectorType(sums.type.element, count))
    even, odd = emit.pick(builder, pairs, range(0, count, 2)), emit.pick(builder, pairs, range(1, count, 2))
    return builder.add(sums, builder.add(even, odd))


# Without VNNI, two products meet in 16 bits: 2 * 255 * 64 is the most that fits.
FORMS = (
    Form("avx512-vnni", frozenset({"avx512f", "avx512vnni"}), _vnni_step, 16, 64, 6, 127),
    Form("avx2", frozenset({"avx2"}), _avx2_step, 8, 16, 4, 64),
    Form("portable", frozenset(), _portable_step, 4, 16, 2, 64),
)
FORM = next(form for form in FORMS if form.needs <= target_features())
