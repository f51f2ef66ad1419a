"""A max-heap of (distance, row) pairs held in two arrays."""

import numpy as np

from nearkin.runtime.jit import Array, Scalar, as_int, inline, routine

_ONE = np.uint64(1)


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> Scalar:
    """The order of neighbours: nearer first, then the lower row number."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@routine
def sink(distances: Array, rows: Array, size: int, slot: int, distance: float, row: int) -> None:
    """Put a pair in place of the one at `slot`, and move it down until the heap is in order."""
    # Unsigned indices spare Numba's test for negative ones, which would lengthen every step down.
    at, last = np.uint64(slot), np.uint64(size - 1)
    while at + at < last:
        child = at + at + _ONE
        sibling = min(child + _ONE, last)
        child += np.uint64(precedes(distances[child], rows[child], distances[sibling], rows[sibling]))
        if not precedes(distance, row, distances[child], rows[child]):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row


@routine
def sort(distances: Array, rows: Array) -> None:
    """Sort pairs in place."""
    size = len(distances)
    for slot in range(size // 2 - 1, -1, -1):
        sink(distances, rows, size, slot, distances[slot], rows[slot])
    for last in range(size - 1, 0, -1):
        distance, row = distances[last], rows[last]
        distances[last], rows[last] = distances[0], rows[0]
        sink(distances, rows, last, as_int(0), distance, row)
