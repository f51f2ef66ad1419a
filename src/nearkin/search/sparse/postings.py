"""An inverted index: for each column, the rows that have a value in it.

Going through a query's columns adds up its overlap with every row, in float32. A column that many rows have
is kept as a plain vector instead, which is quicker to add and about as small.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin.metrics import Overlap
from nearkin.metrics.cosine import AsIs, safely_scaled
from nearkin.runtime.arrays import aligned_empty
from nearkin.runtime.jit import Array, inline, kernel
from nearkin.search.inputs import Matrix
from nearkin.search.sparse.rows import SparseRows
from nearkin.simd import vector

GROUP = 32  # Rows whose overlaps are looked at together.
_COMMON = 12  # A column is common if one row in this many has it.
_TINY = 2.0**-60  # Smaller weights are raised to this, so that no product underflows.
_COSINE, _MASS, _PRODUCT = Overlap.COSINE.value, Overlap.MASS.value, Overlap.PRODUCT.value


class Postings(NamedTuple):
    offsets: Array  # Column c owns `rows[offsets[c] : offsets[c + 1]]`, unless it is common.
    rows: Array
    weights: Array
    slots: Array  # Each column's place in `common`, or -1.
    common: Array
    sizes: Array  # Each row's size, padded to whole groups.
    by_mass: bool  # Overlaps add the smaller of two weights, and not their product.


class Terms(NamedTuple):
    """Rows or queries, as the index weighs them."""

    weights: Array
    sizes: Array


def weigh(matrix: SparseRows, overlap: Overlap) -> Terms:
    terms = Terms(np.empty(len(matrix.values), np.float32), np.empty(len(matrix.offsets) - 1))
    _weigh(matrix.offsets, matrix.values, overlap.value, *terms)
    return terms


@kernel
def _weigh(offsets: Array, values: Array, overlap: int, weights: Array, sizes: Array) -> None:
    for row in range(len(sizes)):
        own, own_weights = values[offsets[row] : offsets[row + 1]], weights[offsets[row] : offsets[row + 1]]
        if overlap == _COSINE:
            scaled, square = safely_scaled(AsIs(False), own)
            sizes[row], factor = math.sqrt(square) / scaled.scale, 1 / math.sqrt(square) if square else 0.0
            for entry in range(len(own)):
                weight = max(abs(own[entry]) * scaled.scale * factor, _TINY)
                own_weights[entry] = math.copysign(weight, own[entry]) if own[entry] else 0.0
        elif overlap == _PRODUCT:
            sizes[row] = 0.0
            for entry in range(len(own)):
                own_weights[entry] = own[entry]
        else:
            size = 0.0
            for entry in range(len(own)):
                weight = abs(own[entry]) if overlap == _MASS else np.float64(own[entry] != 0)
                own_weights[entry], size = max(weight, _TINY) if weight else 0.0, size + weight
            sizes[row] = size


def invert(matrix: SparseRows, columns: Array, width: int, overlap: Overlap) -> Postings:
    """`columns` stands in for the matrix's own, and is below `width`."""
    weights, sizes = weigh(matrix, overlap)
    offsets = matrix.offsets.astype(np.int32) if len(columns) < 2**31 else matrix.offsets
    by_column = csr_array((weights, columns, offsets), (len(sizes), width)).tocsc().T
    return as_postings(by_column, sizes, overlap is Overlap.MASS)


def as_postings(by_column: Matrix, sizes: Array, by_mass: bool = False) -> Postings:
    """From a CSR matrix that has a row for each column, whose arrays it may share."""
    padded, weights = -(-len(sizes) // GROUP) * GROUP, by_column.data.astype(np.float32, copy=False)
    is_common = np.diff(by_column.indptr) >= padded / _COMMON
    common = aligned_empty((int(is_common.sum()), padded), np.float32)
    common.fill(0)
    for slot, column in enumerate(np.flatnonzero(is_common).tolist()):
        entries = slice(by_column.indptr[column], by_column.indptr[column + 1])
        common[slot].put(by_column.indices[entries], weights[entries])
    slots = np.where(is_common, np.cumsum(is_common) - 1, -1).astype(np.int32)
    offsets, rows = (
        by_column.indptr.astype(np.int64),
        by_column.indices.astype(np.int32, copy=False).view(np.uint32),
    )
    return Postings(
        offsets, rows, weights, slots, common, np.resize(sizes.astype(np.float64), padded), by_mass
    )


@inline
def add_overlaps(
    postings: Postings, columns: Array, weights: Array, overlaps: Array, slots: Array, factors: Array
) -> None:
    """Add a query's overlap with each row to `overlaps`. The last two arrays are scratch."""
    commons = 0
    for term in range(len(columns)):
        column, weight = columns[term], weights[term]
        if postings.slots[column] >= 0:
            slots[commons], factors[commons], commons = postings.slots[column], weight, commons + 1
            continue
        start, stop = postings.offsets[column], postings.offsets[column + 1]
        rows, own = postings.rows[start:stop], postings.weights[start:stop]
        if postings.by_mass:
            for entry in range(len(rows)):
                overlaps[rows[entry]] += min(own[entry], weight)
        else:
            for entry in range(len(rows)):
                overlaps[rows[entry]] += own[entry] * weight
    for start in range(0, len(overlaps) if commons else 0, GROUP):
        sums: Any = vector.load_floats(overlaps, start, GROUP)
        for term in range(commons):
            part = vector.load_floats(postings.common, slots[term] * len(overlaps) + start, GROUP)
            sums = sums + (vector.smaller(part, factors[term]) if postings.by_mass else part * factors[term])
        vector.store(overlaps, start, sums)
