"""Chooses the cells that each query visits.

A query near the edge of its home cell has other centres almost as near, and its neighbours are likely to be
in their cells. So the cell whose centre ranks r-th after the home's is visited while

    (its squared distance / the home's - 1) * r ** 0.7  <=  effort.

At equal recall that scans a quarter to a half fewer rows than a fixed number of cells does.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, Scalar, as_int, inline, routine
from nearkin.search.dense import bounds, visits
from nearkin.search.dense.batch import Batch, multiply_group
from nearkin.search.dense.table import NORM, SCALE, Table
from nearkin.simd import vector
from nearkin.simd.machine import lowest_bit, stack_array
from nearkin.simd.product import BLOCK

TOGETHER = 24  # Queries that are measured against the centres at once.
FIRST, LATER = range(2)  # Whether a cell is the first that a query comes to.
_RANK_POWER = 0.7


class Routes(NamedTuple):
    effort: float
    least_rows: int  # Whatever the effort, a query goes on until its cells hold so many.
    visitors: Array  # (cells, 2, words): a bit for each query, under FIRST or LATER.
    pending: Array  # A bit for each cell that has visitors.
    squares: Array  # (TOGETHER, centres padded to blocks): scratch.
    # Each query's probe about the origin, as in a `Batch`:
    probes: Array
    codes: Array
    starts: Array


def rank_weights(cells: int) -> Array:
    return np.arange(cells) ** _RANK_POWER


@inline
def _book(routes: Routes, cell: int, query: int) -> None:
    routes.visitors[cell, LATER, query >> 6] |= 1 << (query & 63)
    routes.pending[cell >> 6] |= 1 << (cell & 63)


@inline
def next_cell(routes: Routes, cell: int) -> int:
    """The first that is pending, or the number of cells if none is. None before `cell` may be."""
    for word in range(cell >> 6, len(routes.pending)):
        if routes.pending[word]:
            return (word << 6) + lowest_bit(routes.pending[word])
    return len(routes.visitors)


@inline
def copy_probe(source: Any, slot: int, target: Any, place: int) -> None:
    """Between `Routes` and a `Batch`."""
    target.probes[place], target.starts[place] = source.probes[slot], source.starts[slot]
    codes, copy = source.codes[slot], target.codes[place]
    for word in range(len(codes)):
        copy[word] = codes[word]


@inline
def _choose(routes: Routes, sizes: Array, weights: Array, squares: Array, query: int, floor: float) -> None:
    """Take cells nearest first. Each lane keeps the least of its centres, so the next is quick to find."""
    leasts = stack_array(np.float32, BLOCK)
    folded = vector.load_floats(squares, 0, BLOCK)
    for start in range(BLOCK, len(squares), BLOCK):
        folded = vector.smaller(folded, vector.load_floats(squares, start, BLOCK))
    vector.store(leasts, 0, folded)
    home, rows, first = max(vector.least(folded), floor), 0, len(sizes)
    for rank in range(len(sizes)):
        folded = vector.load_floats(leasts, 0, BLOCK)
        least = vector.least(folded)
        if not least < np.inf or (
            rows >= routes.least_rows and (least - home) * weights[rank] > routes.effort * home
        ):
            break
        cell = lane = lowest_bit(vector.lanes_at_most(folded, least))
        while squares[cell] != least:
            cell += BLOCK
        _book(routes, cell, query)
        rows, first = rows + sizes[cell], min(first, cell)
        squares[cell] = np.inf
        rest: Scalar = np.float32(np.inf)
        for other in range(lane, len(squares), BLOCK):
            rest = min(rest, squares[other])
        leasts[lane] = rest
    if rows:
        routes.visitors[first, FIRST, query >> 6] ^= 1 << (query & 63)
        routes.visitors[first, LATER, query >> 6] ^= 1 << (query & 63)


@routine
def route(
    centres: Table,
    sizes: Array,
    weights: Array,
    routes: Routes,
    batch: Batch,
    first: int,
    last: int,
    dots: Array,
) -> None:
    """Book the visits of the queries from `first` to `last`."""
    count = last - first
    for slot in range(count):
        visits.add_probe(centres, as_int(0), batch, first + slot, slot)
        copy_probe(batch, slot, routes, first + slot)
    for block in range(len(centres.blocks)):
        multiply_group(centres, block, batch, 0, count, dots)
        terms = centres.terms[block]
        scales, norms = bounds.load_terms(terms, SCALE), bounds.load_terms(terms, NORM)
        for slot in range(count):
            probe = batch.probes[slot]
            excess = bounds.excess(probe, scales, norms, vector.load_floats(dots, slot * BLOCK, BLOCK))
            vector.store(routes.squares[slot], block * BLOCK, excess + probe["norm"])
    for slot in range(count):
        # Rounding blurs distances this short, so no home counts as nearer.
        floor = batch.probes[slot]["norm"] * np.float32(2.0**-13)
        _choose(routes, sizes, weights, routes.squares[slot], first + slot, floor)
