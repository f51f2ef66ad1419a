"""The overlaps of given pairs of sparse rows, where each query meets many rows."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, kernel
from nearkin.runtime.threads import run_pieces
from nearkin.search.grouping import Groups, group_by, number_values
from nearkin.search.inputs import Matrix
from nearkin.search.sparse.postings import Postings, add_overlaps
from nearkin.search.sparse.rows import SparseRows, as_sparse_rows

_QUERIES_PER_CALL = 128


class Lists(NamedTuple):
    """List n is `rows[offsets[n] : offsets[n + 1]]`."""

    offsets: Array
    rows: Array


def overlaps_with(
    postings: Postings, queries: Matrix, asking: Array, lists: Lists, chosen: Array, n_jobs: int | None
) -> Array:
    """Each query in `asking` times each row of its `chosen` list; end to end, in float32."""
    sizes = lists.offsets[chosen + 1].astype(np.int64) - lists.offsets[chosen]
    found, starts = np.empty(sizes.sum(), np.float32), sizes.cumsum() - sizes
    if not len(found):
        return found
    distinct, numbers = number_values(asking)
    own, asks, commons = (
        as_sparse_rows(queries[distinct]),
        group_by(numbers.astype(np.int32)),
        len(postings.common),
    )
    weights, chosen = own.values.astype(np.float32), chosen.astype(np.int64)
    lists = Lists(
        lists.offsets.astype(np.int64, copy=False), lists.rows.astype(np.int32, copy=False).view(np.uint32)
    )

    def work(first: int, last: int) -> None:
        scratch = (
            np.empty(len(postings.sizes), np.float32),
            np.empty(commons, np.int64),
            np.empty(commons, np.float32),
        )
        _gather(postings, own, weights, first, last, asks, lists, chosen, starts, *scratch, found)

    run_pieces("Comparing", len(distinct), _QUERIES_PER_CALL, work, n_jobs)
    return found


@kernel
def _gather(
    postings: Postings,
    queries: SparseRows,
    weights: Array,
    first: int,
    last: int,
    asks: Groups,
    lists: Lists,
    chosen: Array,
    starts: Array,
    overlaps: Array,
    slots: Array,
    factors: Array,
    found: Array,
) -> None:
    for query in range(first, last):
        start, stop = queries.offsets[query], queries.offsets[query + 1]
        overlaps[:] = 0
        add_overlaps(postings, queries.columns[start:stop], weights[start:stop], overlaps, slots, factors)
        for ask in asks.items[asks.offsets[query] : asks.offsets[query + 1]]:
            rows, own = (
                lists.rows[lists.offsets[chosen[ask]] : lists.offsets[chosen[ask] + 1]],
                found[starts[ask] :],
            )
            for place in range(len(rows)):
                own[place] = overlaps[rows[place]]
