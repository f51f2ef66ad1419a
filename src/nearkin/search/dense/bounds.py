"""The filter's inequalities, with every rounding error taken outward.

All lengths are in the frame. `gap` is |q' - x'|, found from gap^2 = |q'|^2 + |x'|^2 - 2 q'.x'. A probe's
`reach` is its query's bound plus e(q), so a row can be a neighbour only if gap - e(x) <= reach.
"""

from typing import Any

import numpy as np

from nearkin.runtime.jit import Array, inline
from nearkin.search.dense.rounding import UNBOUNDED
from nearkin.search.dense.table import ERROR, NORM, SCALE
from nearkin.simd import vector
from nearkin.simd.product import BLOCK

# Each formula below is evaluated in float32. Counted in units of 2**-24 of |q'|^2 + |x'|^2, or of
# (reach + e(x))^2, its roundings come to at most 23, that of the right angles included. The norms and the
# reach get a slack of 32 such units, and errors carry more than that already.
_SLACK = np.float32(2.0**-19)
_DOWN, _UP = 1 - _SLACK, 1 + _SLACK
_ZERO = np.float32(0)


@inline
def narrow(query: Any, bound: float) -> None:
    """Record that no neighbour is farther than `bound`."""
    query["bound"] = min(np.float32(bound) * _UP, query["bound"])


@inline
def aim(probe: Any, query: Any) -> None:
    """Bring a probe up to date with its query's bound."""
    reach = (query["bound"] + probe["error"]) * _UP
    probe["slope"], probe["limit"] = -(reach + reach), reach * reach - probe["norm"] * _DOWN


@inline
def depth(query: Any, to_centre: float) -> float:
    """No neighbour is nearer to a centre than this."""
    return min(to_centre * _DOWN - query["bound"], UNBOUNDED) if to_centre > query["bound"] else 0.0


@inline
def load_terms(terms: Array, row: int) -> Any:
    return vector.load_floats(terms, row * BLOCK, BLOCK)


@inline
def lower_bases(terms: Array) -> Any:
    """The part of `passing_rows` that is the same for every query."""
    errors = load_terms(terms, ERROR)
    return load_terms(terms, NORM) * _DOWN - errors * errors


@inline
def upper_bases(terms: Array) -> Any:
    """With these, `excess` is at least gap^2 - |q'|^2."""
    return load_terms(terms, NORM) * _UP


@inline
def excess(probe: Any, scales: Any, bases: Any, dots: Any) -> Any:
    """`bases` - 2 q'.x' for each row of a block."""
    return vector.multiply_add(dots * scales, probe["factor"], bases)


@inline
def passing_rows(probe: Any, lower_excess: Any, errors: Any) -> int:
    """A bit for each row of a block with gap^2 <= (reach + e(x))^2."""
    return vector.lanes_at_most(vector.multiply_add(errors, probe["slope"], lower_excess), probe["limit"])


@inline
def uppers(probe: Any, upper_excess: Any, errors: Any) -> Any:
    """The greatest possible distance of each row of a block."""
    return vector.root(vector.larger(upper_excess + probe["norm"] * _UP, _ZERO)) + errors + probe["error"]


@inline
def distance_range(probe: Any, terms: Array, lane: int, dot: int, wide: bool) -> tuple[float, float]:
    """The least and the greatest possible distance of one row. For `wide` rows it is worth more work.

    The errors r and s change gap^2 by 2 (q' - x').(r - s) + |r - s|^2. Each is at right angles to its own
    rounded row, so in that product q' - x' counts for no more than the longer of q' and x'. Where even
    neighbours are nearly at right angles, as in wide noise, that narrows the range by up to the root of 2.
    """
    norms = probe["norm"] + terms[NORM, lane]
    squared = norms + probe["factor"] * terms[SCALE, lane] * np.float32(dot)
    slack, error = _SLACK * norms, terms[ERROR, lane] + probe["error"]
    longer = max(probe["norm"], terms[NORM, lane])
    if wide and longer < squared:
        slack += (error + error) * np.sqrt(longer) * _UP
        return np.sqrt(max(squared - slack, _ZERO)), np.sqrt(squared + slack + error * error * _UP)
    return np.sqrt(max(squared - slack, _ZERO)) - error, np.sqrt(squared + slack) + error
