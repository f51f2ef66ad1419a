"""The most similar users, or items, and the weight of each one's vote."""

from functools import partial

import numpy as np
from scipy import sparse

from nearkin.metrics import Metric, Overlap
from nearkin.recommending.joint import joint_weights
from nearkin.recommending.settings import Settings
from nearkin.runtime.jit import Array
from nearkin.search.batches import Search
from nearkin.search.collector import Goal
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods, end_to_end
from nearkin.search.scan import Demand
from nearkin.search.sparse.postings import as_postings
from nearkin.search.sparse.scan import SparseScan
from nearkin.search.view import without_own


def rows_of(matrix: Matrix, numbers: Array) -> Matrix:
    """It may be the `matrix` itself, which spares SciPy's slow indexing."""
    return matrix if np.array_equal(numbers, np.arange(matrix.shape[0])) else matrix[numbers]


def best_of(scan: SparseScan, queries: Matrix, goal: Goal, n_jobs: int | None) -> Neighborhoods:
    """Under a formula of `likeness`, the rows that score above 0. Their distances are minus their scores."""
    parts, count = [], queries.shape[0]
    demand = Demand(partial(rows_of, queries), np.arange(count), goal, n_jobs)
    if count:
        Search(
            scan, demand, lambda numbers, found: parts.append((numbers, found.keep(found.distances < 0)))
        ).run()
    return end_to_end(parts, count)


def values_at(offsets: Array, columns: Array, values: Array, width: int) -> Matrix:
    index = np.int32 if len(values) < 2**31 else np.int64
    parts = values, columns.astype(index, copy=False), offsets.astype(index)
    return sparse.csr_array(parts, (len(offsets) - 1, width))


class Kin:
    """`rows` has the likes of each user, or of each item, and `columns` is its transpose."""

    def __init__(self, rows: Matrix, columns: Matrix) -> None:
        self.rows, self._postings = rows, as_postings(columns, np.diff(rows.indptr))

    def similar(
        self, queries: Matrix, own: Array, settings: Settings, n_jobs: int | None, ordered: bool = True
    ) -> Neighborhoods:
        """With similarities for distances. `own` is each query's number, or -1."""
        (count, width), k = self.rows.shape, min(settings.n_neighbors, self.rows.shape[0])
        scan = SparseScan(Metric(settings.likeness(width), overlap=Overlap.COUNT), self._postings, count)
        # In a long tail, many have the same one like, and one can ask for them all.
        keys, lone = width + np.arange(len(own)), np.flatnonzero(np.diff(queries.indptr) == 1)
        keys[lone] = queries.indices[queries.indptr[lone]]
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        found = best_of(scan, rows_of(queries, firsts), Goal(k + 1, ordered=ordered), n_jobs)
        each = rows_of(values_at(found.offsets, found.rows, np.sqrt(-found.distances), count), numbers)
        return without_own(
            Neighborhoods(each.indptr.astype(np.int64), each.data, each.indices),
            own.astype(np.int64),
            Goal(k),
        )

    def weights(self, queries: Matrix, own: Array, settings: Settings, n_jobs: int | None) -> Matrix:
        """A row for each query, with the weight of each of its neighbours."""
        # The order sets the last bits of a sum over a row, and items' plain weights go into none.
        found = self.similar(
            queries, own, settings, n_jobs, (settings.based_on, settings.weights) != ("item", "similarity")
        )
        weights = (
            joint_weights(self.rows, self._postings, queries, found, settings.shrinkage, n_jobs)
            if settings.weights == "joint"
            else found.distances
        )
        return values_at(found.offsets, found.rows, weights.astype(np.float32), self.rows.shape[0])
