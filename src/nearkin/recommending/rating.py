"""Predicts a rating: a baseline, plus the mean of the neighbours' departures from theirs."""

import functools

import numpy as np
from scipy import sparse

from nearkin.metrics.likeness import Likeness
from nearkin.metrics.terms import padded
from nearkin.recommending.interactions import Interactions, ones_at
from nearkin.recommending.settings import Settings
from nearkin.runtime.jit import Array, kernel
from nearkin.search.collector import Goal, merge
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.sparse.pairs import Lists, overlaps_with
from nearkin.search.sparse.postings import as_postings
from nearkin.simd import vector
from nearkin.simd.vector import LANES

_USER_PRIOR, _ITEM_PRIOR, _ROUNDS = 8, 5, 10
_PAIRS_AT_ONCE = 2**21


class _Side:
    """The matrices have a row for each user, if items are compared; and else for each item."""

    def __init__(self, values: Matrix, departures: Matrix) -> None:
        rated = ones_at(values.indptr, values.indices, values.shape[1])
        self.departures, self.sizes = departures, np.bincount(values.indices, values.data**2, values.shape[1])
        self.supports = as_postings(rated, self.sizes), rated.T.tocsr()
        self.products = as_postings(values, self.sizes), values.T.tocsr()


class Rater:
    def __init__(self, known: Interactions) -> None:
        assert known.ratings is not None
        (users, items), shape, ratings = known.pairs(), known.seen.shape, known.ratings
        self._known, self._mean, self._ends = known, ratings.mean(), (ratings.min(), ratings.max())
        by_user, by_item = (
            np.bincount(own, minlength=size + 1) for own, size in zip((users, items), shape, strict=True)
        )
        # The last of each is for a new id, and stays 0.
        self._users, self._items = np.zeros(shape[0] + 1), np.zeros(shape[1] + 1)
        for _ in range(_ROUNDS):
            self._items = np.bincount(items, ratings - self._mean - self._users[users], len(by_item)) / (
                by_item + _ITEM_PRIOR
            )
            self._users = np.bincount(users, ratings - self._mean - self._items[items], len(by_user)) / (
                by_user + _USER_PRIOR
            )
        self._departures = ratings - self._baseline(users, items)
        self._side = functools.lru_cache(1)(self._new_side)

    def _baseline(self, users: Array, items: Array) -> Array:
        return self._mean + self._users[users] + self._items[items]

    def _new_side(self, based_on: str, similarity: str) -> _Side:
        seen = self._known.seen
        cells = {"cosine": self._known.ratings, "pearson": self._departures, "jaccard": seen.data}[similarity]
        values, departures = (
            sparse.csr_array((own, seen.indices, seen.indptr), seen.shape)
            for own in (cells, self._departures)
        )
        return (
            _Side(values, departures) if based_on == "item" else _Side(values.T.tocsr(), departures.T.tocsr())
        )

    def predict(self, users: Array, items: Array, settings: Settings, n_jobs: int | None) -> Array:
        """A new user or item is -1."""
        side, predictions = self._side(settings.based_on, settings.similarity), self._baseline(users, items)
        asking, chosen = (items, users) if settings.based_on == "item" else (users, items)
        pairs = np.flatnonzero((users >= 0) & (items >= 0))
        pairs = pairs[np.argsort(asking[pairs], kind="stable")]
        done = np.diff(side.departures.indptr)[chosen[pairs]].cumsum(dtype=np.int64) // _PAIRS_AT_ONCE
        for piece in np.split(pairs, np.flatnonzero(np.diff(done)) + 1) if len(pairs) else ():
            predictions[piece] += _shifts(side, asking[piece], chosen[piece], settings, n_jobs)
        return predictions.clip(*self._ends)


def _shifts(side: _Side, asking: Array, chosen: Array, settings: Settings, n_jobs: int | None) -> Array:
    """By the most similar among the items that the user rated, or among the users that rated the item."""
    rated, numbers = side.departures[chosen], np.arange(len(chosen))
    lists, asked = Lists(rated.indptr, rated.indices), asking.repeat(np.diff(rated.indptr))
    shared = overlaps_with(*side.supports, asking, lists, numbers, n_jobs) * (rated.indices != asked)
    products = overlaps_with(*side.products, asking, lists, numbers, n_jobs)
    # Departures are centred already, so their cosine is their correlation.
    formula = settings._replace(similarity=settings.similarity.replace("pearson", "cosine")).likeness(0)
    entries = np.flatnonzero((shared > 0) & (products > 0))
    terms = shared[entries], products[entries], side.sizes[asked[entries]], side.sizes[rated.indices[entries]]
    shared, products, sizes, others = map(padded, terms)
    _negated_squares(formula, shared, products, sizes, others, scores := np.empty_like(shared))
    candidates = Neighborhoods(np.searchsorted(entries, rated.indptr), scores, entries)
    k = min(settings.n_neighbors, int(candidates.sizes().max()) or 1)
    voters = merge(Goal(k), numbers, [(numbers, candidates)])
    weights, owners = np.sqrt(-voters.distances), voters.owners()
    # The baseline has a vote too, on the scale that shrinkage leaves the similarities.
    totals = np.bincount(owners, weights, len(numbers)) + 3 / (settings.shrinkage + 10)
    return np.bincount(owners, weights * rated.data[voters.rows], len(numbers)) / totals


@kernel
def _negated_squares(
    formula: Likeness, shared: Array, products: Array, sizes: Array, others: Array, scores: Array
) -> None:
    for at in range(0, len(scores), LANES):
        squares = formula.squared_similarity(
            vector.load(shared, at),
            vector.load(products, at),
            vector.load(sizes, at),
            vector.load(others, at),
        )
        vector.store(scores, at, 0.0 - squares)
