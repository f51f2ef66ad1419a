"""A CSR matrix as kernels see it."""

from typing import NamedTuple

import numpy as np

from nearkin.metrics.terms import SparseRow
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.search.inputs import Matrix


@kernel_methods
class SparseRows(NamedTuple):
    offsets: Array
    columns: Array
    values: Array

    def row(self, number: int) -> SparseRow:
        start, stop = self.offsets[number], self.offsets[number + 1]
        return SparseRow(self.columns[start:stop], self.values[start:stop])


def as_sparse_rows(matrix: Matrix) -> SparseRows:
    """Arrays of one set of types, so that kernels compile once. They are shared where they can be."""
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)
    return SparseRows(*(np.require(array, dtype, ["C", "W"]) for array, dtype in parts))
