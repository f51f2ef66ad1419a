"""Distances that divide by the sizes of the values, or by how many there are. No index can prune them."""

import math
from typing import Any, NamedTuple

from nearkin.metrics.minkowski import Manhattan
from nearkin.metrics.terms import safe_root, sum_terms
from nearkin.runtime.jit import kernel_methods
from nearkin.simd import vector


@kernel_methods
class Canberra(NamedTuple):
    both_zero: float = 0.0

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        ratios = vector.magnitude(a - b) / (vector.magnitude(a) + vector.magnitude(b))
        return so_far + vector.larger(ratios, self.both_zero)

    def distance(self, query: Any, row: Any) -> float:
        return sum_terms(self, query, row)


@kernel_methods
class BrayCurtis(NamedTuple):
    """Divides by the sum of |a| + |b|, as scikit-learn does, so that signs cannot cancel to 0."""

    both_zero: float = 0.0

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        return so_far + (vector.magnitude(a) + vector.magnitude(b))

    def distance(self, query: Any, row: Any) -> float:
        sizes = sum_terms(self, query, row)
        return sum_terms(Manhattan(1.0), query, row) / sizes if sizes else self.both_zero


@kernel_methods
class _PresentSquares(NamedTuple):
    scale: float

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        gap = (a - b) * self.scale
        return so_far + vector.larger(gap * gap, 0.0)


@kernel_methods
class NanEuclidean(NamedTuple):
    """Euclidean over the columns that both rows have, scaled up to the full width."""

    width: int

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        return vector.where_less(a - b, math.inf, so_far, so_far + 1)

    def sum_of_squares(self, a: Any, b: Any, scale: float) -> float:
        present = self.width - sum_terms(self, a, b)
        return sum_terms(_PresentSquares(scale), a, b) * self.width / present if present else math.inf

    def distance(self, query: Any, row: Any) -> float:
        return safe_root(self, query, row)
