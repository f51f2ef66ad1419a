"""`Recommender`."""

import dataclasses
import inspect
import numbers
import warnings
from typing import Any, Self

import numpy as np

from nearkin.archive.saving import Saveable
from nearkin.recommending.fitted import Fitted
from nearkin.recommending.interactions import Interactions, liking_point, read_ratings
from nearkin.recommending.names import Names
from nearkin.recommending.ranking import Ranker
from nearkin.recommending.settings import Settings, fixed_settings
from nearkin.recommending.tuning import Choice, choose_ranking, choose_rating
from nearkin.runtime.cpu import check_n_jobs
from nearkin.runtime.jit import Array
from nearkin.runtime.threads import ForkSafeLock
from nearkin.search.inputs import check_k, check_recall
from nearkin.tables.frames import library_of, make_frame
from nearkin.tables.origin import Origin

_MAX_REASONS = 100
_changing = ForkSafeLock()


def _read(users: Names, items: Names, given: tuple[Any, Any, Any]) -> tuple[Names, Names, Array, Array, Any]:
    (users, user_numbers), (items, item_numbers) = users.plus(given[0]), items.plus(given[1])
    ratings = None if given[2] is None else read_ratings(given[2])
    if (
        len(set(lengths := [len(own) for own in (user_numbers, item_numbers, ratings) if own is not None]))
        > 1
    ):
        raise ValueError(
            f"Each interaction needs one of each, but the lengths are {', '.join(map(str, lengths))}."
        )
    return users, items, user_numbers, item_numbers, ratings


class Recommender(Saveable):
    """Recommends items by the votes of similar items, or of similar users.

    Whatever is left at "auto" is chosen on held-out interactions, for rankings and for ratings apart.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
    based_on : {"auto", "item", "user"}, default="auto"
    similarity : {"auto", "cosine", "pearson", "jaccard"}, default="auto"
    weights : {"auto", "similarity", "joint"}, default="auto"
        A neighbour's vote is its similarity; or they are fitted together, so that two alike count once.
    shrinkage : float or "auto", default="auto"
        A similarity that rests on s shared users or items is multiplied by s / (s + shrinkage).
    min_support : int, default=1
        With fewer shared than this, it is 0.
    liked_above : float or "auto", default="auto"
        A higher rating is a like. "auto" is halfway from 0, or the 1st percentile if that is lower, to the
        99th. If under a tenth of the ratings are that high, as with counts, it is at most 0.
    random_state : int, default=0
    n_jobs : int, default=None
    recall : float, default=1.0
        As for `Index`. No approximate index takes these similarities, so the search is exact at any value.

    Attributes
    ----------
    users_, items_ : ndarray
    ranking_, rating_ : Choice
        The ``settings`` in use, with their held-out ``score`` (nDCG@10, or the root mean squared error) and a
        ``baseline``. Without ratings, `rating_` is None.
    liked_above_ : float

    Examples
    --------
    >>> model = Recommender().fit(["a", "a", "b", "b", "c"], ["tea", "scone", "tea", "scone", "tea"])
    >>> list(model.recommend("c")["item"])
    ['scone']
    """

    origin_: Origin
    _fitted: Fitted

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        based_on: str = "auto",
        similarity: str = "auto",
        weights: str = "auto",
        shrinkage: float | str = "auto",
        min_support: int = 1,
        liked_above: float | str = "auto",
        random_state: int = 0,
        n_jobs: int | None = None,
        recall: float = 1.0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.based_on = based_on
        self.similarity = similarity
        self.weights = weights
        self.shrinkage = shrinkage
        self.min_support = min_support
        self.liked_above = liked_above
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.recall = recall

    def fit(self, users: Any, items: Any, ratings: Any = None) -> Self:
        """Learn from three columns, with a row for each interaction. Of repeated pairs, the last counts."""
        fixed = fixed_settings({name: getattr(self, name) for name in Settings._fields})
        check_n_jobs(self.n_jobs)
        check_recall(self.recall)
        if self.liked_above != "auto" and not isinstance(self.liked_above, numbers.Real):
            raise ValueError(f"liked_above must be 'auto' or a number, but it is {self.liked_above!r}.")
        library, none = library_of(users), np.empty(0, np.int64)
        users, items, *pairs, ratings = _read(
            Names("user", none), Names("item", none), (users, items, ratings)
        )
        if not len(users):
            raise ValueError("There are no interactions to learn from.")
        known = Interactions.of(pairs[0], pairs[1], ratings, (len(users), len(items)), 0.0)
        del pairs
        if known.ratings is not None:
            point = liking_point(known.ratings) if self.liked_above == "auto" else float(self.liked_above)
            known = dataclasses.replace(known, liked_above=point)
            if not known.likes.nnz:
                warnings.warn(
                    f"No rating is above liked_above={point:g}, so there are no likes to recommend by.",
                    stacklevel=2,
                )
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        ranking = choose_ranking(known, fixed, seed, self.n_jobs)
        rating = None if ratings is None else choose_rating(known, fixed, seed, self.n_jobs)
        ranker = Ranker(known, Settings(**ranking.settings), self.n_jobs, refreshed_at=known.seen.nnz)
        _ = ranker.graph
        self._fitted = Fitted(users, items, ranker, ranking, rating, library)
        self.origin_ = Origin()
        return self

    def add(self, users: Any, items: Any, ratings: Any = None) -> Self:
        """Add interactions, which count at once. Users and items may be new. The settings stay."""
        with _changing.lock:
            fitted = self._state()
            if (ratings is None) != (fitted.rating is None):
                raise ValueError(
                    f"This model was fitted {'with' if fitted.rating else 'without'} ratings. Add the same."
                )
            users, items, *pairs, ratings = _read(fitted.users, fitted.items, (users, items, ratings))
            known = fitted.ranker.known.plus(pairs[0], pairs[1], ratings, (len(users), len(items)))
            ranker = fitted.ranker.plus(known, *pairs)
            self._fitted = dataclasses.replace(fitted, users=users, items=items, ranker=ranker)
        return self

    def _state(self) -> Fitted:
        if "_fitted" not in vars(self):
            raise AttributeError("This Recommender is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def users_(self) -> Array:
        return self._state().users.ids.copy()

    @property
    def items_(self) -> Array:
        return self._state().items.ids.copy()

    @property
    def ranking_(self) -> Choice:
        return self._state().ranking

    @property
    def rating_(self) -> Choice | None:
        return self._state().rating

    @property
    def liked_above_(self) -> float:
        return self._state().ranker.known.liked_above

    def recommend(self, users: Any = None, n: int = 10, *, history: Any = None, explain: int = 0) -> Any:
        """A frame of the `n` best unseen items for each user: ``user``, ``item``, ``score``, ``popular``.

        Where too few items have any votes, as for a new user, the most liked follow. They are marked
        ``popular``, and score 0.

        Parameters
        ----------
        users : id or list of ids, default=None
            None is every user, unless there is a `history`.
        n : int, default=10
        history : list of items, default=None
            What one user likes, beside anything that the model knows of them. It is not kept.
        explain : int, default=0
            Adds so many of the liked items that count most: ``because_1`` and so on.
        """
        fitted = self._state()
        ids, histories = fitted.histories(users, history)
        found = fitted.top(histories, n)
        columns = {
            "user": ids.repeat(found.sizes()),
            "item": fitted.items.ids[found.rows],
            "score": found.distances,
        }
        columns["popular"] = found.distances == 0
        if explain:
            reasons = fitted.ranker.reasons(
                histories, found.owners(), found.rows, check_k(explain, _MAX_REASONS, name="explain")
            )
            reasons = reasons.keep(reasons.distances > 0)
            for rank in range(explain):
                because = fitted.items.ids[
                    np.append(reasons.rows, 0)[(reasons.offsets[:-1] + rank).clip(max=len(reasons.rows))]
                ]
                columns[f"because_{rank + 1}"] = np.ma.masked_array(because, reasons.sizes() <= rank)
        return make_frame(columns, fitted.library)

    def explain(
        self, users: Any = None, items: Any = None, top: int | None = 3, *, history: Any = None
    ) -> Any:
        """A frame of ``user``, ``item``, an item that the user liked (``because``), and its ``contribution``.

        Parameters
        ----------
        users, history
            As for `recommend`.
        items : id or list of ids, default=None
            One for each user, or any number for one user. None is each user's ten recommendations.
        top : int or None, default=3
            The most lines for a pair, the largest first. With None they add up to its score.
        """
        fitted, most = self._state(), np.inf if top is None else float(check_k(top, np.inf, name="top"))
        ids, histories = fitted.histories(users, history)
        if items is None:
            found = fitted.top(histories, 10)
            asking, chosen = found.owners(), found.rows
        else:
            asking, chosen = _paired(np.arange(len(ids)), fitted.items.known(items))
        lines = fitted.ranker.reasons(histories, asking, chosen, most)
        columns = {"user": ids[asking[lines.owners()]], "item": fitted.items.ids[chosen[lines.owners()]]}
        reasons = {"because": fitted.items.ids[lines.rows], "contribution": lines.distances}
        return make_frame(columns | reasons, fitted.library)

    def predict(self, users: Any, items: Any) -> Any:
        """The rating for each pair, or a float for one. With a new user or item, it is a baseline."""
        fitted = self._state()
        if fitted.rating is None:
            raise ValueError(
                "This model was fitted without ratings, so it has none to predict. Use recommend."
            )
        pairs = _paired(fitted.users.find(users)[1], fitted.items.find(items)[1])
        predictions = fitted.rater.predict(*pairs, Settings(**fitted.rating.settings), self.n_jobs)
        return (
            float(predictions[0])
            if fitted.users.is_one(users) and fitted.items.is_one(items)
            else predictions
        )

    def similar_items(self, items: Any = None, n: int = 10) -> Any:
        """A frame of each ``item``, up to `n` ``similar`` in who likes them, and the ``similarity``."""
        fitted = self._state()
        return fitted.similar(fitted.items, fitted.ranker.known.items, items, n, self.n_jobs)

    def similar_users(self, users: Any = None, n: int = 10) -> Any:
        """Like `similar_items`, for users and what they like."""
        fitted = self._state()
        return fitted.similar(fitted.users, fitted.ranker.known.users, users, n, self.n_jobs)

    def _saved(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in inspect.signature(Recommender).parameters}
        return {**self._state().saved(), "parameters": parameters, "origin": self.origin_}

    @classmethod
    def _restored(cls, saved: dict[str, Any]) -> Self:
        model = cls(**saved["parameters"])
        model._fitted, model.origin_ = Fitted.restored(saved, model.n_jobs), saved["origin"]
        return model

    def __reduce__(self) -> Any:
        return (self._restored, (self._saved(),)) if "_fitted" in vars(self) else (type(self), (), vars(self))


def _paired(users: Array, items: Array) -> tuple[Array, Array]:
    if len(users) != len(items) and 1 not in (len(users), len(items)):
        raise ValueError(
            f"There are {len(users):,} users and {len(items):,} items. Give one item for each user."
        )
    users, items = np.broadcast_arrays(users, items)
    return users, items
