"""Finds the least effort at which an index gives a recall, by trying it on queries whose answers are known.

Work is counted, never timed, so the same calls always lead to the same effort.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.approximate.shortcut import (
    JUST_COPIES,
    SECONDS_PER_CYCLE,
    Shortcut,
    ShortcutScan,
    Sitting,
)
from nearkin.search.batches import Search
from nearkin.search.collector import Goal
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.scan import Demand, Scan

SAMPLE = 2000
_FIRST_LOOK = 200  # So many of the queries pick a ladder, and a rung to start from.
_STANDARD_ERRORS = 1.5
_JUMP = 0.5
_MOST_TWINS = 128
_SECONDS_PER_NEIGHBOUR = 1e-7


class Setting(NamedTuple):
    ladder: int
    rung: int
    recall: float  # As measured, on so many `queries`
    queries: int
    seconds: float  # An estimate, for one query.


class _Score(NamedTuple):
    recall: float
    assured: float
    queries: int
    seconds: float


def _assured(shares: Array) -> float:
    """Their mean, less an allowance for the luck of the sample."""
    doubted = np.append(shares, 0)  # One more query, a failure, keeps a small flawless sample modest.
    return float(doubted.mean() - _STANDARD_ERRORS * doubted.std() / math.sqrt(len(doubted)))


def can_vouch(queries: int, recall: float) -> bool:
    return _assured(np.ones(queries)) >= recall


def _twin_limits(found: Neighborhoods) -> Array:
    """For rows of the index, a distance between each one's twins and its other neighbours.

    A twin is the row itself, a copy, or any row before a great jump in distance.
    """
    limits, distances = np.full(len(found.offsets) - 1, JUST_COPIES), found.distances
    jumps = np.flatnonzero((distances[:-1] < _JUMP * distances[1:]) & (found.ranks()[1:] > 0)) + 1
    np.maximum.at(limits, found.owners()[jumps], (1 + _JUMP) / 2 * distances[jumps])
    return limits


class Exam:
    """Some queries, with exact search's answers to one goal.

    If they are `own` rows of the index, their copies are no test, since a new query will have none. Nor are
    near copies, unless finding those is the point, as it is for a radius and if `twins_count`.
    """

    def __init__(self, queries: Matrix, own: bool, twins_count: bool, goal: Goal, n_jobs: int | None) -> None:
        self._own, self._count, self._k = own, queries.shape[0], goal.k
        self._finds_twins = own and bool(goal.k) and not twins_count
        radii = None if goal.radii is None else np.full(self._count, goal.radii.max())
        wider = Goal(goal.k and goal.k + own, radii=radii)
        self.demand = Demand(queries.__getitem__, np.arange(self._count), wider, n_jobs)
        # For each query: the distances that count, how many rows are at those, and how many at the last.
        self._floors, self._limits = np.full(self._count, JUST_COPIES * own), np.full(self._count, np.inf)
        self._wanted, self._at_limits = np.zeros((2, self._count))

    def _make_room_for_twins(self, exact: Scan, rows: int) -> None:
        counts = []

        def count(_: Array, found: Neighborhoods) -> None:
            are_twins = found.distances < _twin_limits(found)[found.owners()]
            counts.append(np.bincount(found.owners(), are_twins))

        few = self.demand._replace(
            numbers=self.demand.numbers[:_FIRST_LOOK], goal=Goal(min(_MOST_TWINS, rows // 8))
        )
        Search(exact, few, count).run()
        self.demand = self.demand._replace(
            goal=Goal(self._k + max(int(np.median(np.concatenate(counts))), 1))
        )

    def learn_answers(self, exact: Scan, rows: int) -> None:
        def note(numbers: Array, found: Neighborhoods) -> None:
            if self._k and len(found.rows):
                self._limits[numbers] = found.distances[found.offsets[1:] - 1]
            if self._finds_twins:
                self._floors[numbers] = _twin_limits(found)
            nearer, self._at_limits[numbers] = self._counts(numbers, found)
            self._wanted[numbers] = nearer + self._at_limits[numbers]

        if self._finds_twins:
            self._make_room_for_twins(exact, rows)
        Search(exact, self.demand, note).run()

    def _counts(self, numbers: Array, found: Neighborhoods) -> list[Array]:
        """For each query, the rows that are nearer than its last true neighbour, and those just as near."""
        owners = found.owners()
        counted, limits = (
            np.abs(found.distances) >= self._floors[numbers][owners],
            self._limits[numbers][owners],
        )
        return [
            np.bincount(owners[counted & own], minlength=len(numbers))
            for own in (found.distances < limits, found.distances == limits)
        ]

    def _score(self, shortcut: Shortcut, effort: Any, most: int) -> _Score:
        hits, numbers, sitting = (
            np.zeros(self._count),
            np.flatnonzero(self._wanted)[:most],
            Sitting(self._floors, []),
        )

        def note(numbers: Array, found: Neighborhoods) -> None:
            nearer, tied = self._counts(numbers, found)
            hits[numbers] = nearer + np.minimum(tied, self._at_limits[numbers])

        Search(
            ShortcutScan(shortcut, effort, 1e-5, sitting), self.demand._replace(numbers=numbers), note
        ).run()
        shares = hits[numbers] / self._wanted[numbers]
        seconds = sum(sitting.cycles) * SECONDS_PER_CYCLE / len(numbers) + self._k * _SECONDS_PER_NEIGHBOUR
        return _Score(float(shares.mean()), _assured(shares), len(numbers), seconds)

    def calibrate(self, shortcut: Shortcut, recall: float, most_seconds: float) -> Setting | None:
        """None if no effort that takes under `most_seconds` for a query is sure to give the recall."""
        if not self._wanted.any():
            return None
        ladders = shortcut.ladders(self._k)

        def climb(ladder: int, start: int, most: int, limit: float) -> Setting | None:
            @functools.cache
            def score(rung: int) -> _Score:
                return self._score(shortcut, ladders[ladder][rung], most)

            def passes(rung: int) -> bool:
                return (score(rung).recall if most == _FIRST_LOOK else score(rung).assured) >= recall

            rung = _lowest(
                lambda rung: passes(rung) or score(rung).seconds > limit, start, len(ladders[ladder])
            )
            own = score(rung)
            fits = passes(rung) and own.seconds <= limit
            return Setting(ladder, rung, own.recall, own.queries, own.seconds) if fits else None

        promising: list[Setting] = []
        for ladder in range(len(ladders)):
            if found := climb(ladder, 0, _FIRST_LOOK, promising[-1].seconds if promising else most_seconds):
                promising.append(found)
            elif promising:
                break
        # The quickest may only just have passed, at the top of its ladder. Then the next one is sure to.
        starts = [(own.ladder, own.rung) for own in promising[-1:]]
        starts += [(ladder + 1, 0) for ladder, _ in starts if ladder + 1 < len(ladders)]
        return next(filter(None, (climb(*start, self._count + 1, most_seconds) for start in starts)), None)


def _lowest(enough: Callable[[int], bool], start: int, rungs: int) -> int:
    """The lowest rung that is enough, or else the top one. None far above it is tried: that could be slow."""
    low, high, stride = start - 1, start, 2
    while not enough(high):
        if high == rungs - 1:
            return high
        low, high, stride = high, min(high + stride, rungs - 1), min(2 * stride, 8)
    while low >= 0 and enough(low):
        low, high, stride = max(low - stride, -1), low, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
