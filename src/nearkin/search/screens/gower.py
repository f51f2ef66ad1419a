"""A screen for Gower's distance, on two bytes for each value: its cell, and a mask that is 0 for a blank.

Numbers are cut into cells as in `grid`. Categories are hashed to bytes: unequal bytes mean unequal values.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula, Metric
from nearkin.metrics.terms import padded
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.runtime.threads import run_pieces
from nearkin.search.grouping import scramble
from nearkin.search.screens.sweep import ScreenedScan, empty_blocks
from nearkin.simd import vector, words
from nearkin.simd.product import BLOCK

_CELLS = 255  # In a column's range.
_VALUES_PER_CALL = 2**17


class _Probes(NamedTuple):
    values: Array
    lows: Array  # The codes from which to which a row's gap counts as 0.
    highs: Array
    present: Array  # No pair shares more columns than the query has.


@kernel_methods
class _Gower(NamedTuple):
    rows: Array
    codes: Array
    masks: Array
    number_words: int
    slack: float

    def limit(self, bound: float) -> float:
        return bound * _CELLS * self.slack

    def passing(self, formula: Formula, block: int, probes: Any, query: int, limit: float) -> int:
        codes, masks, lows, highs = (
            self.codes[block],
            self.masks[block],
            probes.lows[query],
            probes.highs[query],
        )
        cells = unequal = vector.filled(vector.load_lanes(codes, 0, BLOCK), 0)
        for word in range(len(codes)):
            gaps = words.outside(vector.load_lanes(codes, word * BLOCK, BLOCK), lows[word], highs[word])
            gaps = words.smaller_bytes(gaps, vector.load_lanes(masks, word * BLOCK, BLOCK))
            if word < self.number_words:
                cells = words.add_bytes(cells, gaps)
            else:
                unequal = words.add_bytes(unequal, gaps)
        scores = vector.multiply_add(vector.as_floats(unequal), _CELLS, vector.as_floats(cells))
        return vector.lanes_at_most(scores, limit * probes.present[query])

    def measure(self, formula: Formula, probes: Any, query: int, row: int) -> float:
        return formula.distance(probes.values[query], self.rows[np.uint64(row)])


class GowerScan(ScreenedScan):
    def __init__(self, metric: Metric, rows: Array, n_jobs: int | None) -> None:
        assert metric.ranges is not None
        (count, width), self._are_numbers = rows.shape, metric.ranges > 0
        self._lows = np.nan_to_num(np.fmin.reduce(rows).astype(np.float64))[self._are_numbers]
        self._ranges = metric.ranges[self._are_numbers]
        number_words = -(-len(self._ranges) // 4)
        self._first_category, self._words = 4 * number_words, number_words - (len(self._ranges) - width) // 4
        planes = empty_blocks(count, self._words), empty_blocks(count, self._words)

        def encode(first: int, last: int) -> None:
            for plane, own in zip(planes, self._encode(rows[first * BLOCK : last * BLOCK]), strict=True):
                whole = np.pad(own.view(np.int32), [(0, -len(own) % BLOCK), (0, 0)])
                plane[first:last] = whole.reshape(-1, BLOCK, self._words).swapaxes(1, 2)

        run_pieces("Indexing", len(planes[0]), _VALUES_PER_CALL // (BLOCK * width) + 1, encode, n_jobs)
        screen = _Gower(rows, *planes, number_words, 1 + (width + 64) * 2.0**-22)
        super().__init__(metric.formula, screen, count, self._words * 8 + 20, width + 40)

    def _encode(self, rows: Array) -> tuple[Array, Array]:
        """Codes, and for each the largest gap that can count."""
        codes, masks = np.zeros((2, len(rows), 4 * self._words), np.uint8)
        values = rows + np.float64(0)
        numbers, categories = values[:, self._are_numbers], values[:, ~self._are_numbers]
        with np.errstate(over="ignore"):
            cells = np.fmin(np.fmax((numbers - self._lows) / self._ranges * _CELLS, 0), 255)
        first, last = self._first_category, self._first_category + categories.shape[1]
        codes[:, : cells.shape[1]], masks[:, : cells.shape[1]] = cells, ~np.isnan(numbers) * np.uint8(255)
        codes[:, first:last], masks[:, first:last] = (
            scramble(categories.view(np.uint64)) >> 56,
            ~np.isnan(categories),
        )
        return codes, masks

    def probes(self, queries: Array) -> _Probes:
        codes, masks = self._encode(queries)
        margins = np.where(masks == 0, 255, np.arange(codes.shape[1]) < self._first_category)
        lows, highs = (np.clip(codes + side, 0, 255).astype(np.uint8) for side in (-margins, margins))
        present = np.maximum(np.count_nonzero(masks, axis=1), 1.0)
        return _Probes(padded(queries), lows.view(np.int32), highs.view(np.int32), present)
