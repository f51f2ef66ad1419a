"""Gower's distance (1971): the mean, over the columns that both rows have, of how much they differ.

Numbers differ by their gap over the column's range, and categories by 0 or 1.
Rows that share no column are at 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.ratios import NanEuclidean
from nearkin.metrics.terms import padded, sum_terms
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.simd import vector


@kernel_methods
class Gower(NamedTuple):
    ranges: Array  # Padded to whole vectors. Any gap over a category's 0 is infinite,
    caps: Array  # and is then cut to 1.
    width: int

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        gaps = vector.larger(vector.magnitude(a - b) / vector.load(self.ranges, start), 0.0)  # 0 for NaN.
        return so_far + vector.smaller(gaps, vector.load(self.caps, start))

    def distance(self, query: Any, row: Any) -> float:
        shared = self.width - sum_terms(NanEuclidean(self.width), query, row)  # Its term counts the blanks.
        return sum_terms(self, query, row) / shared if shared else 1.0


def gower_formula(ranges: Array) -> Any:
    if ranges.min() < 0:
        raise ValueError(
            f"ranges must be at least 0, but for column {ranges.argmin()} it is {ranges.min():g}."
        )
    return Gower(padded(ranges + 0.0), padded(np.where(ranges > 0, math.inf, 1)), len(ranges))
