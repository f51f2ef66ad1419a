"""The linear algebra that is done for each row.

BLAS would give a row other last bits in another batch, and its threads would fight those that share the
columns.
"""

import numpy as np

from nearkin.metrics.inner_product import dot
from nearkin.runtime.arrays import for_kernels
from nearkin.runtime.jit import Array, kernel
from nearkin.runtime.threads import run_pieces
from nearkin.simd import vector

MAX_FACTORS = 32
_STEPS = 6
_CELLS_PER_CALL = 2**18


def product(values: Array, rows: Array, factors: Array) -> Array:
    """`values[rows] @ factors` in float32, for up to `MAX_FACTORS` columns of those."""
    used, width = np.flatnonzero(factors.any(axis=1)).astype(np.uint32), factors.shape[1]
    wide = for_kernels(np.zeros((len(used) + 1, MAX_FACTORS)))
    wide[:-1, :width], result = factors[used], np.empty(len(rows) * width + MAX_FACTORS, np.float32)
    step = 8 * _CELLS_PER_CALL // len(factors) + 1
    for first in range(0, len(rows), step):
        _multiply(values, rows[first : first + step], used, wide, width, result[first * width :])
    return result[:-MAX_FACTORS].reshape(-1, width)


@kernel
def _multiply(values: Array, rows: Array, used: Array, factors: Array, width: int, result: Array) -> None:
    """Two rows at once, since each step of a sum must wait for the last. The `factors` end with zeros."""
    for place in range(0, len(rows), 2):
        fellow = min(place + 1, len(rows) - 1)
        row, other = values[rows[place]], values[rows[fellow]]
        sums = others = vector.load_doubles(factors, len(used) * MAX_FACTORS, MAX_FACTORS)
        for number in range(len(used)):
            line = vector.load_doubles(factors, number * MAX_FACTORS, MAX_FACTORS)
            sums = vector.multiply_add(line, row[used[number]], sums)
            others = vector.multiply_add(line, other[used[number]], others)
        # What is written past the end of a row is overwritten by the next.
        vector.store(result, place * width, vector.as_floats(sums))
        vector.store(result, fellow * width, vector.as_floats(others))


def completed(values: Array, precision: Array) -> Array:
    """A copy in which each blank is its expectation given the rest of its row."""
    whole, precision, width = np.array(values, order="C"), for_kernels(precision), len(precision)

    def complete(first: int, last: int) -> None:
        _complete(whole[first:last], precision, np.empty(width, np.uint32), np.empty((4, width)))

    run_pieces("Guessing", len(whole), 32 * _CELLS_PER_CALL // width**2 + 1, complete, 1)
    return whole


@kernel
def _complete(values: Array, precision: Array, blanks: Array, scratch: Array) -> None:
    """By a few steps of conjugate gradients over the blanks, preconditioned by the diagonal."""
    rest, direction, image, scales = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in values:
        count, left = 0, 0.0
        for channel in range(len(row)):
            if np.isnan(row[channel]):
                row[channel], blanks[count] = 0, channel
                count += 1
        for own in range(count):
            line = precision[blanks[own]]
            rest[own], scales[own] = -dot(line, row), 1 / line[blanks[own]]
            direction[own] = rest[own] * scales[own]
            left += rest[own] * direction[own]
        for _ in range(min(count, _STEPS)):
            curvature = 1e-20
            for own in range(count):
                line, total = precision[blanks[own]], 0.0
                for other in range(count):
                    total += line[blanks[other]] * direction[other]
                image[own], curvature = total, curvature + total * direction[own]
            length, before, left = left / curvature, left + 1e-20, 0.0
            for own in range(count):
                row[blanks[own]] += length * direction[own]
                rest[own] -= length * image[own]
                left += rest[own] * rest[own] * scales[own]
            for own in range(count):
                direction[own] = rest[own] * scales[own] + left / before * direction[own]
