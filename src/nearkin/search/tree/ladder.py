"""The nearest places so far by their rough measures, kept in order with no branch.

A rung is one float64: a measure, with a place in the low 31 bits of its mantissa.
"""

from typing import Any

import numpy as np

from nearkin.runtime.jit import Array, Scalar, inline
from nearkin.search.tree.layout import LEAF
from nearkin.simd import lanes, vector
from nearkin.simd.machine import count_bits, lowest_bit, stack_array
from nearkin.simd.ranks import kth_smallest

RUNGS = 16  # The ladder is a whole number of vectors of this many.
_EMPTY = 2.0**300
_PLACE = 2**31 - 1
_NORMAL = 2.0**-200  # Added to a measure, since some libraries set the processor to flush subnormals.


def size_for(k: int) -> int:
    return -(-k // RUNGS) * RUNGS


@inline
def _rung(measure: float, place: int) -> Scalar:
    return np.int64(np.float64(measure + _NORMAL).view(np.int64) & ~_PLACE | place).view(np.float64)


@inline
def place_of(rung: float) -> Scalar:
    return np.float64(rung).view(np.int64) & _PLACE


@inline
def _insert(rungs: Any, new: float) -> tuple[Any, Scalar]:
    """A vector of rungs with one more in its place, and the rung that this pushed off the top."""
    top = lanes.first(lanes.shifted(rungs, rungs))
    raised = lanes.shifted(vector.filled(rungs, 0.0), rungs)
    return vector.smaller(rungs, vector.larger(raised, new)), new if new > top else top


@inline
def clear(ladder: Array) -> None:
    for start in range(0, len(ladder), RUNGS):
        vector.store(ladder, start, vector.filled(vector.load_doubles(ladder, start, RUNGS), _EMPTY))


@inline
def count_within(ladder: Array, limit: float) -> int:
    count = 0
    for start in range(0, len(ladder), RUNGS):
        count += count_bits(vector.lanes_at_most(vector.load_doubles(ladder, start, RUNGS), limit))
    return count


@inline
def foresee_kth(ladder: Array, leaf: Any, k: int) -> Scalar:
    """At least the k-th smallest measure of a leaf, where that is cheaper than letting all its rows climb."""
    if len(ladder) != RUNGS or (k > 1 and ladder[0] < _EMPTY):
        return np.inf
    if k == 1:
        return np.float64(vector.least(leaf))
    sixteen = lanes.halved(lanes.halved(leaf))
    return np.float64(kth_smallest(sixteen, stack_array(np.float32, RUNGS), k))


@inline
def climb(ladder: Array, leaf: Any, passing: int, start: int, fallen: Array) -> int:
    """Insert the `passing` lanes of the leaf at place `start`. As many rungs fall off; returns that count."""
    measures, count = stack_array(np.float32, LEAF), 0
    vector.store(measures, 0, leaf)
    lowest = ladder if len(ladder) else fallen
    rungs = vector.load_doubles(lowest, 0, RUNGS)
    while passing:
        lane = lowest_bit(passing)
        new = _rung(measures[np.uint64(lane)], start + lane)
        if len(ladder):
            rungs, new = _insert(rungs, new)
        fallen[np.uint64(count)], passing, count = new, passing & (passing - 1), count + 1
    if len(ladder):
        vector.store(ladder, 0, rungs)
    for first in range(RUNGS, len(ladder), RUNGS):
        rungs = vector.load_doubles(ladder, first, RUNGS)
        for slot in range(count):
            rungs, fallen[slot] = _insert(rungs, fallen[slot])
        vector.store(ladder, first, rungs)
    return count
