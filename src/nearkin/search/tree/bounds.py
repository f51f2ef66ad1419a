"""Measures a query against many rows, boxes or balls at once.

A *measure* is a float32 that grows with the distance, and is cheaper: for Euclidean distance, its square.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, inline, kernel_methods
from nearkin.search.tree.layout import FAN, LEAF, Tree
from nearkin.simd import lanes, vector
from nearkin.simd.machine import lowest_bit

_ZERO = np.float32(0)


@kernel_methods
class Squares(NamedTuple):
    p: float = 2.0

    def include(self, measures: Any, gaps: Any) -> Any:
        return vector.multiply_add(gaps, gaps, measures)

    def measure_of(self, length: Any) -> Any:
        return length * length

    def lengths_of(self, measures: Any) -> Any:
        return vector.root(measures)

    def across(self, measures: Any) -> Any:
        return vector.total(measures)


@kernel_methods
class Sums(NamedTuple):
    p: float = 1.0

    def include(self, measures: Any, gaps: Any) -> Any:
        return measures + vector.magnitude(gaps)

    def measure_of(self, length: Any) -> Any:
        return length

    def lengths_of(self, measures: Any) -> Any:
        return measures

    def across(self, measures: Any) -> Any:
        return vector.total(measures)


@kernel_methods
class Peaks(NamedTuple):
    p: float = math.inf

    def include(self, measures: Any, gaps: Any) -> Any:
        return vector.larger(measures, vector.magnitude(gaps))

    def measure_of(self, length: Any) -> Any:
        return length

    def lengths_of(self, measures: Any) -> Any:
        return measures

    def across(self, measures: Any) -> Any:
        return vector.largest(measures)


def nearest_norm(p: float) -> Any:
    """Any Minkowski distance is within a known factor of these three, so no others need compiling."""
    norms: list[Any] = [Squares(), Sums(), Peaks()]
    return min(norms, key=lambda norm: abs(1 / norm.p - 1 / p))


@inline
def to_rows(norm: Any, columns: Array, start: int, count: int, point: Array) -> Any:
    """The measures of `count` places from `start`, from 1 to LEAF of them. The other lanes are infinite."""
    measures = vector.filled(vector.load_floats(columns, start, LEAF), _ZERO)
    for column in range(len(columns)):
        gaps = vector.load_lanes(columns, column * columns.shape[1] + start, LEAF) - point[column]
        measures = norm.include(measures, vector.as_floats(gaps))
    return lanes.replace(measures, -2 << (count - 1), np.inf)


@inline
def to_rows_with_constants(
    norm: Any, columns: Array, start: int, count: int, point: Array, constants: Array
) -> Any:
    """Like `to_rows`, but a column that is constant in the leaf is measured once. `point` is zero-padded."""
    measures = vector.filled(vector.load_floats(columns, start, LEAF), _ZERO)
    shared = vector.filled(vector.load_floats(constants, 0, FAN), _ZERO)
    for first in range(0, len(constants), FAN):
        gaps = vector.as_floats(
            vector.load_lanes(constants, first, FAN) - vector.load_lanes(point, first, FAN)
        )
        varying = ~vector.lanes_at_most(gaps, np.inf) & (2**FAN - 1)
        shared = norm.include(shared, lanes.replace(gaps, varying, _ZERO))
        while varying:
            column, varying = np.uint64(first + lowest_bit(varying)), varying & (varying - 1)
            own = vector.load_lanes(columns[column], start, LEAF) - point[column]
            measures = norm.include(measures, vector.as_floats(own))
    length = lanes.first(norm.lengths_of(vector.filled(shared, norm.across(shared))))
    measures = norm.include(measures, vector.filled(measures, length))
    return lanes.replace(measures, -2 << (count - 1), np.inf)


@inline
def to_children(norm: Any, tree: Tree, node: int, point: Array) -> Any:
    """At most the measure of any row of each child. Infinity where there is no child."""
    width = len(tree.columns)
    lows, highs = 2 * node * width * FAN, (2 * node + 1) * width * FAN
    measures = vector.filled(vector.load_floats(tree.bounds, lows, FAN), _ZERO)
    if tree.balls:
        for column in range(width):
            gaps = vector.load_lanes(tree.bounds, lows + column * FAN, FAN) - point[column]
            measures = norm.include(measures, vector.as_floats(gaps))
        lengths = norm.lengths_of(measures) * (1 - rounding(width)) - vector.load_floats(
            tree.bounds, highs, FAN
        )
        return norm.measure_of(vector.larger(lengths, _ZERO))
    for column in range(width):
        below = vector.load_lanes(tree.bounds, lows + column * FAN, FAN) - point[column]
        above = point[column] - vector.load_lanes(tree.bounds, highs + column * FAN, FAN)
        measures = norm.include(measures, vector.as_floats(vector.larger(vector.larger(below, above), _ZERO)))
    return measures


@inline
def rounding(width: int) -> float:
    """At least the relative error of a measure, and of the little arithmetic that follows."""
    return (width + 8) * 2.0**-23
