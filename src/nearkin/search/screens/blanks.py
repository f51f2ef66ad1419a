"""A screen for Euclidean distance with missing values: the same sum of squares, in float32."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula, Metric
from nearkin.metrics.terms import padded
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.runtime.threads import run_pieces
from nearkin.search.screens.sweep import ScreenedScan, empty_blocks
from nearkin.simd import vector
from nearkin.simd.product import BLOCK

_SAMPLE_ROWS = 256
_VALUES_PER_CALL = 2**17
_FARTHEST = 2.0**40  # Values are cut to this, which only narrows gaps, so that no sum overflows.


class _Probes(NamedTuple):
    values: Array
    columns: Array  # Those that each query has,
    rounded: Array  # its values in them,
    counts: Array  # and how many they are.
    errors: Array  # The most that rounding adds to a sum of squares, beyond the slack.


@kernel_methods
class _Blanks(NamedTuple):
    rows: Array
    codes: Array  # The rounded values, and after them the number that each row has.
    scale: float
    slack: float

    def limit(self, bound: float) -> float:
        return (bound * self.scale) ** 2 / self.rows.shape[1] * self.slack

    def passing(self, formula: Formula, block: int, probes: Any, query: int, limit: float) -> int:
        codes, columns, rounded = self.codes[block], probes.columns[query], probes.rounded[query]
        counts = vector.load_floats(codes, (len(codes) - 1) * BLOCK, BLOCK)
        sums = vector.filled(counts, 0)
        for place in range(probes.counts[query]):
            gaps = vector.load_floats(codes, columns[place] * BLOCK, BLOCK) - rounded[place]
            sums = vector.larger(vector.multiply_add(gaps, gaps, sums), sums)  # A blank leaves it as it was.
        # A pair shares no more columns than either has.
        most = vector.multiply_add(vector.smaller(counts, probes.counts[query]), limit, probes.errors[query])
        return vector.lanes_at_most(sums, most)

    def measure(self, formula: Formula, probes: Any, query: int, row: int) -> float:
        return formula.distance(probes.values[query], self.rows[np.uint64(row)])


class BlanksScan(ScreenedScan):
    def __init__(self, metric: Metric, rows: Array, n_jobs: int | None) -> None:
        count, width = rows.shape
        sample = np.sort(rows[:: -(-count // _SAMPLE_ROWS)].astype(np.float64), axis=0)
        self._middles = np.nan_to_num(sample[(~np.isnan(sample)).sum(axis=0) // 2, np.arange(width)])
        gaps = np.abs(sample - self._middles)
        usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0
        self._scale = math.ldexp(1, min(-math.frexp(usual)[1], 1000))
        codes = empty_blocks(count, width + 1).view(np.float32)

        def encode(first: int, last: int) -> None:
            own = self._rounded(rows[first * BLOCK : last * BLOCK])
            own = np.column_stack([own, (~np.isnan(own)).sum(axis=1, dtype=np.float32)])
            codes[first:last] = (
                np.pad(own, [(0, -len(own) % BLOCK), (0, 0)]).reshape(-1, BLOCK, width + 1).swapaxes(1, 2)
            )

        run_pieces("Indexing", len(codes), _VALUES_PER_CALL // (BLOCK * width) + 1, encode, n_jobs)
        screen = _Blanks(rows, codes, self._scale, math.exp(2.0**-9 + (width + 64) * 2.0**-22))
        super().__init__(metric.formula, screen, count, 5 * width + 20, width + 40)

    def _rounded(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((rows - self._middles) * self._scale, -_FARTHEST, _FARTHEST).astype(np.float32)

    def probes(self, queries: Array) -> _Probes:
        rounded = self._rounded(queries)
        blank = np.isnan(rounded)
        columns = np.argsort(blank, axis=1, kind="stable")
        # Rounding adds at most 2**-22 of the query's length to a gap's, and
        # (a + b)**2 <= (1 + t) a**2 + (1 + 1/t) b**2.
        errors = np.nansum(np.square(rounded, dtype=np.float64), axis=1) * 2.0**-32 + 2.0**-100
        counts = queries.shape[1] - blank.sum(axis=1)
        return _Probes(
            padded(queries),
            np.ascontiguousarray(columns),
            np.ascontiguousarray(np.take_along_axis(rounded, columns, 1)),
            counts,
            errors,
        )
