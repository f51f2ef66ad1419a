"""Chooses the settings that were left open, one at a time, on held-out interactions."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.recommending.interactions import Interactions
from nearkin.recommending.ranking import Ranker, histories_of
from nearkin.recommending.rating import Rater
from nearkin.recommending.settings import Settings
from nearkin.runtime.jit import Array

_MOST_PAIRS, _MOST_ASKED_USERS, _MOST_ASKED_RATINGS = 500_000, 3000, 5000
_HELD_SHARE, _LEAST_HELD = 0.2, 100
_MOST_COMPARED_USERS = 20_000  # With more, finding each one's neighbours would make every answer slow.
_TOP = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, _TOP + 2))

# The first value of each is where the search starts.
_FOR_RANKING: dict[str, tuple[Any, ...]] = {
    "based_on": ("item", "user"),
    "weights": ("joint", "similarity"),
    "shrinkage": (100.0, 20.0, 400.0),
    "similarity": ("pearson", "cosine", "jaccard"),
    "n_neighbors": (100, 25),
}
_FOR_RATINGS: dict[str, tuple[Any, ...]] = {
    "based_on": ("item", "user"),
    "similarity": ("pearson", "cosine", "jaccard"),
    "shrinkage": (100.0, 10.0),
    "n_neighbors": (30, 100),
}


@dataclasses.dataclass(frozen=True)
class Choice:
    """The `settings` in use. If any were chosen, also their held-out `score` and a `baseline`."""

    settings: dict[str, Any]
    score: float | None = None
    baseline: float | None = None


def _climb(
    start: Settings,
    options: dict[str, tuple[Any, ...]],
    fixed: dict[str, Any],
    gains: Callable[[Settings], Array],
) -> tuple[Settings, Array]:
    """A rival must win by more than two standard errors."""
    best, known = start, gains(start)
    for name, (_, *values) in options.items():
        for value in values if name not in fixed else ():
            lead = (own := gains(rival := best._replace(**{name: value}))) - known
            if lead.mean() > 2 * lead.std() / len(lead) ** 0.5:
                best, known = rival, own
    return best, known


def _affordable(known: Interactions, fixed: dict[str, Any]) -> dict[str, Any]:
    return {"based_on": "item"} | fixed if known.seen.shape[0] > _MOST_COMPARED_USERS else fixed


def _start(options: dict[str, tuple[Any, ...]], fixed: dict[str, Any]) -> Settings:
    return Settings(**{name: values[0] for name, values in options.items()} | fixed)


def _split(known: Interactions, seed: int) -> tuple[Interactions, Interactions]:
    """Of a sample of the users, if there are very many pairs."""
    by_user, by_pair = known.lots(seed)
    sampled, held = by_user < _MOST_PAIRS / known.seen.nnz, by_pair < _HELD_SHARE
    return known.only(sampled & ~held), known.only(sampled & held)


def choose_ranking(known: Interactions, fixed: dict[str, Any], seed: int, n_jobs: int | None) -> Choice:
    """By nDCG@10. The baseline is that of the most popular unseen items."""
    start = _start(_FOR_RANKING, fixed := _affordable(known, fixed))
    if fixed.keys() >= _FOR_RANKING.keys():
        return Choice(start._asdict())
    kept, held = _split(known, seed)
    if held.likes.nnz < _LEAST_HELD:  # Among so few, an item that everyone likes would correlate with none.
        return Choice(start._asdict() | {"similarity": "cosine"} | fixed)
    users = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(held.likes.indptr)))[
        :_MOST_ASKED_USERS
    ]
    histories, truths = histories_of(kept, users), held.likes[users]
    ideal = _DISCOUNTS.cumsum()[np.minimum(np.diff(truths.indptr), _TOP) - 1]

    def gains(settings: Settings) -> Array:
        found = Ranker(kept, settings, n_jobs).top(histories, _TOP)
        hits = truths[found.owners(), found.rows] * _DISCOUNTS[found.ranks()]
        return np.bincount(found.owners(), hits, len(users)) / ideal

    best, scores = _climb(start, _FOR_RANKING, fixed, gains)
    unsupported = Settings("user", "cosine", 1, 0, "similarity", 2**40)  # So popular items fill every place.
    return Choice(best._asdict(), float(scores.mean()), float(gains(unsupported).mean()))


def choose_rating(known: Interactions, fixed: dict[str, Any], seed: int, n_jobs: int | None) -> Choice:
    """By the root mean squared error. The baseline is that of the mean rating."""
    fixed = _affordable(known, fixed)
    start = _start(_FOR_RATINGS, fixed | {"weights": "similarity"})
    if fixed.keys() >= _FOR_RATINGS.keys():
        return Choice(start._asdict())
    kept, held = _split(known, seed)
    if held.seen.nnz < _LEAST_HELD or held.ratings is None or kept.ratings is None:
        return Choice(start._asdict())
    asked = np.random.default_rng(seed).permutation(held.seen.nnz)[:_MOST_ASKED_RATINGS]
    (users, items), truths, rater = (own[asked] for own in held.pairs()), held.ratings[asked], Rater(kept)
    best, gains = _climb(
        start, _FOR_RATINGS, fixed, lambda own: -((rater.predict(users, items, own, n_jobs) - truths) ** 2)
    )
    return Choice(
        best._asdict(),
        float(np.sqrt(-gains.mean())),
        float(np.sqrt(np.mean((truths - kept.ratings.mean()) ** 2))),
    )
