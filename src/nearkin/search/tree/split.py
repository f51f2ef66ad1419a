"""Splits the rows of a node among its children.

The images are kept column by column in two copies. Each split deals a range of places from one copy into the
same range of the other. Boxes are then taken from the rows themselves, so any split gives right answers.
Once a column is constant in a range, as one-hot columns soon are, both copies get it and it is left alone.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, Scalar, as_bool, as_int, inline, kernel, routine
from nearkin.search.tree.layout import FAN, LEAF
from nearkin.simd import lanes, vector
from nearkin.simd.machine import count_bits, lowest_bit, stack_array
from nearkin.simd.ranks import kth_smallest

MEDIANS, MIDPOINTS, PLACES = range(3)
_SETTLED = -np.inf  # The spread of a column that is left alone.
_STEP = 16
_SAMPLE = 32
_GROWTH = 10  # The ratio of sizes between levels. Below FAN, so that uneven splits still fit in a node.


class Work(NamedTuple):
    columns: tuple[Array, Array]
    numbers: tuple[Array, Array]


@inline
def _present(left: int) -> int:
    """The lanes of a vector that hold a row, if so many are `left`."""
    return (1 << min(left, _STEP)) - 1


@inline
def _copy(source: Array, target: Array, start: int, count: int) -> None:
    for at in range(start, start + count, _STEP):
        lanes.deal(target, vector.load_lanes(source, at, _STEP), at, _present(start + count - at), at, 0)


@routine
def _survey(work: Work, child: Any, lane: int, bounds: Array, spreads: Array) -> None:
    """Find a child's box, and how widely it spreads in each column."""
    start, count, columns = as_int(child["start"]), as_int(child["count"]), work.columns[child["side"]]
    for column in range(len(columns)):
        values, whole = columns[column], (count - 1) & -_STEP
        first = values[start]
        if spreads[lane, column] == _SETTLED:
            bounds[0, column, lane] = bounds[1, column, lane] = first
            continue
        low = high = lanes.replace(
            vector.load_lanes(values, start + whole, _STEP), ~_present(count - whole), first
        )
        sums = low - first
        squares = sums * sums
        for at in range(start, start + whole, _STEP):
            part = vector.load_lanes(values, at, _STEP)
            low, high, gaps = vector.smaller(low, part), vector.larger(high, part), part - first
            sums, squares = sums + gaps, vector.multiply_add(gaps, gaps, squares)
        bounds[0, column, lane], bounds[1, column, lane] = vector.least(low), vector.largest(high)
        if bounds[0, column, lane] == bounds[1, column, lane]:
            spreads[lane, column] = _SETTLED
            _copy(values, work.columns[1 - child["side"]][column], start, count)
            continue
        # Variance over range is near the mean deviation, which a few outliers or a rare category do not sway.
        variance = vector.total(squares) - np.float64(vector.total(sums)) ** 2 / count
        spreads[lane, column] = abs(variance) / (bounds[1, column, lane] - bounds[0, column, lane])


@inline
def _median(values: Array, start: int, count: int, sample: Array) -> Scalar:
    """The median of an evenly spaced sample."""
    for slot in range(_SAMPLE):
        sample[slot] = values[np.uint64(start + (2 * slot + 1) * count // (2 * _SAMPLE))]
    return kth_smallest(vector.load_lanes(sample, 0, _SAMPLE), sample, _SAMPLE // 2)


@inline
def _goes_left(values: Array, at: int, stop: int, pivot: Scalar, with_equal: bool) -> int:
    part = vector.load_lanes(values, at, _STEP)
    below = (
        vector.lanes_at_most(part, pivot)
        if with_equal
        else ~vector.lanes_at_most(vector.filled(part, pivot), part)
    )
    return below & _present(stop - at)


@inline
def _count_left(values: Array, start: int, stop: int, pivot: Scalar, with_equal: bool) -> int:
    count = 0
    for at in range(start, stop, _STEP):
        count += count_bits(_goes_left(values, at, stop, pivot, with_equal))
    return count


@inline
def _deal(
    keys: Array,
    pivot: Scalar,
    with_equal: bool,
    source: Array,
    target: Array,
    start: int,
    middle: int,
    stop: int,
) -> None:
    left_at, right_at = start, middle
    for at in range(start, stop, _STEP):
        left = _goes_left(keys, at, stop, pivot, with_equal)
        right = _present(stop - at) & ~left
        lanes.deal(target, vector.load_lanes(source, at, _STEP), left_at, left, right_at, right)
        left_at, right_at = left_at + count_bits(left), right_at + count_bits(right)


@routine
def _split(
    work: Work, children: Array, lane: int, free: int, spreads: Array, column: int, pivot: Scalar
) -> bool:
    """Move the rows of a child that are above the pivot to the `free` lane, unless either would have none."""
    child = children[lane]
    start, count, side = as_int(child["start"]), as_int(child["count"]), child["side"]
    sources, targets, stop = work.columns[side], work.columns[1 - side], start + count
    keys = sources[column]
    left, with_equal = _count_left(keys, start, stop, pivot, as_bool(True)), as_bool(True)
    if 4 * left > 3 * count:  # Many may equal the pivot, and sit better on the right.
        below = _count_left(keys, start, stop, pivot, as_bool(False))
        if abs(2 * below - count) < abs(2 * left - count):
            left, with_equal = below, as_bool(False)
    if not 0 < left < count:
        return False
    for other in range(len(sources)):
        if spreads[lane, other] != _SETTLED:
            _deal(keys, pivot, with_equal, sources[other], targets[other], start, start + left, stop)
    _deal(keys, pivot, with_equal, work.numbers[side], work.numbers[1 - side], start, start + left, stop)
    child["side"] = 1 - side
    _divide(children, lane, free, spreads, left)
    return True


@inline
def _divide(children: Array, lane: int, free: int, spreads: Array, left: int) -> None:
    child, sibling = children[lane], children[free]
    sibling["start"], sibling["count"] = child["start"] + left, child["count"] - left
    sibling["side"], child["count"] = child["side"], left
    for column in range(spreads.shape[1]):
        spreads[free, column] = spreads[lane, column]


@inline
def _widest(spreads: Array) -> int:
    widest = 0
    for column in range(1, len(spreads)):
        widest = column if spreads[column] > spreads[widest] else widest
    return widest


@inline
def _by_medians(work: Work, children: Array, rule: int, bounds: Array, spreads: Array) -> None:
    """Halve the largest child until all are small enough for the next level, or the node is full."""
    sample, size = stack_array(work.columns[0].dtype, _SAMPLE), LEAF
    while size * _GROWTH < children[0]["count"]:
        size *= _GROWTH
    for free in range(1, FAN):
        lane = as_int(0)
        for other in range(1, free):
            lane = other if children[other]["count"] > children[lane]["count"] else lane
        child, column = children[lane], _widest(spreads[lane])
        if child["count"] <= size:
            return
        pivot = _median(
            work.columns[child["side"]][column], as_int(child["start"]), as_int(child["count"]), sample
        )
        if rule == PLACES or not _split(work, children, lane, free, spreads, column, pivot):
            _divide(children, lane, free, spreads, as_int(child["count"] // 2))
        _survey(work, child, lane, bounds, spreads)
        _survey(work, children[free], free, bounds, spreads)


@inline
def _by_midpoints(work: Work, children: Array, bounds: Array, spreads: Array) -> bool:
    """Cut the node's box through its middle, across up to four columns. Says whether that split it."""
    free = as_int(1)
    for _ in range(min(spreads.shape[1], lowest_bit(FAN))):
        column = _widest(spreads[0])
        if spreads[0, column] < 0:
            break
        spreads[0, column] = -1  # Not again.
        for lane in range(free):
            if children[lane]["count"] > LEAF // 2:
                low, high = bounds[0, column, 0], bounds[1, column, 0]
                middle = low + (high - low) / np.float32(2)
                free += _split(work, children, lane, free, spreads, column, middle)
    for lane in range(free):
        _survey(work, children[lane], lane, bounds, spreads)
    return free > 1


@kernel
def split_nodes(
    work: Work, parents: Array, rule: int, children: Array, bounds: Array, spreads: Array
) -> None:
    for node in range(len(parents)):
        own, own_bounds = children[node], bounds[node]
        own_bounds[:], spreads[0, :] = np.inf, 0
        own[0] = parents[node]
        _survey(work, own[0], as_int(0), own_bounds, spreads)
        if rule != MIDPOINTS or not _by_midpoints(work, own, own_bounds, spreads):
            _by_medians(work, own, rule, own_bounds, spreads)
        for lane in range(FAN):
            start, count = as_int(own[lane]["start"]), as_int(own[lane]["count"])
            if own[lane]["side"] and count <= LEAF:  # The tree keeps the first copy.
                _copy(work.numbers[1], work.numbers[0], start, count)
                for column in range(spreads.shape[1]):
                    if spreads[lane, column] != _SETTLED:
                        _copy(work.columns[1][column], work.columns[0][column], start, count)
