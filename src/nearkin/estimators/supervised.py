"""What classifiers and regressors share: the way from queries to ballots."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin.archive.kinds import check_kind
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.growing import Growing
from nearkin.estimators.queries import KNeighborsMixin, RadiusNeighborsMixin, resolve_k
from nearkin.estimators.scoring import default_ks, score_grid
from nearkin.estimators.targets import row_masses
from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.inputs import Matrix, check_choice, check_radii, check_seed
from nearkin.search.results import Neighborhoods
from nearkin.voting.electorate import Electorate
from nearkin.voting.places import SHARING_RULES, Places, fill_places, placed_only, shuffle_ties
from nearkin.voting.pools import PooledCopies
from nearkin.voting.weights import Ballots, Weighting, cast_ballots, check_weighting

# Takes the numbers of some queries and their ballots. It is called from several threads at once.
Count = Callable[[Array, Ballots], None]

_NOBODY = np.empty(0, np.int64)
_RADIUS_PLACES = 100  # Puts a kernel's bandwidth 1% past the radius, so that a row on it has some say.


class VotingEstimator(NeighborsEstimator):
    weights: Weighting
    ties: str
    random_state: Any
    _tie_rules: ClassVar[tuple[str, ...]]
    _known_electorate: Electorate | None  # None from a `partial_fit` until it is next needed.

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_voting()

    def _check_voting(self) -> None:
        check_weighting(self.weights)
        check_choice("ties", self.ties, self._tie_rules)

    def _fit_voters(self, rows: Matrix) -> None:
        self._fit_index(rows)
        self._known_electorate = self._register(False)
        # Drawn once, so that `predict` and `predict_proba` agree.
        seeded = self.ties == "random" or self.random_state is not None
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1)) if seeded else 0

    def _fit_saved(self, X: Any, saved: dict[str, Any]) -> None:
        self.fit(X)

    def _refit(self, X: Any, saved: dict[str, Any]) -> None:
        self._fit_saved(X, saved)
        self._seed = check_seed(saved["seed"])

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"seed": self._seed}

    def _add_voters(self, rows: Matrix) -> None:
        self._add_to_index(rows)
        self._known_electorate = None

    def _register(self, leave_one_out: bool) -> Electorate:
        raise NotImplementedError

    @property
    def _electorate(self) -> Electorate:
        if self._known_electorate is None:
            self._known_electorate = self._register(False)
        return self._known_electorate

    def _check_queries(self, X: Any) -> Matrix | None:
        queries = super()._check_queries(X)
        if queries is None and (pools := self._electorate.pools) and not pools.leave_one_out:
            self._known_electorate = self._register(True)
        return queries

    def _voting_pools(self) -> PooledCopies | None:
        """The pools, unless the settings call for telling the copies of a row apart."""
        return self._electorate.pools if self.ties in SHARING_RULES else None

    def _canvass(
        self,
        queries: Matrix | None,
        numbers: Array,
        goal: Goal,
        deliver: Callable[[Array, Neighborhoods, Array | None], None],
    ) -> None:
        """Search for voters, which are pools where there are any. `deliver` also gets every voter's mass."""
        view, pools, masses = self._engine.view(), self._voting_pools(), self._electorate.masses
        if pools is None:
            return view.visit(queries, numbers, goal, lambda batch, found: deliver(batch, found, masses))
        own = queries is None  # A pooled search finds the query's own row too.
        return view.visit_distinct(
            queries,
            numbers,
            goal._replace(k=goal.k and goal.k + own),
            lambda batch, found: deliver(batch, pools.voters(found, batch if own else None), pools.masses),
        )

    def _poll(self, queries: Matrix | None, count: Count) -> Array:
        """Hand `count` the ballots of every query that has any, and return the numbers of the others."""
        raise NotImplementedError


class KVoting(KNeighborsMixin, VotingEstimator):
    @property
    def n_neighbors_(self) -> int | None:
        """The k in use, which tells what "sqrt" or "auto" came to."""
        rows = int(self._electorate.total_mass)
        return None if self.n_neighbors is None else resolve_k(self._own_k(), rows, math.inf)

    def _places(self, among_others: bool) -> int:
        """k, which the rows must be able to fill."""
        masses, total = self._electorate.masses, self._electorate.total_mass
        if masses is None:
            return resolve_k(self._own_k(), self.n_samples_fit_, self.n_samples_fit_, among_others)
        k = resolve_k(self._own_k(), int(total), math.inf)
        supply = total - (masses.max() if among_others else 0)
        if k > supply:
            rows = "the rows other than the heaviest" if among_others else "the rows"
            raise ValueError(
                f"n_neighbors = {k} is too many neighbours: the weights of {rows} add up to {supply:g}."
            )
        return k

    def _poll(self, queries: Matrix | None, count: Count) -> Array:
        self._check_voting()
        k, share_ties = self._places(queries is None), self.ties in SHARING_RULES
        unfilled: list[Array] = []

        def weigh(numbers: Array, found: Neighborhoods, masses: Array | None) -> None:
            if masses is None and (len(numbers) > 1 or len(found.rows) < k) and found.sizes().min() < k:
                self._engine.view().refuse_short(queries, numbers, found.sizes(), k)
            if self.ties == "random":
                found = shuffle_ties(found, self._seed)
            places = fill_places(found, masses, k, share_ties)
            if masses is not None or self.ties == "random":
                filled, found, places = placed_only(found, places)
                unfilled.append(numbers[~filled])
                numbers = numbers[filled]
            if len(numbers):
                count(numbers, cast_ballots(found, places, self.weights, k, share_ties))

        wanted, available = k, self.n_samples_fit_ - (queries is None)
        numbers = np.arange(self._count(queries))
        while True:
            self._canvass(queries, numbers, Goal(min(wanted, available), self.ties != "first"), weigh)
            if not any(map(len, unfilled)):
                return _NOBODY
            numbers = np.sort(np.concatenate(unfilled))
            if wanted >= available:
                raise ValueError(
                    f"n_neighbors = {k} is more than the sample weights of the other rows add up to, "
                    f"counting those at a finite distance from query {numbers[0]}."
                )
            wanted *= 4  # Rows lighter than 1 have not filled these queries' places, so they need more rows.
            unfilled.clear()


class TunedVoting(KVoting):
    """Adds ``n_neighbors="auto"``."""

    _tuned_k: int | None = None
    _weights: Growing | None

    def _training_targets(self) -> Array:
        raise NotImplementedError

    def _tunes_k(self) -> bool:
        return isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"

    def _own_k(self) -> int | str | None:
        if not self._tunes_k():
            return self.n_neighbors
        if self._tuned_k is None:
            masses = self._electorate.masses
            others = self._electorate.total_mass - (1 if masses is None else masses.max())
            ks = default_ks(self.n_samples_fit_)[: max(int(others), 1)]
            y, weights = self._training_targets(), row_masses(self._weights and self._weights.values)
            self._tuned_k = (
                int(ks[score_grid(self, None, y, ks, [self.weights], None, weights).argmax()])
                if len(ks) > 1
                else 1
            )
        return self._tuned_k

    def _fit_voters(self, rows: Matrix) -> None:
        super()._fit_voters(rows)
        self._tuned_k = self.__dict__.pop("_saved_k", None)
        self._own_k()

    def _saved(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"tuned_k": self._own_k() if self._tunes_k() else None, **super()._saved()}

    def _refit(self, X: Any, saved: dict[str, Any]) -> None:
        self._saved_k = check_kind("tuned k", saved["tuned_k"], int | None)
        super()._refit(X, saved)

    def _add_voters(self, rows: Matrix) -> None:
        super()._add_voters(rows)
        self._tuned_k = None


class RadiusVoting(RadiusNeighborsMixin, VotingEstimator):
    def _poll(self, queries: Matrix | None, count: Count) -> Array:
        self._check_voting()
        radii, lonely = check_radii(self.radius, self._count(queries), self._engine.metric.signed), []

        def weigh(numbers: Array, found: Neighborhoods, masses: Array | None) -> None:
            if masses is not None:
                found = found.keep(masses[found.rows] > 0)
            if not (served := found.sizes() > 0).all():
                lonely.append(numbers[~served])
                numbers, found = numbers[served], found.of(served)
            if len(numbers):
                shares = np.ones(len(found.rows)) if masses is None else masses[found.rows]
                places = Places(shares, radii[numbers])
                count(numbers, cast_ballots(found, places, self.weights, _RADIUS_PLACES, True))

        self._canvass(queries, np.arange(len(radii)), Goal(0, radii=radii), weigh)
        return np.sort(np.concatenate([_NOBODY, *lonely]))
