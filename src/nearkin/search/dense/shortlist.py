"""Rows that passed the filter and wait for their float64 check.

A check reads a whole row from memory, and most rows that pass early in a scan are beaten later. So they wait,
while their upper bounds alone tighten the filter, and are checked only if they still stand at the end or
when the list is full.
"""

from typing import Any

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.arrays import CACHE_LINE
from nearkin.runtime.jit import Array, Scalar, as_int, inline, routine
from nearkin.search.collector import Collector
from nearkin.search.dense import bounds
from nearkin.search.dense.batch import Batch
from nearkin.search.dense.rounding import UNBOUNDED
from nearkin.search.dense.table import Table
from nearkin.simd import vector
from nearkin.simd.machine import count_bits, prefetch
from nearkin.simd.product import BLOCK

_LANES = 32
_SPARE = BLOCK + _LANES  # Past its review a list takes the rest of a block, then padding to a whole vector.
_FETCH_AHEAD_BYTES = 4096
_CROWD = 16
_OCTAVE, _CLOSE = 2**23, 2**11  # In the bits of a float32: a factor of 2, and of 1.0002.


def capacity(k: int, rows: int, words: int = 0) -> int:
    """Room for the rows that wide data leaves in doubt, which can be ten times k, and more if it is noise."""
    room = min(16 * k + 256 + 2 * words, rows + BLOCK) + 2 * _SPARE
    return room // BLOCK * BLOCK + 16  # An odd number of cache lines spreads the lists over the cache.


@inline
def start(query: Any, batch: Batch, k: int) -> None:
    query["waiting"], query["crowd"] = 0, _CROWD
    query["review_at"] = min(4 * k + 16, batch.rows.shape[1] - _SPARE)


@inline
def add(batch: Batch, number: int, row: int, lower: float, upper: float) -> None:
    query = batch.queries[number]
    slot = np.uint32(query["waiting"])
    batch.lowers[number, slot], batch.uppers[number, slot], batch.rows[number, slot] = lower, upper, row
    query["waiting"] = slot + 1


@routine
def tighten(query: Any, uppers: Array, count: int, k: int) -> Scalar:
    """Narrow the bound to about the k-th smallest of `uppers[:count]`, and return that cut.

    Any cut with k values at or below it is sound, so the search for one stops as soon as it is close.
    """
    cut = query["bound"]
    if not 0 < k <= count:
        return cut
    vector.store(uppers, count, vector.larger(vector.load_floats(uppers, 0, _LANES), np.inf))  # Padding.
    # Positive floats sort as their bits do, and bisecting the bits crosses orders of magnitude quickly.
    too_low: Scalar = 0
    enough: Scalar = np.int64(np.float32(cut).view(np.int32))
    # The first guess is a little below the last cut or, with none, a few times the size of a typical row.
    stride = _OCTAVE // 2 if cut < UNBOUNDED else 58 * _OCTAVE
    while enough - too_low > _CLOSE:
        middle = max((too_low + enough) >> 1, enough - stride)
        guess, below = np.int32(middle).view(np.float32), 0
        for first in range(0, count, _LANES):
            below += count_bits(vector.lanes_at_most(vector.load_floats(uppers, first, _LANES), guess))
        too_low, enough, cut = (too_low, middle, guess) if below >= k else (middle, enough, cut)
        if k <= below <= k + k // 8:
            break
        stride = min(4 * stride, enough)
    bounds.narrow(query, cut)
    return cut


@inline
def _drop_beaten(batch: Batch, number: int) -> None:
    query = batch.queries[number]
    lowers, uppers, rows = batch.lowers[number], batch.uppers[number], batch.rows[number]
    kept, bound = np.uint64(0), query["bound"]
    for slot in range(query["waiting"]):
        lower = lowers[slot]
        lowers[kept], uppers[kept], rows[kept] = lower, uppers[slot], rows[slot]
        kept += np.uint64(lower <= bound)
    query["waiting"] = kept


@inline
def _move_to_end(batch: Batch, number: int, cut: float) -> Scalar:
    """Move the rows whose upper is at most `cut` to the end of the list, and return where they start."""
    lowers, uppers, rows = batch.lowers[number], batch.uppers[number], batch.rows[number]
    others = np.uint64(0)
    for slot in range(batch.queries[number]["waiting"]):
        upper = uppers[slot]
        lowers[slot], lowers[others] = lowers[others], lowers[slot]
        uppers[slot], uppers[others] = uppers[others], upper
        rows[slot], rows[others] = rows[others], rows[slot]
        others += np.uint64(upper > cut)
    return np.int64(others)


@inline
def fetch_row(rows: Array, row: int) -> None:
    for byte in range(0, min(rows.strides[0], _FETCH_AHEAD_BYTES) + CACHE_LINE - 1, CACHE_LINE):
        prefetch(rows, row * rows.strides[0] + byte)


@inline
def _check(formula: Formula, table: Table, values: Array, rows: Array, best: Collector, number: int) -> None:
    ahead = min(_FETCH_AHEAD_BYTES // table.rows.strides[0], 16) + 1
    for slot in range(-ahead, len(rows)):
        if slot + ahead < len(rows):
            fetch_row(table.rows, as_int(rows[slot + ahead]))
        if slot >= 0:
            row: Scalar = np.int64(rows[slot])
            best.offer(number, formula.distance(values, table.rows[row]), row)


@routine
def review(formula: Formula, table: Table, batch: Batch, best: Collector, number: int, final: Scalar) -> int:
    """Cut the query's list down, to nothing if this is the `final` time. Returns the number of checks."""
    query, k = batch.queries[number], best.rows.shape[1]
    room = batch.rows.shape[1] - _SPARE
    cut = tighten(query, batch.uppers[number], as_int(query["waiting"]), k)
    _drop_beaten(batch, number)
    checks = 0
    while query["waiting"] > (0 if final else room // 2):
        # The likeliest k go first: their true distances rule out many of the rest.
        stop = query["waiting"]
        first = _move_to_end(batch, number, cut) if stop > k + 4 and not checks else 0
        first = 0 if first == stop else first
        if not first:
            query["crowd"] = 1  # The filter cannot tell these rows apart, so a list would only add cost.
        _check(formula, table, batch.values[number], batch.rows[number, first:stop], best, number)
        checks += stop - first
        query["waiting"] = first
        bounds.narrow(query, formula.reach(best.bounds[number], batch.values[number]) * table.frame.zoom)
        _drop_beaten(batch, number)
    query["review_at"] = min(2 * query["waiting"] + k + 16, room)
    return checks
