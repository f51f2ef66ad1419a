"""Runs batches of queries through a tree."""

import math
from functools import partial

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.arrays import aligned_empty
from nearkin.runtime.jit import Array
from nearkin.runtime.threads import run_pieces
from nearkin.search.collector import Collector, Goal
from nearkin.search.grouping import group_by
from nearkin.search.images import Prepared, prepare
from nearkin.search.scan import Demand, Pause, Run, Scan
from nearkin.search.tree import ladder
from nearkin.search.tree.bounds import nearest_norm
from nearkin.search.tree.build import build
from nearkin.search.tree.layout import FAN, SLOPE
from nearkin.search.tree.walk import Walker, find_homes, walk

KINDS = ("kd_tree", "ball_tree", "orthtree")
MAX_COLUMNS = 2**16  # Float32 sums over more would be too rough.
_MAX_LADDER = 256  # Each newcomer passes every rung, so for a larger k the heap is quicker.
_BATCH_BYTES = 2**20
_CACHED_BYTES = 2**20
_HOME_SIZE = 256


class TreeScan(Scan):
    def __init__(self, metric: Metric, rows: Array, kind: str, n_jobs: int | None) -> None:
        assert metric.norm
        self._metric, self._norm = metric, nearest_norm(metric.norm)
        self.tree = build(metric, rows, kind, self._norm, np.float32, n_jobs)
        self._width = len(self.tree.columns)
        # Two norms of n columns differ by at most n to the power of the difference of their 1 / p.
        excess = 1 / self._norm.p - 1 / metric.norm
        self._stretch = self._width ** max(excess, 0)
        self._slack = self._width ** abs(excess) if abs(excess) < 1 and not self.tree.strays else math.inf

    def seconds(self, queries: int) -> float:
        return queries * seconds_for(self._width, 6 + 1.6 ** min(self._width, 10), 8)

    def batch_size(self, k: int) -> int:
        return _BATCH_BYTES // (16 * (k or 32) + 16 * self._width + 128) + 1

    def _walker(self, k: int) -> Walker:
        dtype, uses_ladder = self.tree.columns.dtype, k <= _MAX_LADDER and self._slack < math.inf
        rungs = aligned_empty((ladder.size_for(k) if uses_ladder else 0,), np.float64)
        precision = 1.01 * 2.0 ** (-23 if dtype == np.float32 else -51) + SLOPE
        return Walker(
            self._norm,
            self._stretch,
            self._slack,
            precision,
            np.zeros(self._width + FAN, dtype)[: self._width],
            rungs,
            np.zeros(1),
        )

    def collect(
        self, data: Array, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        return self._begin(self._walker(goal.k), prepare(self._metric, data), goal.k).finish(
            goal, numbers, pause
        )

    def _begin(self, walker: Walker, queries: Prepared, k: int) -> Run:
        count = len(queries.values)
        room = len(walker.ladder) + (64 if k else 16 * count + 64)
        return Run(partial(walk, self._metric.formula, self.tree, walker, queries), count, room)

    def begin_alone(self, query: Prepared, k: int) -> Run:
        return self._begin(self._walker(k), query, k)

    def count_visits(self, queries: Array, k: int) -> tuple[Collector, float]:
        """The answer, and the nodes and leaves visited for each query."""
        run = self._begin(walker := self._walker(k), prepare(self._metric, queries), k)
        return run.finish(Goal(k), np.arange(len(queries)), None), walker.visits[0] / len(queries)

    def in_best_order(self, demand: Demand) -> Array:
        """Queries that are near one another go together, so that they find their leaves in the cache."""
        if self.tree.columns.nbytes < _CACHED_BYTES:
            return demand.numbers
        homes = np.empty(len(demand.numbers), np.int32)

        def find(first: int, last: int) -> None:
            images = prepare(self._metric, demand.fetch(demand.numbers[first:last])).images
            find_homes(self.tree, self._walker(0), images, _HOME_SIZE, homes[first:last])

        run_pieces("Searching", len(homes), self.batch_size(1), find, demand.n_jobs)
        return demand.numbers.take(group_by(homes).items)


def seconds_for(width: float, visits: float, k: int) -> float:
    """For one query."""
    return (100 + visits * (12 + width * (3 + width / 70)) + k * (30 + min(k, _MAX_LADDER) / 2)) * 1e-9


def seconds_to_build(count: int, width: int) -> float:
    return count * (10 + math.log2(count / 16 + 1) * 0.25 * (width + 3) * (1 + width / 64)) * 1e-9 + 2e-4
