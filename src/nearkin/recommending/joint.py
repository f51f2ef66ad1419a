"""Joint weights: ridge regression of a row on its neighbours, so that two that say the same count once.

The idea is Bell and Koren's (2007).
"""

import numpy as np

from nearkin.runtime.jit import Array, kernel, routine
from nearkin.runtime.threads import run_pieces
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.sparse.pairs import Lists, overlaps_with
from nearkin.search.sparse.postings import Postings

_GRAM_CELLS = 2**26
_MOST_REGULARS = 4096
_RIDGE_PER_LIKE = 0.5  # The effect of hiding a third of the likes at random.
_POPULARITY_DISCOUNT = 0.1  # Ridge holds rare items back the most, and this gives some of it back.
_SWEEPS, _SETTLED = 200, 1e-3
_QUERIES_PER_CALL = 64


def _regulars(rows: Matrix, postings: Postings, neighbors: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """The overlaps among the costliest rows that are often neighbours; and each row's place there, or -1."""
    repeats = np.bincount(neighbors, minlength=rows.shape[0]) - 1
    chosen = np.argsort(-repeats * np.diff(rows.indptr), kind="stable")[
        : min(np.count_nonzero(repeats > 3), _MOST_REGULARS)
    ]
    places, count = np.full(rows.shape[0], -1, np.int32), len(chosen)
    places[chosen] = np.arange(count)
    table = overlaps_with(
        postings, rows, chosen, Lists(np.array([0, count]), chosen), np.zeros(count, int), n_jobs
    )
    return table.reshape(count, count), places


def joint_weights(
    rows: Matrix, postings: Postings, queries: Matrix, found: Neighborhoods, ridge: float, n_jobs: int | None
) -> Array:
    """One for each entry of `found`. The `postings` are those of the `rows`."""
    lists, owners, numbers = Lists(found.offsets, found.rows), found.owners(), np.arange(queries.shape[0])
    rests = overlaps_with(postings, queries, numbers, lists, numbers, n_jobs)
    table, places = _regulars(rows, postings, found.rows, n_jobs)
    weights, places, sizes = np.zeros_like(rests), places[found.rows], found.sizes()
    # The overlaps of each other neighbour with its fellows are found for a few thousand queries at a time.
    others = np.flatnonzero(places < 0)
    starts = np.append(0, (sizes[owners] * (places < 0)).cumsum())[found.offsets]
    cuts = [*np.flatnonzero(np.diff(starts[:-1] // _GRAM_CELLS, prepend=-1)).tolist(), len(numbers)]
    widest = int(sizes.max(initial=0))

    def fit(piece: int, _: int) -> None:
        first, last = cuts[piece : piece + 2]
        asked = others[slice(*np.searchsorted(others, found.offsets[[first, last]]))]
        known = overlaps_with(postings, rows, found.rows[asked], lists, owners[asked], n_jobs)

        def solve(start: int, stop: int) -> None:
            offsets, own = (
                found.offsets[first + start : first + stop + 1],
                known[starts[first + start] - starts[first] :],
            )
            _solve(
                offsets,
                places,
                table,
                own,
                float(ridge),
                np.empty((widest, widest), np.float32),
                rests,
                weights,
            )

        run_pieces("Weighing", last - first, _QUERIES_PER_CALL, solve, n_jobs)

    run_pieces("Fitting", len(cuts) - 1, 1, fit, 1)
    return weights * np.diff(queries.indptr)[owners] ** -_POPULARITY_DISCOUNT


@routine
def _fill_gram(places: Array, table: Array, known: Array, gram: Array) -> int:
    """Returns how many of the `known` overlaps it took."""
    size, taken = len(places), 0
    for place in range(size):
        if places[place] >= 0:
            own = table[places[place]]
            for other in range(size):
                gram[place, other] = own[np.uint32(max(places[other], 0))]
    for place in range(size):
        if places[place] < 0:
            for other in range(size):
                gram[place, other] = gram[other, place] = known[taken + other]
            taken += size
    return taken


@kernel
def _solve(
    offsets: Array,
    places: Array,
    table: Array,
    known: Array,
    ridge: float,
    grams: Array,
    rests: Array,
    weights: Array,
) -> None:
    """By coordinate descent. `rests` starts as each neighbour's overlap with the query."""
    taken = 0
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        rest, own = rests[start:stop], weights[start:stop]
        taken += _fill_gram(places[start:stop], table, known[taken:], grams)
        for _ in range(_SWEEPS):
            moved = total = np.float32(0)
            for place in range(len(own)):
                gram = grams[place]
                penalty = np.float32(ridge + _RIDGE_PER_LIKE * gram[place])
                step = (rest[place] - penalty * own[place]) / (gram[place] + penalty)
                own[place] += step
                moved, total = moved + abs(step), total + abs(own[place])
                for other in range(len(own)):
                    rest[other] -= step * gram[other]
            if moved <= _SETTLED * total:
                break
