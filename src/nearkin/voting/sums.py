"""Sums that do not depend on the order of their terms.

Floating-point addition is not associative, so shuffling tied rows would change a sum's last bits, and with
them a close vote. Here each term is cut into two integers that keep 62 bits below the largest term, and
integers add exactly.
"""

import math

import numpy as np

from nearkin.runtime.jit import Array, inline, kernel, routine

TIED = 1 - 2.0**-48  # Sums in this ratio differ only by the rounding of their terms, as 3 * (1/3) and 1 may.
_HALF = 2.0**31


@routine
def unit_for(terms: Array) -> float:
    """The power of two that brings the largest term just below 2**31."""
    peak = 2.0**-990
    for term in terms:
        peak = max(peak, abs(term))
    return math.ldexp(_HALF, -math.frexp(peak)[1])


@inline
def split(term: float, unit: float) -> tuple[np.int64, np.int64]:
    high = np.int64(term * unit)
    return high, np.int64((term * unit - high) * _HALF)


@inline
def join(high: np.int64, low: np.int64) -> np.float64:
    """A sum of split terms, still multiplied by their unit."""
    return np.float64(high + (low >> 31)) + (low & (2**31 - 1)) / _HALF


@inline
def _split_sum(terms: Array, unit: float) -> tuple[np.int64, np.int64]:
    highs = lows = np.int64(0)
    for term in terms:
        high, low = split(term, unit)
        highs, lows = highs + high, lows + low
    return highs, lows


@routine
def steady_sum(terms: Array) -> np.float64:
    unit = unit_for(terms)
    highs, lows = _split_sum(terms, unit)
    return join(highs, lows) / unit


@kernel
def sum_groups(offsets: Array, terms: Array, wholes: Array, rests: Array) -> None:
    """Write the sum of each group of terms, and in `rests`, unless empty, that of each term's fellows."""
    for group in range(len(wholes)):
        own, rest = terms[offsets[group] : offsets[group + 1]], rests[offsets[group] : offsets[group + 1]]
        unit, largest = unit_for(own), 0
        highs, lows = _split_sum(own, unit)
        wholes[group] = join(highs, lows) / unit
        if not len(rests):
            continue
        for term in range(len(own)):
            high, low = split(own[term], unit)
            rest[term] = join(highs - high, lows - low) / unit
            largest = term if abs(own[term]) > abs(own[largest]) else largest
        # Without the largest term, the others may deserve digits that it crowded out.
        kept, own[largest] = own[largest], 0.0
        rest[largest], own[largest] = steady_sum(own), kept


def sums_by_number(numbers: Array, masses: Array | None, count: int) -> Array:
    """The total mass of the rows that have each of `count` numbers. With no `masses`, every row has 1."""
    if masses is None:
        return np.bincount(numbers, minlength=count).astype(np.float64)
    ascending = np.argsort(masses)  # One order of summation, whatever the order of the rows.
    return np.bincount(numbers[ascending], masses[ascending], count)
