"""Repeated rows are stored and searched once, then expanded to their row numbers.

The k nearest distinct rows always hold the k nearest rows: distinct rows are numbered in the order of their
first copies, so any that comes ahead of a wanted row has a copy that does too.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array, kernel
from nearkin.search.collector import MAX_SPILL, Collector, Goal, neighborhoods, new_collector
from nearkin.search.grouping import Groups, group_by
from nearkin.search.results import Neighborhoods, Neighbors

WORTHWHILE_COPIES = 32  # Fewer copies of the average row cost less to check than to look for.


def find_repeats(
    keys: Array, group: Callable[[], Groups | None], copies: float = WORTHWHILE_COPIES
) -> Groups | None:
    """The groups of equal rows, if the average row has so many `copies`.

    Equal rows must have equal `keys`; others may too. The keys only spare the search where it is sure to
    fail, so the answer does not depend on row order.
    """
    keys = np.sort(keys)
    # A run of c equal keys has c - 1 equal neighbours, and most data has too few of those to matter.
    repeated = keys[1:] == keys[:-1]
    if (np.count_nonzero(repeated) + 1) ** 2 < (copies - 1) * len(keys):
        return None
    if not are_many(np.diff(np.flatnonzero(~repeated), prepend=-1, append=len(keys) - 1), len(keys), copies):
        return None
    groups = group()
    return groups if groups and are_many(groups.sizes(), len(keys), copies) else None


def restore_repeats(of_item: Array, distinct: int) -> Groups:
    """From each row's group, as a file has it."""
    repeats = group_by(expect(np.array(of_item), np.int32, (len(of_item),), range(distinct)))
    if len(sizes := repeats.sizes()) != distinct or not sizes.all():
        raise ValueError("a stored row has no id")
    return repeats


def are_many(sizes: Array, rows: int, copies: float = WORTHWHILE_COPIES) -> bool:
    """Whether groups of these sizes give the average of so many rows enough copies to matter."""
    return (sizes * sizes).sum() >= copies * rows


def expand(
    numbers: Array, found: Neighborhoods, repeats: Groups, goal: Goal
) -> Iterator[tuple[Array, Neighborhoods]]:
    """Turn distinct rows into row numbers, for as many of the numbered queries at a time as memory allows."""
    most = goal.k if goal.k and not goal.ties else len(repeats.items)
    copies = np.minimum(repeats.offsets[found.rows + 1] - repeats.offsets[found.rows], most)
    before = np.concatenate([[0], np.cumsum(copies)])[found.offsets]
    cuts = np.flatnonzero(np.diff(before[:-1] // MAX_SPILL, prepend=-1))
    for first, last in pairwise([*cuts.tolist(), len(numbers)]):
        best = new_collector(goal, numbers[first:last], before[last] - before[first] + 1)
        _offer_copies(best, found.offsets[first : last + 1], found.distances, found.rows, copies, repeats)
        yield numbers[first:last], neighborhoods(best)


def first_copies(found: Neighbors, repeats: Groups) -> Neighbors:
    """Like `expand`, for the k nearest to one query."""
    groups, k = found.indices[0], found.indices.shape[1]
    starts = repeats.offsets[groups]
    if (repeats.offsets[groups + 1] - starts).sum() == k:
        return Neighbors(found.distances, repeats.items[starts].astype(np.int64)[None])
    whole = Neighborhoods(np.array([0, k]), found.distances[0], groups)
    _, expanded = next(expand(np.arange(1), whole, repeats, Goal(k)))
    return Neighbors(expanded.distances[None], expanded.rows[None])


@kernel
def _offer_copies(
    best: Collector, offsets: Array, distances: Array, groups: Array, copies: Array, repeats: Groups
) -> None:
    for query in range(len(offsets) - 1):
        for entry in range(offsets[query], offsets[query + 1]):
            if distances[entry] <= best.bounds[query]:
                start = repeats.offsets[groups[entry]]
                for row in repeats.items[start : start + copies[entry]]:
                    best.offer(query, distances[entry], row)
