"""Order statistics of the lanes of a vector, with no branch."""

from typing import Any

import numpy as np

from nearkin.runtime.jit import Array, Scalar, inline
from nearkin.simd import vector


@inline
def kth_smallest(values: Any, scratch: Array, k: int) -> Scalar:
    """Counting from 1. `scratch` has an element for each lane, and their number is even."""
    vector.store(scratch, 0, values)
    even = odd = vector.filled(values, 0)  # How many lanes are smaller, in two sums that can overlap in time.
    for lane in range(0, len(scratch), 2):
        even = vector.where_less(scratch[lane], values, even + 1, even)
        odd = vector.where_less(scratch[lane + 1], values, odd + 1, odd)
    return vector.largest(vector.where_less(even + odd, k, values, -np.inf))
