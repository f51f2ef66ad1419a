"""No screen: every row gets its distance. It needs no preparation, and suits every compiled metric."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.metrics import Formula, Metric
from nearkin.metrics.terms import padded
from nearkin.runtime.jit import Array, by_argument_types, kernel_methods
from nearkin.search.inputs import Matrix
from nearkin.search.screens.sweep import ScreenedScan
from nearkin.search.sparse.rows import SparseRows, as_sparse_rows
from nearkin.simd.product import BLOCK


def _between_dense(formula: Formula, queries: Array, query: int, rows: Array, row: int) -> float:
    return formula.distance(queries[query], rows[np.uint64(row)])


def _between_sparse(formula: Formula, queries: SparseRows, query: int, rows: SparseRows, row: int) -> float:
    return formula.distance(queries.row(query), rows.row(row))


@by_argument_types
def _between(formula: Any, queries: Any, query: Any, rows: Any, row: Any) -> Any:
    return _between_dense if isinstance(rows, types.Array) else _between_sparse


@kernel_methods
class _Plain(NamedTuple):
    rows: Any

    def limit(self, bound: float) -> float:
        return bound

    def passing(self, formula: Formula, block: int, probes: Any, query: int, limit: float) -> int:
        return -1

    def measure(self, formula: Formula, probes: Any, query: int, row: int) -> float:
        return _between(formula, probes, query, self.rows, row)


class PlainScan(ScreenedScan):
    def __init__(self, metric: Metric, rows: Matrix) -> None:
        if isinstance(rows, np.ndarray):
            screen, cycles = _Plain(rows), rows.shape[1] / 3 + 15
        else:
            screen, cycles = _Plain(as_sparse_rows(rows)), 20 * rows.nnz / rows.shape[0] + 30
        super().__init__(metric.formula, screen, rows.shape[0], BLOCK * cycles, cycles)

    def probes(self, queries: Matrix) -> Any:
        return padded(queries) if isinstance(queries, np.ndarray) else as_sparse_rows(queries)
