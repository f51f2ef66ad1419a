"""Distances between sets, where a row is the set of its columns that are not zero; and Hamming distance.

Each is one division of whole numbers, so equal fractions tie exactly. Where that is 0 / 0 the distance is 0.
"""

from typing import Any, NamedTuple

from nearkin.metrics.terms import count_terms, sum_terms
from nearkin.runtime.jit import inline, kernel_methods
from nearkin.simd import lanes, vector

HAMMING, JACCARD, DICE, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH, YULE = range(7)


@inline
def _fraction(kind: int, width: int, both: Any, only_query: Any, only_row: Any) -> tuple[Any, Any]:
    differ, everything = only_query + only_row, vector.filled(both, width)
    if kind == HAMMING:
        return differ, everything
    if kind == JACCARD:
        return differ, differ + both
    if kind == DICE:
        return differ, differ + 2 * both
    if kind == ROGERS_TANIMOTO:
        return 2 * differ, everything + differ
    if kind == RUSSELL_RAO:
        return everything - both, everything
    if kind == SOKAL_SNEATH:
        return 2 * differ, 2 * differ + both
    crossed = only_query * only_row
    return 2 * crossed, crossed + both * (everything - both - differ)


@kernel_methods
class Binary(NamedTuple):
    kind: int
    width: int

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        return vector.where_less(
            0.0, vector.smaller(vector.magnitude(a), vector.magnitude(b)), so_far + 1, so_far
        )

    def from_overlap(self, overlap: Any, query_size: float, row_sizes: Any) -> Any:
        above, below = _fraction(self.kind, self.width, overlap, query_size - overlap, row_sizes - overlap)
        return vector.larger(above / below, 0.0)

    def from_counts(self, both: float, query_size: float, row_size: float) -> float:
        return lanes.first(self.from_overlap(vector.zeros() + both, query_size, vector.zeros() + row_size))

    def distance(self, query: Any, row: Any) -> float:
        sizes = count_terms(self, query), count_terms(self, row)
        return self.from_counts(sum_terms(self, query, row), sizes[0], sizes[1])


@kernel_methods
class Hamming(NamedTuple):
    """The share of columns whose values differ. On zeros and ones it equals `Binary(HAMMING, width)`."""

    width: int

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        return vector.where_less(0.0, vector.magnitude(a - b), so_far + 1, so_far)

    def distance(self, query: Any, row: Any) -> float:
        return sum_terms(self, query, row) / self.width

    def from_overlap(self, overlap: Any, query_size: float, row_sizes: Any) -> Any:
        return Binary(HAMMING, self.width).from_overlap(overlap, query_size, row_sizes)
