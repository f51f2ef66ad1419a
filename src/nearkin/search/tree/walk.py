"""The search of a tree: nearest child first, for one query after another.

Let g be the gap between the tree's rounded images of a query and a row, and d their reach, both in the frame.
Then g <= d * stretch + e, and d * stretch <= (g + e) * slack, where e covers the images' errors and their
rounding. A row near the query is rounded about as finely as the query, so e needs only the query's size.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.jit import Array, Scalar, as_int, inline, kernel
from nearkin.search.collector import Collector
from nearkin.search.images import Prepared
from nearkin.search.scan import CYCLES_PER_CALL
from nearkin.search.tree import bounds, ladder
from nearkin.search.tree.layout import FAN, LARGEST, LEAF, MAX_DEPTH, Tree
from nearkin.simd import lanes, vector
from nearkin.simd.machine import lowest_bit, stack_array

_STACK = FAN * MAX_DEPTH
_EVERYTHING = 2.0**127  # Above every measure, and below the infinity that marks a child as done.
_UNCLAMPED = LARGEST / 4  # Nothing within this of a query that is within this of the centre was clamped.
_LEAN = 2.0**-12  # (a + b)^2 <= a^2 (1 + t) + b^2 (1 + 1 / t) for any t, which spares a square root.


class Walker(NamedTuple):
    norm: Any
    stretch: float
    slack: float  # Infinite if gaps can understate reaches without limit.
    precision: float  # Of the tree's dtype.
    point: Array  # Scratch for the framed query.
    ladder: Array  # Empty if rows are to be checked as they come.
    visits: Array  # The count of nodes and leaves so far, as a one-element array.


@inline
def _enter(tree: Tree, walker: Walker, image: Array, noise: float) -> Scalar:
    """Frame the query, and return its error e."""
    size = 0.0
    for column in range(len(walker.point)):
        framed = (image[column] - tree.centre[column]) * tree.zoom
        size += abs(framed)
        walker.point[column] = min(max(framed, -LARGEST), LARGEST) if framed == framed else 0.0
    error = size * walker.precision + noise * tree.zoom + tree.noise + 2.0**-50
    return error if size <= _UNCLAMPED and error <= _UNCLAMPED else np.inf


@inline
def _limit(formula: Formula, tree: Tree, walker: Walker, bound: float, values: Array, error: float) -> Scalar:
    """The largest measure of a row whose distance is at most `bound`."""
    length = formula.reach(bound, values) * tree.zoom * walker.stretch + error
    limit = walker.norm.measure_of(length * (1 + bounds.rounding(len(walker.point))))
    return limit if limit < _EVERYTHING else _EVERYTHING


@inline
def _check(
    formula: Formula, tree: Tree, values: Array, rungs: Array, limit: float, best: Collector, query: int
) -> None:
    for rung in rungs:
        if rung <= limit:
            row = as_int(np.uint32(tree.numbers[np.uint64(ladder.place_of(rung))]))
            best.offer(query, formula.distance(values, tree.rows[row]), row)


@inline
def _nearest_lane(measures: Any) -> int:
    return lowest_bit(vector.lanes_at_most(measures, vector.least(measures)))


class _Slack(NamedTuple):
    """If k rows have at most the measure m, no row past m * growth + offset is among the k nearest."""

    growth: float
    offset: float
    trusted: float  # From here on, m may be of a row that was clamped.


@inline
def _narrowed(limit: float, slack: _Slack, kth: float) -> float:
    return min(limit, kth * slack.growth + slack.offset) if kth < slack.trusted else limit


@inline
def _search(
    formula: Formula, tree: Tree, walker: Walker, queries: Prepared, best: Collector, query: int
) -> bool:
    """Returns false if `best` ran out of room."""
    waiting, parents = stack_array(np.float32, _STACK), stack_array(np.int64, MAX_DEPTH)
    fallen = stack_array(np.float64, LEAF)
    norm, point, rungs, values = walker.norm, walker.point, walker.ladder, queries.values[query]
    error = _enter(tree, walker, queries.images[query], queries.noise[query])
    bound, k, margin = best.bounds[query], best.rows.shape[1], 1 + 2 * bounds.rounding(len(point))
    limit = _limit(formula, tree, walker, bound, values, error)
    slack = _Slack(
        norm.measure_of(walker.slack * margin) * (1 + _LEAN),
        norm.measure_of((walker.slack + 1) * error * margin) * (1 + 1 / _LEAN),
        norm.measure_of(_UNCLAMPED),
    )
    ladder.clear(rungs)
    depth, node, visits = 0, as_int(0), 1
    measures = bounds.to_children(norm, tree, node, point)
    while True:
        in_reach = vector.lanes_at_most(measures, limit)
        if not in_reach:
            if not depth:
                break
            depth -= 1
            measures, node = vector.load_floats(waiting, depth * FAN, FAN), parents[np.uint64(depth)]
            continue
        lane = _nearest_lane(measures) if k else lowest_bit(in_reach)
        child, visits = tree.children[np.uint64(node), np.uint64(lane)], visits + 1
        measures = lanes.replace(measures, 1 << lane, np.inf)
        if child["count"] > LEAF:
            vector.store(waiting, depth * FAN, measures)
            parents[np.uint64(depth)], depth, node = node, depth + 1, as_int(child["node"])
            measures = bounds.to_children(norm, tree, node, point)
            continue

        start, count = as_int(child["start"]), as_int(child["count"])
        if len(tree.constants):
            leaf = bounds.to_rows_with_constants(
                norm, tree.columns, start, count, point, tree.constants[node, lane]
            )
        else:
            leaf = bounds.to_rows(norm, tree.columns, start, count, point)
        limit = _narrowed(limit, slack, ladder.foresee_kth(rungs, leaf, k))
        passing = vector.lanes_at_most(leaf, limit)
        if not passing:
            continue
        count = ladder.climb(rungs, leaf, passing, start, fallen)
        if len(rungs):
            limit = _narrowed(limit, slack, rungs[k - 1])
            if rungs[-1] > limit * margin:  # Then so is all that fell off.
                continue
        if not best.can_take(LEAF):
            return False
        _check(formula, tree, values, fallen[:count], limit * margin, best, query)
        if best.bounds[query] < bound:
            bound = best.bounds[query]
            limit = min(limit, _limit(formula, tree, walker, bound, values, error))
    if not best.can_take(len(rungs)):
        return False
    _check(
        formula,
        tree,
        values,
        rungs[: ladder.count_within(rungs, limit * margin)],
        limit * margin,
        best,
        query,
    )
    walker.visits[0] += visits
    return True


@kernel
def walk(formula: Formula, tree: Tree, walker: Walker, queries: Prepared, first: int, best: Collector) -> int:
    """Search from query `first` for some milliseconds, or until `best` needs room. Returns the next."""
    enough = walker.visits[0] + CYCLES_PER_CALL / (4 * len(walker.point) + 8 * len(walker.ladder) + 100)
    for query in range(first, len(queries.values)):
        bound, spilled = best.bounds[query], best.spilled[0]
        if walker.visits[0] > enough:
            return query
        if not _search(formula, tree, walker, queries, best, query):
            best.forget(query, bound, spilled)
            return query
    return len(queries.values)


@kernel
def find_homes(tree: Tree, walker: Walker, images: Array, size: int, homes: Array) -> None:
    """For each query, the first place of a node near it that has at most `size` rows, coarsely."""
    for query in range(len(images)):
        _enter(tree, walker, images[query], 0.0)
        node = as_int(0)
        while True:
            lane = _nearest_lane(bounds.to_children(walker.norm, tree, node, walker.point))
            child = tree.children[np.uint64(node), np.uint64(lane)]
            if child["count"] <= size:
                break
            node = as_int(child["node"])
        homes[query] = child["start"] // (size // 4)
