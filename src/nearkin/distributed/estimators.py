"""Classification and regression over shards. Workers find the voters, and the client counts the votes."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.distributed.index import check_full
from nearkin.distributed.rounds import Shards
from nearkin.distributed.shard import Question
from nearkin.estimators.targets import as_targets, join_classes
from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.engine import Recipe
from nearkin.search.inputs import check_choice, check_k
from nearkin.search.results import Neighborhoods
from nearkin.voting.classes import Outcome, count_votes, write_probabilities
from nearkin.voting.means import weighted_means
from nearkin.voting.places import SHARING_RULES, fill_places, placed_only
from nearkin.voting.roll import Standings
from nearkin.voting.weights import Ballots, Weighting, cast_ballots, check_weighting


def _as_targets(y: Any) -> Any:
    return y if dask.is_dask_collection(y) else as_targets(y, 0 if y is None else len(y))


class _ShardedVoting(BaseEstimator):
    _tie_rules: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        recall: float = 1.0,
        ties: str = "fair",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.metric = metric
        self.metric_params = metric_params
        self.recall = recall
        self.ties = ties

    def _places(self, rows: float) -> int:
        check_weighting(self.weights)
        check_choice("ties", self.ties, self._tie_rules)
        return check_k(self.n_neighbors, rows, name="n_neighbors")

    def _fit(self, X: Any, y: Any, labelled: bool) -> Shards:
        self._places(np.inf)
        recipe = Recipe(self.metric, self.metric_params, self.algorithm, "X").at(self.recall)
        return Shards(X, recipe, None, y, labelled)

    def _keep(self, shards: Shards) -> Self:
        self._shards, self.n_samples_fit_, self.n_features_in_ = shards, shards.size, shards.width
        return self

    def _poll(self, X: Any) -> Iterator[tuple[Ballots, Array]]:
        """For each batch, its ballots, whose voters are positions among the targets that come with them."""
        check_is_fitted(self)
        if X is None:
            raise ValueError("X is None, but a sharded model has no leave-one-out predictions.")
        k, share_ties, first = self._places(self.n_samples_fit_), self.ties in SHARING_RULES, 0
        question = Question(Goal(k, share_ties), True, getattr(self, "classes_", None))
        for found, targets, masses in self._shards.ask(self._shards.queries(X, "X").blocks, question):
            voters = Neighborhoods(
                np.array(found.offsets), np.array(found.distances), np.arange(len(found.rows))
            )
            check_full(np.bincount(voters.owners(), masses, len(voters.offsets) - 1), k, first, "X")
            _, voters, places = placed_only(voters, fill_places(voters, masses, k, share_ties))
            yield cast_ballots(voters, places, self.weights, k, share_ties), np.array(targets)
            first += len(voters.offsets) - 1


class ShardedClassifier(ClassifierMixin, _ShardedVoting):
    """Like `KNeighborsClassifier`, over rows that stay on the workers of the current Dask client.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights, ties
        As for `KNeighborsClassifier`, but for ``ties="random"``.
    algorithm, metric, metric_params, recall
        As for `ShardedIndex`.
    """

    _tie_rules = "fair", "first", "abstain"

    def fit(self, X: Any, y: Any) -> Self:
        """`X` is a Dask array or frame. `y` has a label for each row, and may be local."""
        if (labels := _as_targets(y)).ndim != 1:
            raise ValueError(f"y must have one label for each row, but it is {labels.ndim}-D.")
        shards = self._fit(X, labels, True)
        classes = functools.reduce(join_classes, (own.classes for own in shards.censuses))
        sizes, fingerprints = np.zeros(len(classes)), np.zeros(len(classes), np.uint64)
        for census in shards.censuses:
            numbers = np.searchsorted(classes, census.classes)
            sizes[numbers] += census.sizes
            fingerprints[numbers] += census.fingerprints
        self.classes_, self._totals = classes, (sizes, fingerprints)
        return self._keep(shards)

    def _elect(self, X: Any) -> Iterator[tuple[Ballots, Outcome]]:
        for ballots, labels in self._poll(X):
            yield ballots, count_votes(ballots, _Totals(labels, *self._totals), self.ties, 0, None)

    def predict(self, X: Any) -> Array:
        """`X` may be local or a Dask collection, and the answer is local."""
        winners, tied = map(np.concatenate, zip(*(own[2:] for _, own in self._elect(X)), strict=True))
        labels = self.classes_[winners]
        return np.where(tied, np.array(None), labels) if self.ties == "abstain" else labels

    def predict_proba(self, X: Any) -> Array:
        tables = []
        for ballots, outcome in self._elect(X):
            tables.append(table := np.zeros((len(outcome.winners), len(self.classes_))))
            write_probabilities(table, np.arange(len(table)), ballots, outcome, self.ties)
        return np.concatenate(tables)


class _Totals(Standings):
    def __init__(self, labels: Array, sizes: Array, fingerprints: Array) -> None:
        self.labels, self.classes, self.sizes, self.fingerprints = labels, len(sizes), sizes, fingerprints


class ShardedRegressor(RegressorMixin, _ShardedVoting):
    """Like `KNeighborsRegressor`, with the parameters of `ShardedClassifier`. `ties` is "fair" or "first"."""

    _tie_rules = "fair", "first"

    def fit(self, X: Any, y: Any) -> Self:
        """`X` is a Dask array or frame. `y` has a number for each row, or several, and may be local."""
        targets = _as_targets(y)
        shards = self._fit(X, targets, False)
        self._output_shape = targets.shape[1:]
        return self._keep(shards)

    def predict(self, X: Any) -> Array:
        """`X` may be local or a Dask collection, and the answer is local."""
        return np.concatenate([weighted_means(*own) for own in self._poll(X)]).reshape(
            -1, *self._output_shape
        )
