"""Gives each query a good bound before its scan starts.

Starting with none, about k ln(n / k) rows pass the filter before they are beaten, and on narrow data that
costs more than the scan. So a sample of blocks is first folded lane by lane into running minima, which takes
no branch. Each lane's minimum belongs to a different row, so the k-th smallest of them gives a bound.
"""

import numpy as np

from nearkin.runtime.jit import Array, inline
from nearkin.search.dense import bounds, shortlist
from nearkin.search.dense.batch import GROUP, Batch, multiply_group
from nearkin.search.dense.table import ERROR, SCALE, Table
from nearkin.simd import vector
from nearkin.simd.product import BLOCK

_PASS_COST = 24  # Handling a row that passes costs about as much as this many words of a block.


@inline
def prime(table: Table, blocks: Array, batch: Batch, count: int, k: int, dots: Array) -> None:
    """Narrow the first `count` probes from some of `blocks`. Their empty shortlists serve as scratch."""
    # Twice k lanes, so that few of the k nearest in the sample share one.
    folds = min(k // (BLOCK // 2) + 1, len(blocks))
    # This size balances scanning the sample twice against the passes that it saves.
    sample = blocks[: max(folds, (k + 2) * _PASS_COST // (batch.codes.shape[1] + 4))]
    for first in range(0, count, GROUP):
        last = min(first + GROUP, count)
        for fold in range(folds):
            lanes, errors = fold * BLOCK, bounds.load_terms(table.terms[sample[fold]], ERROR)
            for step in range(fold, len(sample), folds):
                terms = table.terms[sample[step]]
                multiply_group(table, sample[step], batch, first, last, dots)
                scales, bases = bounds.load_terms(terms, SCALE), bounds.upper_bases(terms)
                # Which row holds a lane's minimum is not kept, so the lane takes its rows' largest error.
                errors = vector.larger(errors, bounds.load_terms(terms, ERROR))
                for member in range(last - first):
                    probe = batch.probes[first + member]
                    minima = batch.uppers[np.uint32(probe["query"])]
                    least = bounds.excess(
                        probe, scales, bases, vector.load_floats(dots, member * BLOCK, BLOCK)
                    )
                    if step > fold:
                        least = vector.smaller(least, vector.load_floats(minima, lanes, BLOCK))
                    if step + folds >= len(sample):
                        least = bounds.uppers(probe, least, errors)
                    vector.store(minima, lanes, least)
        for slot in range(first, last):
            probe = batch.probes[slot]
            query = batch.queries[probe["query"]]
            shortlist.tighten(query, batch.uppers[probe["query"]], folds * BLOCK, k)
            bounds.aim(probe, query)
