"""The neighbours of some queries, and the votes that a rule makes of them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.inputs import MAX_ROWS, check_choice, check_k
from nearkin.search.results import Neighborhoods
from nearkin.voting.centring import centred
from nearkin.voting.classes import count_votes
from nearkin.voting.means import weighted_means
from nearkin.voting.places import Places, fill_places
from nearkin.voting.weights import WEIGHTINGS, Ballots, cast_ballots

SOFT_WEIGHTINGS = ("exponential", "centred")


@dataclasses.dataclass(frozen=True)
class Rule:
    k: int
    weights: str
    bandwidth: float = 0.0  # Under a soft weighting, a vote falls by a factor of e over this distance.

    def __post_init__(self) -> None:
        check_k(self.k, MAX_ROWS)
        check_choice("weights", self.weights, (*WEIGHTINGS, *SOFT_WEIGHTINGS))


class _RankedClasses(NamedTuple):
    """The roll for classes that are numbered from the largest."""

    labels: Array
    classes: int
    class_weights: None = None

    def largest(self, queries: Array, labels: Array, left_out: Array | None) -> tuple[Array, Array]:
        order = np.lexsort((labels, queries))
        firsts = order[np.diff(queries[order], prepend=-1) > 0]
        return queries[firsts], labels[firsts]


class Poll:
    """`masses` and `targets` have a value for each entry of `found`, whose rows are numbers of `points`.

    In the ballots, a voter's row is its entry.
    """

    def __init__(
        self,
        found: Neighborhoods,
        masses: Array,
        targets: Array,
        queries: Array,
        points: Array,
        leanings: Array,
    ) -> None:
        self.found, self.masses, self.targets = found, masses, targets
        self._queries, self._points, self._leanings = queries, points, leanings
        self._placed: dict[int, tuple[Neighborhoods, Places]] = {}

    def leave_out(self, entries: Array, targets: Array) -> None:
        """Before any vote, take a row out of the pool at each of these entries. `targets` are those rows'."""
        self.masses[entries] -= 1
        if self.targets.dtype.kind == "f":
            self.targets[entries] += (self.targets[entries] - targets) / np.maximum(self.masses[entries], 1)

    def _places(self, k: int) -> tuple[Neighborhoods, Places]:
        if k not in self._placed:
            wider = [self._placed[own][0] for own in sorted(self._placed) if own > k]
            voters = wider[0] if wider else self.found._replace(rows=np.arange(len(self.masses)))
            places = fill_places(voters, self.masses, k, True)
            if not places.shares.all():
                placed = places.shares > 0
                voters, places = voters.keep(placed), places._replace(shares=places.shares[placed])
            self._placed[k] = voters, places
        return self._placed[k]

    def nearest(self, k: int) -> Array:
        voters = self._places(k)[0]
        return voters.distances[voters.offsets[:-1]]

    def ballots(self, rule: Rule) -> Ballots:
        voters, places = self._places(rule.k)
        if rule.weights in WEIGHTINGS:
            return cast_ballots(voters, places, rule.weights, rule.k, True)
        starts, sizes = voters.offsets[:-1], voters.sizes()
        nearest = voters.distances[starts].repeat(sizes)
        logs = (nearest - voters.distances) / rule.bandwidth
        if len(self._leanings):
            leanings = self._leanings.take(self.targets[voters.rows], axis=0)
            logs += leanings[:, 0] + leanings[:, 1] * nearest
            logs -= np.maximum.reduceat(logs, starts).repeat(sizes)
        ballots = Ballots(voters, places.shares * np.exp(logs))
        if rule.weights == "centred" and self._points.shape[1]:
            return centred(ballots, self._queries, self._points, self.found.rows[voters.rows])
        return ballots

    def shares(self, ballots: Ballots, classes: int) -> tuple[Array, Array]:
        """The winners, and each class's share of each vote."""
        outcome = count_votes(ballots, _RankedClasses(self.targets, classes), "fair", 0, None)
        shares = np.zeros((len(outcome.winners), classes))
        shares[ballots.voters.owners(), outcome.labels] = outcome.probabilities
        return outcome.winners, shares

    def share_losses(self, ballots: Ballots, classes: int, truths: Array) -> tuple[Array, Array]:
        """The winners, and the squared error of each vote's shares."""
        winners, shares = self.shares(ballots, classes)
        shares[np.arange(len(shares)), truths] -= 1
        return winners, np.einsum("ij,ij->i", shares, shares)

    def means(self, ballots: Ballots) -> Array:
        return weighted_means(ballots, self.targets[:, None])[:, 0]

    def spreads(self, ballots: Ballots, means: Array) -> Array:
        """The standard deviation of each query's voters."""
        voters, weights = ballots
        squares = (self.targets[voters.rows] - means.repeat(voters.sizes())) ** 2
        return np.sqrt(
            np.add.reduceat(weights * squares, voters.offsets[:-1])
            / np.add.reduceat(weights, voters.offsets[:-1])
        )
