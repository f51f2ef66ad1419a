"""A screen for tables with free text. The grid bounds the numbers, and an inverted index the words."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula, Metric, make_metric
from nearkin.runtime.jit import Array, kernel, kernel_methods
from nearkin.search.inputs import Matrix
from nearkin.search.screens.grid import GridScan
from nearkin.search.screens.sweep import ScreenedScan
from nearkin.search.sparse.rows import SparseRows, as_sparse_rows
from nearkin.simd import vector
from nearkin.simd.product import BLOCK

_BATCH_SCORES = 2**20


class _Probes(NamedTuple):
    queries: SparseRows
    numbers: Any  # The grid's probes.
    words: Array  # For each query and row, at most the words' part of the distance, in the grid's cells.


@kernel_methods
class _Worded(NamedTuple):
    rows: SparseRows
    grid: Any

    def limit(self, bound: float) -> float:
        return self.grid.limit(bound)

    def passing(self, formula: Formula, block: int, probes: Any, query: int, limit: float) -> int:
        words = vector.load_floats(probes.words[query], block * BLOCK, BLOCK)
        return vector.lanes_at_most(self.grid.least_scores(block, probes.numbers, query) + words, limit)

    def measure(self, formula: Formula, probes: Any, query: int, row: int) -> float:
        return formula.distance(probes.queries.row(query), self.rows.row(row))


class WordedScan(ScreenedScan):
    def __init__(self, metric: Metric, rows: Matrix, n_jobs: int | None) -> None:
        self._first_word, count = metric.words_from or 0, rows.shape[0]
        numbers, words = rows[:, : self._first_word].toarray(), rows[:, self._first_word :]
        self._grid = GridScan(make_metric("manhattan", None, self._first_word), numbers, n_jobs)
        self._postings, self._squares = as_sparse_rows(words.tocsc()), words.power(2).sum(axis=1)
        screen = _Worded(as_sparse_rows(rows), self._grid.screen)
        super().__init__(
            metric.formula, screen, count, 2 * self._first_word + 300, 20 * rows.nnz / count + 30
        )

    def batch_size(self, k: int) -> int:
        return min(super().batch_size(k), _BATCH_SCORES // len(self._squares) + 1)

    def probes(self, queries: Matrix) -> _Probes:
        own, count = as_sparse_rows(queries), queries.shape[0]
        numbers, words = (
            np.zeros((count, self._first_word)),
            np.zeros((count, len(self.blocks) * BLOCK), np.float32),
        )
        per_unit = self._grid.screen.per_unit
        _bound_words(
            own, self._postings, self._squares, per_unit, np.empty_like(self._squares), numbers, words
        )
        return _Probes(own, self._grid.probes(numbers), words)


@kernel
def _bound_words(
    queries: SparseRows,
    postings: SparseRows,
    squares: Array,
    per_unit: float,
    dots: Array,
    numbers: Array,
    words: Array,
) -> None:
    """Also copies out each query's `numbers`."""
    for number in range(len(words)):
        query, square, bounds = queries.row(number), 0.0, words[number]
        dots[:] = 0
        for entry in range(len(query.columns)):
            column, value = query.columns[entry], query.values[entry]
            if column < numbers.shape[1]:
                numbers[number, column] = value
                continue
            holders, square = postings.row(column - numbers.shape[1]), square + value * value
            for holder in range(len(holders.columns)):
                dots[np.uint32(holders.columns[holder])] += value * holders.values[holder]
        for row in range(len(squares)):
            # Shrinking the squares covers the cancellation, and the rounding to float32.
            bounds[row] = min(((square + squares[row]) * (1 - 2.0**-20) - 2 * dots[row]) * per_unit, 1e30)
