"""A screen for the Minkowski and Hamming distances, on one byte for each value.

Every column is cut into 256 cells of one common size; values past either end go in the end cells. Two values
whose cells are c apart differ by at least c - 1 cells, so the distance made of those gaps is a lower bound,
for any p. For Hamming distance, values in different cells are different.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula, Metric
from nearkin.metrics.terms import load_part, padded
from nearkin.runtime.jit import Array, inline, kernel, kernel_methods
from nearkin.runtime.threads import run_pieces
from nearkin.search.screens.sweep import ScreenedScan, empty_blocks
from nearkin.simd import vector, words
from nearkin.simd.product import BLOCK
from nearkin.simd.vector import LANES

_SAMPLE_ROWS, _SAMPLE_VALUES = 256, 2**18
_VALUES_PER_CALL = 2**19
_MAX_POWER = 12  # Above this, sums of powers overflow float32, and the largest gap is nearly as good a bound.
_ROUGHNESS = 2e-3  # At least the relative error of `rough_power`, for each unit of p + 1.


@kernel_methods
class _Sums(NamedTuple):
    """A *tally* takes in four columns' gaps for each row of a block, and at the end gives float32 scores."""

    counts: bool  # Each gap counts as 1, whatever its size.
    p: float = 1.0

    def begin(self, zeros: Any) -> Any:
        return zeros

    def tally(self, so_far: Any, gaps: Any) -> Any:
        return words.add_bytes(so_far, words.smaller_bytes(gaps, words.ONES) if self.counts else gaps)

    def scores(self, so_far: Any) -> Any:
        return vector.as_floats(so_far)


@kernel_methods
class _Peaks(NamedTuple):
    p: float = 1.0

    def begin(self, zeros: Any) -> Any:
        return zeros

    def tally(self, so_far: Any, gaps: Any) -> Any:
        return words.larger_bytes(so_far, gaps)

    def scores(self, so_far: Any) -> Any:
        peaks = words.byte(so_far, 0)
        for position in range(1, 4):
            peaks = words.larger_bytes(peaks, words.byte(so_far, position))
        return vector.as_floats(peaks)


@inline
def rough_power(whole: Any, p: float) -> Any:
    """Bytes to the power p. A float's bits are nearly its logarithm, and a cubic mends the rest."""
    log = vector.multiply_add(vector.as_floats(words.bits_of(whole)), 2.0**-23, -127.0)
    part = log - vector.floor(log)
    log = vector.multiply_add((part - part * part) * vector.multiply_add(part, -0.159, 0.4229), p, log * p)
    part = log - vector.floor(log)
    log = vector.multiply_add(part * part - part, vector.multiply_add(part, 0.078, 0.304), log)
    return vector.where_less(
        whole,
        1.0,
        0.0,
        words.with_bits(vector.multiply_add(vector.larger(log, -1.0), 2.0**23, 127 * 2.0**23)),
    )


@kernel_methods
class _Powers(NamedTuple):
    p: float

    def begin(self, zeros: Any) -> Any:
        return vector.as_floats(zeros)

    def tally(self, so_far: Any, gaps: Any) -> Any:
        for position in range(4):
            gap = vector.as_floats(words.byte(gaps, position))
            so_far = (
                vector.multiply_add(gap * gap, gap, so_far)
                if self.p == 3
                else so_far + rough_power(gap, self.p)
            )
        return so_far

    def scores(self, so_far: Any) -> Any:
        return so_far


class _Probes(NamedTuple):
    values: Array
    lows: Array  # The codes from which to which a row's gap counts as 0.
    highs: Array


@kernel_methods
class _Grid(NamedTuple):
    rows: Array
    codes: Array
    counter: Any
    per_unit: float  # Cells in a unit of distance.
    slack: float

    def limit(self, bound: float) -> float:
        cells = bound * self.per_unit
        return (cells if self.counter.p == 1 else cells**self.counter.p) * self.slack

    def least_scores(self, block: int, probes: Any, query: int) -> Any:
        codes, lows, highs = self.codes[block], probes.lows[query], probes.highs[query]
        so_far = self.counter.begin(vector.filled(vector.load_lanes(codes, 0, BLOCK), 0))
        for word in range(len(codes)):
            gaps = words.outside(vector.load_lanes(codes, word * BLOCK, BLOCK), lows[word], highs[word])
            so_far = self.counter.tally(so_far, gaps)
        return self.counter.scores(so_far)

    def passing(self, formula: Formula, block: int, probes: Any, query: int, limit: float) -> int:
        return vector.lanes_at_most(self.least_scores(block, probes, query), limit)

    def measure(self, formula: Formula, probes: Any, query: int, row: int) -> float:
        return formula.distance(probes.values[query], self.rows[np.uint64(row)])


def _counter(metric: Metric) -> Any:
    if metric.norm is None:
        return _Sums(True)
    if metric.norm > _MAX_POWER:
        return _Peaks()
    return _Sums(False) if metric.norm == 1 else _Powers(metric.norm)


class GridScan(ScreenedScan):
    def __init__(self, metric: Metric, rows: Array, n_jobs: int | None) -> None:
        count, width = rows.shape
        wanted = min(max(_SAMPLE_VALUES // width, 8), _SAMPLE_ROWS)
        sample = np.sort(rows[:: -(-count // wanted)].astype(np.float64), axis=0)
        lows, highs = sample[len(sample) // 100], sample[-1 - len(sample) // 100]
        if metric.norm is None:  # Only equality matters, so each column gets its own cell size.
            lows, highs = sample[0], sample[-1]
            factors, per_unit, self._margin = 128 / np.maximum(highs - lows, 2.0**-900), float(width), 0
        else:
            scales = np.ones(width) if metric.scales is None else metric.scales
            span = ((highs - lows) * scales).max() or ((sample[-1] - sample[0]) * scales).max() or 1.0
            per_unit, self._margin = 220 / max(span, 2.0**-600), 1
            factors = scales * per_unit
        self._middles, self._factors = padded((lows + highs) / 2), padded(factors)
        codes = empty_blocks(count, -(-width // 4))
        codes[-1] = 0

        def encode_piece(first: int, last: int) -> None:
            _encode(rows[first * BLOCK : last * BLOCK], self._middles, self._factors, codes[first:last])

        run_pieces(
            "Indexing", len(codes), _VALUES_PER_CALL // (BLOCK * (width + 16)) + 1, encode_piece, n_jobs
        )
        counter = _counter(metric)
        slack = math.exp(
            (width + 64) * 2.0**-22 + _ROUGHNESS * (counter.p + 1) * isinstance(counter, _Powers)
        )
        cycles = codes.shape[1] * (30 if isinstance(counter, _Powers) else 6) + 20
        super().__init__(
            metric.formula, _Grid(rows, codes, counter, per_unit, slack), count, cycles, width / 3 + 30
        )

    def probes(self, queries: Array) -> _Probes:
        values = padded(queries)
        with np.errstate(over="ignore"):
            codes = np.clip((values - self._middles) * self._factors + 128, 0, 255).astype(np.int16)
        lows, highs = (
            np.clip(codes + side, 0, 255).astype(np.uint8) for side in (-self._margin, self._margin)
        )
        return _Probes(values, lows.view(np.int32), highs.view(np.int32))


@kernel
def _encode(rows: Array, middles: Array, factors: Array, codes: Array) -> None:
    for number in range(len(rows)):
        row, own = rows[number], codes[number // BLOCK, :, number % BLOCK]
        for start in range(0, len(row), LANES):
            values = load_part(row, start)
            cells = (values - vector.load(middles, start)) * vector.load(factors, start) + 128
            packed, word = vector.pack_bytes(vector.smaller(vector.larger(cells, 0.0), 255.0)), start >> 2
            own[word] = packed
            if word + 1 < len(own):
                own[word + 1] = packed >> 32
