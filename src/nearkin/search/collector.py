"""Keeps the neighbours found so far for a batch of queries.

One structure serves three kinds of search, so that each traversal is written and compiled once:

- the k nearest: a heap for each query, whose top is the bound;
- the k nearest with ties: rows at exactly the bound that do not fit in the heap go to a shared spill list;
- a radius: no heap, a fixed bound, and everything spills.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, kernel, kernel_methods
from nearkin.search import heap, sorting
from nearkin.search.results import Neighborhoods

MAX_SPILL = 2**19  # A batch of queries with more entries than this past their heaps is cut into smaller ones.
_FEW = 24
_SPILLED = np.dtype([("distance", np.float64), ("row", np.int32), ("query", np.int32)], align=True)
_NO_SPILL = np.empty(0, _SPILLED)


class Goal(NamedTuple):
    """What to find: the `k` nearest, with or without `ties`, or (k = 0) all within each query's radius.

    With both k and `radii`, it is the k nearest of the rows within them.
    """

    k: int
    ties: bool = False
    radii: Array | None = None
    ordered: bool = True  # Without this, only the farthest of the k nearest is sure of its place.
    exact: bool = False  # No approximate index may serve it.


@kernel_methods
class Collector(NamedTuple):
    bounds: Array  # No row farther than this can be a neighbour of the query.
    distances: Array  # (queries, k) heaps. A free slot holds an infinite distance.
    rows: Array
    taken: Array  # Each heap's slots in use. They fill from the last, which builds a heap in linear time.
    spill: Array  # Empty unless the goal is ties or a radius.
    spilled: Array  # The number of entries in `spill`, as a one-element array.

    def offer(self, query: int, distance: float, row: int) -> None:
        if distance > self.bounds[query]:
            return
        distances, rows = self.distances[query], self.rows[query]
        free = len(rows) - self.taken[query]
        if len(rows) and heap.precedes(distance, row, distances[0], rows[0]):
            slot = max(free - 1, 0)
            displaced = distances[slot], rows[slot]
            heap.sink(distances, rows, len(rows), slot, distance, row)
            self.bounds[query], self.taken[query] = min(distances[0], self.bounds[query]), len(rows) - slot
            distance, row = displaced
        if len(self.spill) and distance <= self.bounds[query] and distance < math.inf:
            entry = self.spill[self.spilled[0]]
            entry["distance"], entry["row"], entry["query"] = distance, row, query
            self.spilled[0] += 1

    def can_take(self, offers: int) -> bool:
        """Callers must ask before they offer, and stop for `with_room` if the answer is no."""
        return len(self.spill) == 0 or self.spilled[0] + offers <= len(self.spill)

    def keeps_tie(self, query: int, row: int) -> bool:
        """Whether a row at exactly the query's bound would be kept."""
        return len(self.spill) > 0 or row < self.rows[query, 0]

    def forget(self, query: int, bound: float, spilled: int) -> None:
        """Undo all offers for a query. They must be the only ones since the count was `spilled`."""
        for slot in range(self.rows.shape[1]):
            self.distances[query, slot], self.rows[query, slot] = math.inf, 0
        self.bounds[query], self.taken[query], self.spilled[0] = bound, 0, spilled


def new_collector(goal: Goal, queries: Array, room: int) -> Collector:
    """A collector for the numbered `queries` that can take at least `room` offers."""
    shape = len(queries), goal.k
    distances = np.empty(shape)
    distances.fill(np.inf)
    bounds = distances[:, 0].copy() if goal.radii is None else goal.radii[queries]
    spill = np.empty(2 * room, _SPILLED) if goal.ties or not goal.k else _NO_SPILL
    counts = np.zeros(len(queries) + 1, np.int64)
    return Collector(bounds, distances, np.zeros(shape, np.int64), counts[1:], spill, counts[:1])


def with_room(best: Collector, offers: int) -> Collector:
    """`best` able to take `offers` more, less the ties that nearer rows have since displaced."""
    if best.can_take(offers):
        return best
    if best.rows.size:
        _drop_displaced(best)
    kept = best.spill[: best.spilled[0]]
    spill = np.empty(2 * (len(kept) + offers), _SPILLED)
    spill[: len(kept)].view(np.uint8)[:] = kept.view(np.uint8)  # NumPy copies records field by field.
    return best._replace(spill=spill)


@kernel
def _drop_displaced(best: Collector) -> None:
    kept = 0
    for entry in best.spill[: best.spilled[0]]:
        if entry["distance"] <= best.bounds[entry["query"]]:
            best.spill[kept] = entry
            kept += 1
    best.spilled[0] = kept


def neighborhoods(best: Collector, ordered: bool = True) -> Neighborhoods:
    """The answer, sorted by (distance, row), except that ties past the k-th place are in no set order.

    A query has fewer than k neighbours if fewer were offered at a finite distance.
    """
    queries, k = best.rows.shape
    if k and best.spilled[0]:
        _drop_displaced(best)
    size = queries * k + best.spilled[0]
    found = Neighborhoods(
        np.zeros(queries + 1, np.int64), np.empty(size + sorting.PADDING)[:size], np.empty(size, np.int64)
    )
    many = not 0 < k <= _FEW  # These have a sort of their own, which most programs need never compile.
    used = _write(best, found.offsets, found.distances, found.rows, not many)
    if many and ordered:
        sorting.sort_each(*found, k or size, np.empty((4, k or size), np.int64))
    return found if used == size else Neighborhoods(found.offsets, found.distances[:used], found.rows[:used])


@kernel
def _write(best: Collector, offsets: Array, distances: Array, rows: Array, sort: bool) -> int:
    queries, k = best.rows.shape
    spill = best.spill[: best.spilled[0]]
    ends = offsets[1:]
    for slot in range(len(spill)):
        ends[spill[slot]["query"]] += 1
    start = 0
    for query in range(queries):
        taken = best.taken[query]
        for place in range(taken):  # Backward, which is sorted if the offers came in order.
            distances[start + place] = best.distances[query, k - 1 - place]
            rows[start + place] = best.rows[query, k - 1 - place]
        spilled, ends[query] = ends[query], start + taken
        start += taken + spilled
    for slot in range(len(spill)):
        entry = spill[slot]
        end = ends[entry["query"]]
        distances[end], rows[end] = entry["distance"], entry["row"]
        ends[entry["query"]] += 1
    for query in range(queries * sort):
        start, stop = offsets[query], offsets[query] + best.taken[query]
        if not sorting.in_order(distances[start:stop], rows[start:stop]):
            heap.sort(distances[start:stop], rows[start:stop])
    return int(offsets[queries])


def merge(goal: Goal, queries: Array, parts: list[tuple[Array, Neighborhoods]]) -> Neighborhoods:
    """The answer from answers over disjoint sets of rows, each for the `queries` at some places."""
    best = new_collector(goal, queries, sum(len(part.rows) for _, part in parts) + 1)
    for places, part in parts:
        offer_all(best, places, *part)
    return neighborhoods(best)


@kernel
def offer_all(best: Collector, places: Array, offsets: Array, distances: Array, rows: Array) -> None:
    for query in range(len(places)):
        for entry in range(offsets[query], offsets[query + 1]):
            best.offer(places[query], distances[entry], rows[entry])
