"""What a recommender searches by: functions of an overlap alone, negated so that the best comes first."""

from typing import Any, NamedTuple

from nearkin.runtime.jit import kernel_methods
from nearkin.simd import vector

SIMILARITIES = ("cosine", "pearson", "jaccard")
_PEARSON, _JACCARD = 1, 2


@kernel_methods
class Likeness(NamedTuple):
    """A similarity times shared / (shared + shrinkage), squared to spare a root. If negative, it is 0."""

    kind: int  # Its place in `SIMILARITIES`.
    shrinkage: float
    min_support: float
    width: float

    def squared_similarity(self, shared: Any, products: Any, query_size: Any, row_sizes: Any) -> Any:
        """A size is a sum of squares."""
        above, below = products, query_size * row_sizes
        if self.kind == _PEARSON:
            above, below = (
                above * self.width - below,
                below * (self.width - query_size) * (self.width - row_sizes),
            )
        elif self.kind == _JACCARD:
            below = (query_size + row_sizes - shared) * (query_size + row_sizes - shared)
        above, support = vector.larger(above, 0.0) * shared, shared + self.shrinkage
        squares = vector.larger(above * above / (below * support * support), 0.0)  # 0 for 0 / 0.
        return vector.where_less(shared, self.min_support, 0.0, squares)

    def from_overlap(self, overlap: Any, query_size: float, row_sizes: Any) -> Any:
        return 0.0 - self.squared_similarity(overlap, overlap, query_size, row_sizes)


@kernel_methods
class Votes(NamedTuple):
    """The inner product."""

    unused: bool = False

    def from_overlap(self, overlap: Any, query_size: float, row_sizes: Any) -> Any:
        return 0.0 - overlap
