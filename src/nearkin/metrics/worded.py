"""For tables with free text: Manhattan over the first columns, plus the squared gaps of the rest."""

from typing import Any, NamedTuple

from nearkin.metrics.protocol import MAX_FACTOR, Metric
from nearkin.metrics.terms import sum_terms
from nearkin.runtime.jit import kernel_methods
from nearkin.simd import lanes, vector
from nearkin.simd.vector import LANES


@kernel_methods
class Worded(NamedTuple):
    words_from: int

    def step(self, so_far: Any, a: Any, b: Any, start: int) -> Any:
        gaps, measured = vector.magnitude(a - b), min(max(self.words_from - start, 0), LANES)
        return so_far + gaps * lanes.replace(gaps, (1 << measured) - 1, 1.0)

    def distance(self, query: Any, row: Any) -> float:
        return sum_terms(self, query, row)


def worded_metric(words_from: int) -> Metric:
    """For sparse rows."""
    return Metric(Worded(words_from), words_from=words_from, largest=MAX_FACTOR)
