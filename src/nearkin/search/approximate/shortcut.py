"""What every approximate index offers, and the scan that runs one at a chosen effort."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearkin.metrics import Metric, make_metric
from nearkin.runtime.jit import Array
from nearkin.search.collector import Collector, Goal
from nearkin.search.images import Prepared, prepare
from nearkin.search.inputs import Matrix
from nearkin.search.repeats import WORTHWHILE_COPIES
from nearkin.search.scan import Pause, Run, Scan

Parts = dict[str, Any]  # All that building makes, as arrays and numbers.

SECONDS_PER_CYCLE = 3e-10
JUST_COPIES = 5e-324  # A floor that only a distance of 0 is under.
EUCLIDEAN = make_metric("euclidean", None, 1)


class Site(NamedTuple):
    """What an index is built on. It must learn nothing from the `held_out` rows, which will test it."""

    metric: Metric
    rows: Any
    held_out: Array
    seed: int
    n_jobs: int | None

    @property
    def size(self) -> int:
        return self.rows.shape[0]

    @property
    def columns(self) -> int:
        """Of the rows' images."""
        return self.metric.image_width or self.rows.shape[1]


class Shortcut(ABC):
    """`parts` may come from a file, so a subclass checks every number that its kernels index with."""

    name: ClassVar[str]
    tolerated_copies: ClassVar[float] = (
        WORTHWHILE_COPIES  # Of the average row. With more, each is stored once.
    )
    takes_radius: ClassVar[bool] = True
    is_for_twins: ClassVar[bool] = False  # Its queries are expected to have near copies among the rows.
    can_go_solo: ClassVar[bool] = True  # Its probes are `Prepared`, and `advance` is a `partial` of a kernel.

    def __init__(self, site: Site, parts: Parts) -> None:
        self.metric, self.parts = site.metric, parts

    @classmethod
    @abstractmethod
    def make_parts(cls, site: Site) -> Parts: ...

    @classmethod
    def least_seconds(cls, site: Site) -> float:
        """About the least that a query could take, on the easiest data of this size."""
        return 0.0

    @abstractmethod
    def ladders(self, k: int) -> list[list[Any]]:
        """Efforts in rising order, for each way of searching. The best way is likelier to come early."""

    @abstractmethod
    def batch_size(self, k: int, effort: Any) -> int: ...

    def probes(self, data: Matrix) -> Any:
        return prepare(self.metric, data)

    def stand_in(self, data: Matrix) -> Scan | None:
        """An exact scan, for queries that it cannot measure."""
        return None

    @abstractmethod
    def begin(self, probes: Any, k: int, effort: Any, floors: Array) -> Run:
        """A query must gain nothing from the rows that are nearer than its floor."""


class Sitting(NamedTuple):
    """For calibration: the floor of each query, and a list to which each batch adds its work."""

    floors: Array
    cycles: list[int]


class ShortcutScan(Scan):
    """`seconds_each` is for one query."""

    def __init__(
        self, shortcut: Shortcut, effort: Any, seconds_each: float, sitting: Sitting | None = None
    ) -> None:
        self.shortcut, self.effort, self._seconds_each, self._sitting = (
            shortcut,
            effort,
            seconds_each,
            sitting,
        )

    def seconds(self, queries: int) -> float:
        return queries * self._seconds_each

    def batch_size(self, k: int) -> int:
        return self.shortcut.batch_size(k, self.effort)

    def begin_alone(self, query: Prepared, k: int) -> Run:
        return self.shortcut.begin(query, k, self.effort, np.zeros(1))

    def collect(
        self, data: Matrix, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        if exact := self.shortcut.stand_in(data):
            return exact.collect(data, numbers, goal, exact.blocks, pause)
        floors = self._sitting.floors[numbers] if self._sitting else np.zeros(len(numbers))
        run = self.shortcut.begin(self.shortcut.probes(data), goal.k, self.effort, floors)
        best = run.finish(goal, numbers, pause)
        if self._sitting:
            self._sitting.cycles.append(int(run.cycles[0]))
        return best


def rising(first: float, last: float, ratio: float) -> list[int]:
    """Whole numbers from `first` up to `last`, each about `ratio` times the one before."""
    efforts = [int(first)]
    while efforts[-1] < last:
        efforts.append(min(max(int(efforts[-1] * ratio), efforts[-1] + 1), int(last)))
    return efforts
