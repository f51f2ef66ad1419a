"""Search with distances that come from outside: a user's function, or a precomputed matrix."""

from collections.abc import Callable

import numpy as np

from nearkin.runtime.jit import Array, kernel
from nearkin.search.collector import Collector, Goal, new_collector, offer_all, with_room
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.scan import Pause, Scan

_CELLS = 2**18  # The most distances held at a time, for each thread.
_ROWS_PER_CALL = 2048
_GRAPH_BATCH = 4096


class FunctionScan(Scan):
    def __init__(self, function: Callable[[Matrix, Matrix], Array], rows: Matrix) -> None:
        self._function, self._rows = function, rows

    def seconds(self, queries: int) -> float:
        return 0.0  # Python code gains nothing from threads, and need not be safe under them.

    def batch_size(self, k: int) -> int:
        return 32

    def collect(
        self, data: Matrix, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        best, size = new_collector(goal, numbers, 1), self._rows.shape[0]
        for first in range(0, size, _ROWS_PER_CALL):
            table = np.array(
                self._function(data, self._rows[first : first + _ROWS_PER_CALL]), np.float64, order="C"
            )
            if not (table > -np.inf).all():
                query, row = np.argwhere(~(table > -np.inf))[0]
                raise ValueError(f"The metric function gave {table[query, row]} for query {numbers[query]}.")
            best = with_room(best, table.size)
            _offer_table(best, table, first)
            if pause:
                pause(min((first + _ROWS_PER_CALL) / size, 1), best)
        return best


class PrecomputedScan(Scan):
    """A query is its distances, of which those in `columns` count. A sparse one has only those it stores."""

    def __init__(self, columns: Array, width: int, is_sparse: bool) -> None:
        self._columns, self._is_sparse = None if len(columns) == width else columns, is_sparse
        self._size = len(columns)

    def seconds(self, queries: int) -> float:
        return queries * (1e-6 + self._size * 1e-9 * (not self._is_sparse))

    def batch_size(self, k: int) -> int:
        return max(_CELLS // self._size, _GRAPH_BATCH if self._is_sparse else 1)

    def collect(
        self, data: Matrix, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        data = data if self._columns is None else data[:, self._columns]
        if isinstance(data, np.ndarray):
            best, step = new_collector(goal, numbers, 1), _CELLS // len(data) + 1
            for first in range(0, self._size, step):
                table = np.require(data[:, first : first + step], np.float64, ["C", "W"])
                best = with_room(best, table.size)
                _offer_table(best, table, first)
            return best
        best = new_collector(goal, numbers, data.nnz + 1)
        stored = Neighborhoods(
            data.indptr.astype(np.int64), data.data.astype(np.float64), data.indices.astype(np.int64)
        )
        offer_all(best, np.arange(len(numbers)), *stored)
        return best


@kernel
def _offer_table(best: Collector, table: Array, first_row: int) -> None:
    for query in range(len(table)):
        for column in range(table.shape[1]):
            best.offer(query, table[query, column], first_row + column)
