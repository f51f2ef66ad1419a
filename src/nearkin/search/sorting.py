"""Sorts long lists of neighbours, with few of the branches that make a comparison sort slow."""

import math

import numpy as np

from nearkin.runtime.jit import Array, as_int, inline, kernel, routine
from nearkin.search import heap
from nearkin.simd import vector
from nearkin.simd.machine import count_bits, stack_array

PADDING = _LANES = 32
_FEW = 96
_CROWD = 32  # A larger bucket, as of ties, is left to the heap.
_ONE = np.uint64(1)


@inline
def in_order(distances: Array, rows: Array) -> bool:
    for slot in range(len(rows) - 1):
        if heap.precedes(distances[slot + 1], rows[slot + 1], distances[slot], rows[slot]):
            return False
    return True


@inline
def _by_ranks(distances: Array, rows: Array) -> bool:
    """Put each of a few pairs where the count of nearer ones says. Fails, harmlessly, if any tie."""
    saved_distances, saved_rows = stack_array(np.float64, _FEW), stack_array(np.int64, _FEW)
    ranks, size, total = stack_array(np.float64, _FEW), len(rows), 0
    for first in range(0, size, _LANES):
        own = vector.load_doubles(distances, first, _LANES)
        nearer = vector.filled(own, 0)
        for distance in distances:
            nearer = vector.where_less(distance, own, nearer + 1, nearer)
        vector.store(ranks, first, nearer)
    for slot in range(size):
        saved_distances[slot], saved_rows[slot] = distances[slot], rows[slot]
        total += as_int(ranks[slot])
    if 2 * total != size * (size - 1):
        return False
    for slot in range(size):
        at = np.uint64(as_int(ranks[slot]))
        distances[at], rows[at] = saved_distances[slot], saved_rows[slot]
    return True


@inline
def _into_buckets(
    distances: Array, rows: Array, saved_distances: Array, saved_rows: Array, buckets: Array, ends: Array
) -> None:
    """Distances are spread smoothly, so this leaves the pairs nearly in order."""
    least = most = distances[0]
    for slot in range(len(rows)):
        least, most, ends[slot] = min(least, distances[slot]), max(most, distances[slot]), 0
    scale = 1 / min(max(most - least, 2.0**-900), 2.0**1000)
    for slot in range(len(rows)):
        saved_distances[slot], saved_rows[slot] = np.float64(distances[slot]).view(np.int64), rows[slot]
        share = min((distances[slot] - least) * scale, 1.0)
        buckets[slot] = share * share * (len(ends) - 0.5)  # Squared, since more rows lie far than near.
        ends[np.uint64(buckets[slot])] += 1
    start = largest = 0
    for bucket in range(len(ends)):
        ends[bucket], start, largest = start, start + ends[bucket], max(largest, ends[bucket])
    for slot in range(len(rows)):
        at = np.uint64(ends[np.uint64(buckets[slot])])
        distances[at], rows[at] = np.int64(saved_distances[slot]).view(np.float64), saved_rows[slot]
        ends[np.uint64(buckets[slot])] += 1
    start = 0
    for stop in ends[: len(ends) * (largest > _CROWD)]:
        if stop - start > _CROWD and not in_order(distances[start:stop], rows[start:stop]):
            heap.sort(distances[start:stop], rows[start:stop])
        start = stop


@inline
def _sort(distances: Array, rows: Array, scratch: Array) -> None:
    size = len(rows)
    if size <= _FEW and _by_ranks(distances, rows):
        return
    _into_buckets(distances, rows, scratch[0], scratch[1], scratch[2], scratch[3, :size])
    for slot in range(1, size):
        at = np.uint64(slot)
        distance, row = distances[at], rows[at]
        while at and heap.precedes(distance, row, distances[at - _ONE], rows[at - _ONE]):
            distances[at], rows[at], at = distances[at - _ONE], rows[at - _ONE], at - _ONE
        distances[at], rows[at] = distance, row


@kernel
def sort_each(offsets: Array, distances: Array, rows: Array, most: int, scratch: Array) -> None:
    """Sort the first `most` pairs of each query. `scratch` is int64, of shape (4, most).

    The memory of `distances` must go on for PADDING more elements.
    """
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], min(offsets[query + 1], offsets[query] + most)
        if not in_order(distances[start:stop], rows[start:stop]):
            _sort(distances[start:stop], rows[start:stop], scratch)


@routine
def kth_least(values: Array, size: int, k: int) -> float:
    """Of the first `size` values, or infinity if they are too few. The next PADDING are overwritten.

    Each value that could still be the answer is ranked by counting, and narrows the range for the rest.
    """
    values[size : size + PADDING] = math.inf
    low, high, span = -math.inf, math.inf, 1
    while span < size:
        span *= 2
    at, stride = 0, as_int(span * 0.618) | 1  # This meets every place, and sorted values in no order.
    for _ in range(span * (size >= k)):
        at = (at + stride) & (span - 1)
        pivot = values[np.uint64(min(at, size))]
        if (low < pivot) & (pivot < high):
            count = 0
            for first in range(0, size, _LANES):
                count += count_bits(vector.lanes_at_most(vector.load_doubles(values, first, _LANES), pivot))
            low, high = (low, pivot) if count >= k else (pivot, high)
            if count == k:
                break
    return high
