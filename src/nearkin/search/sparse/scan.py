"""Sparse search through the inverted index.

A query's overlap with a row, rounded upward, gives a lower bound on their distance. The groups of rows with
the k best bounds are checked first, by the metric's own distance, and then any others still in reach.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula, Metric, Overlap
from nearkin.runtime.jit import Array, Scalar, inline, kernel, routine
from nearkin.search.collector import Collector, Goal, new_collector
from nearkin.search.inputs import Matrix
from nearkin.search.scan import CYCLES_PER_CALL, Pause, Scan, drive
from nearkin.search.sorting import PADDING, kth_least
from nearkin.search.sparse.postings import GROUP, Postings, Terms, add_overlaps, invert, weigh
from nearkin.search.sparse.rows import SparseRows, as_sparse_rows
from nearkin.simd import vector
from nearkin.simd.lanes import deal
from nearkin.simd.machine import count_bits, lowest_bit

_FEW_TERMS = 256


class _Index(NamedTuple):
    rows: SparseRows | None  # None where the bound from an overlap is the distance itself.
    size: int
    postings: Postings
    extreme_sizes: Array  # The least and the greatest, repeated to fill a group.
    squares: bool
    exact: bool  # Overlaps have no error, as where they are small whole numbers.


class _Batch(NamedTuple):
    queries: SparseRows
    columns: Array  # Their columns, as the index numbers them.
    terms: Terms
    signed: bool  # Terms of an overlap may cancel, so its error is not relative to it.
    # Scratch:
    overlaps: Array
    groups: Array  # The groups to look at, and each one's least bound.
    leasts: Array
    listed: Array
    slots: Array
    factors: Array
    lowers: Array
    rivals: Array


class SparseScan(Scan):
    """`used` lists the columns that the index has, if it numbers them anew."""

    def __init__(
        self,
        metric: Metric,
        postings: Postings,
        size: int,
        rows: SparseRows | None = None,
        used: Array | None = None,
    ) -> None:
        assert metric.overlap
        self._formula, self._overlap, self._used = metric.formula, metric.overlap, used
        extremes = np.resize([postings.sizes.min(), postings.sizes.max()], GROUP)
        exact = rows is None or bool(metric.overlap is Overlap.COUNT and extremes[1] < 2**24)
        rows = None if exact and metric.binary else rows
        self._index = _Index(rows, size, postings, extremes, metric.overlap_squares, exact)
        self._signed = not exact and bool(postings.weights.min(initial=0) < 0)
        self._seconds = (
            np.square(np.diff(postings.offsets), dtype=float).sum() / size + size / 8
        ) * 3e-10 + 3e-6

    @classmethod
    def of(cls, metric: Metric, rows: Matrix) -> "SparseScan":
        assert metric.overlap
        own = as_sparse_rows(rows)
        used, columns, width = None, own.columns, rows.shape[1]
        if width > 4 * rows.nnz + 2**20:  # As with hashed features. The last column stands for all unused.
            used, inverse = np.unique(np.append(own.columns, width), return_inverse=True)
            columns, width = inverse[:-1].astype(np.int32), len(used)
        return cls(metric, invert(own, columns, width, metric.overlap), rows.shape[0], own, used)

    def seconds(self, queries: int) -> float:
        return queries * self._seconds

    def batch_size(self, k: int) -> int:
        return min(2**17 // (k + 1) + 1, 256)

    def collect(
        self, data: Matrix, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        queries, padded = as_sparse_rows(data), len(self._index.postings.sizes)
        columns, terms = queries.columns, weigh(queries, self._overlap)
        if self._used is not None:
            places = np.searchsorted(self._used, columns)
            columns = np.where(self._used[places] == columns, places, len(self._used) - 1).astype(np.int32)
        groups, commons = padded // GROUP, len(self._index.postings.common)
        batch = _Batch(
            queries,
            columns,
            terms,
            self._signed or bool(terms.weights.min(initial=0) < 0),
            np.zeros(padded, np.float32),
            np.empty(groups, np.int64),
            np.empty(groups + PADDING),
            np.zeros(groups, bool),
            np.empty(commons, np.int64),
            np.empty(commons, np.float32),
            np.empty(GROUP),
            np.empty(min(goal.k, groups) * GROUP + PADDING),
        )
        room = 16 * len(numbers) + GROUP
        return drive(
            lambda first, best: _sweep(self._formula, self._index, batch, first, best),
            len(numbers),
            new_collector(goal, numbers, room),
            room,
            pause,
        )


@inline
def _list_groups(postings: Postings, columns: Array, batch: _Batch) -> tuple[int, int]:
    """List the groups that the columns touch, or all if that is quicker. Returns their count and the work."""
    entries = 0
    for column in columns:
        entries += postings.offsets[column + 1] - postings.offsets[column]
    if entries > len(batch.groups) or len(columns) > _FEW_TERMS:
        for group in range(len(batch.groups)):
            batch.groups[group] = group
        return len(batch.groups), entries
    count = 0
    for column in columns:
        for row in postings.rows[postings.offsets[column] : postings.offsets[column + 1]]:
            if not batch.listed[row // GROUP]:
                batch.listed[row // GROUP], batch.groups[count], count = True, row // GROUP, count + 1
    return count, entries


@inline
def _lowers(formula: Formula, index: _Index, batch: _Batch, query: int, overlaps: Any, sizes: Any) -> Any:
    terms = batch.queries.offsets[query + 1] - batch.queries.offsets[query]
    error = 0.0 if index.exact else (terms + 8) * 2.0**-22
    upward = overlaps + error if batch.signed else overlaps * (1 + error)
    return formula.from_overlap(upward, batch.terms.sizes[query], sizes)


@inline
def _group_lowers(formula: Formula, index: _Index, batch: _Batch, query: int, group: int) -> Any:
    overlaps = vector.load_doubles(batch.overlaps, group * GROUP, GROUP)
    return _lowers(
        formula,
        index,
        batch,
        query,
        overlaps,
        vector.load_doubles(index.postings.sizes, group * GROUP, GROUP),
    )


@inline
def _limit(index: _Index, best: Collector, query: int) -> Scalar:
    return best.bounds[query] ** 2 if index.squares else best.bounds[query]


@inline
def _distance(
    formula: Formula, batch: _Batch, query: int, rows: SparseRows | None, row: int, lane: int
) -> float:
    if rows is None:
        return batch.lowers[lane]
    return formula.distance(batch.queries.row(query), rows.row(row))


@routine
def _check(
    formula: Formula,
    index: _Index,
    batch: _Batch,
    query: int,
    group: int,
    done: float,
    cut: float,
    best: Collector,
) -> int:
    """Offer the group's rows with bounds in (`done`, `cut`]. Returns how many, or -1 if out of room."""
    if not best.can_take(GROUP):
        return -1
    lowers, limit, checks = _group_lowers(formula, index, batch, query, group), _limit(index, best, query), 0
    passing = vector.lanes_at_most(lowers, min(cut, limit))
    if not best.keeps_tie(query, group * GROUP):  # A tie would lose to a lower row.
        passing &= ~vector.lanes_at_most(limit - lowers, 0.0) if not index.squares else -1
    passing &= ~vector.lanes_at_most(lowers, done) if done > -math.inf else -1
    vector.store(batch.lowers, 0, lowers)
    while passing:
        lane, passing = lowest_bit(passing), passing & (passing - 1)
        row = group * GROUP + lane
        if row < index.size:
            best.offer(query, _distance(formula, batch, query, index.rows, row, lane), row)
            checks += 1
    return checks


@inline
def _kth_below(
    formula: Formula, index: _Index, batch: _Batch, query: int, count: int, k: int, cut: float
) -> float:
    """The k-th least distance among those below `cut`, which under k groups have. It spares the heap."""
    size, under = 0, np.nextafter(cut, -math.inf)
    for place in range(count):
        group = batch.groups[place]
        if batch.leasts[place] < cut:
            lowers = _group_lowers(formula, index, batch, query, group)
            below = vector.lanes_at_most(lowers, under)
            deal(batch.rivals, lowers, size, below, size, 0)
            size += count_bits(below)
    return kth_least(batch.rivals, size, k)


@inline
def _check_all(
    formula: Formula, index: _Index, batch: _Batch, query: int, count: int, best: Collector
) -> int:
    """Returns the number of checks, or -1 if `best` ran out of room."""
    k, checks = best.rows.shape[1], 0
    for place in range(count):
        batch.leasts[place] = vector.least(_group_lowers(formula, index, batch, query, batch.groups[place]))
    first_cut = kth_least(batch.leasts, count, k) if k else math.inf
    if k and index.rows is None:
        first_cut = min(first_cut, _kth_below(formula, index, batch, query, count, k, first_cut))
    for done, cut in ((-math.inf, first_cut), (first_cut, math.inf)):
        for place in range(count if done < math.inf and cut > -math.inf else 0):
            if batch.leasts[place] <= min(cut, _limit(index, best, query)):
                more = _check(formula, index, batch, query, batch.groups[place], done, cut, best)
                if more < 0:
                    return -1
                checks += more
    # With no overlap, a bound only rises or only falls with the row's size.
    sizes = vector.load_doubles(index.extreme_sizes, 0, GROUP)
    untouched = vector.least(_lowers(formula, index, batch, query, vector.filled(sizes, 0.0), sizes))
    for group in range(
        len(batch.groups) if count < len(batch.groups) and untouched <= _limit(index, best, query) else 0
    ):
        if not batch.listed[group]:
            more = _check(formula, index, batch, query, group, -math.inf, math.inf, best)
            if more < 0:
                return -1
            checks += more
    return checks


@kernel
def _sweep(formula: Formula, index: _Index, batch: _Batch, first: int, best: Collector) -> int:
    cycles = 0
    for query in range(first, len(best.bounds)):
        if cycles > CYCLES_PER_CALL:
            return query
        start, stop = batch.queries.offsets[query], batch.queries.offsets[query + 1]
        columns, bound, spilled = batch.columns[start:stop], best.bounds[query], best.spilled[0]
        count, entries = _list_groups(index.postings, columns, batch)
        add_overlaps(
            index.postings,
            columns,
            batch.terms.weights[start:stop],
            batch.overlaps,
            batch.slots,
            batch.factors,
        )
        checks = _check_all(formula, index, batch, query, count, best)
        for group in batch.groups[:count]:
            batch.listed[group] = False
            vector.store(
                batch.overlaps, group * GROUP, vector.filled(vector.load_floats(batch.overlaps, 0, GROUP), 0)
            )
        if checks < 0:
            best.forget(query, bound, spilled)
            return query
        cycles += 2 * entries + 20 * count + (40 * len(columns) * (index.rows is not None) + 200) * checks
    return len(best.bounds)
