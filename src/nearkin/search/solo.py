"""One query at a time. Setting up a batch would take several times as long as the search itself."""

from collections import deque
from functools import partial
from typing import Protocol

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.jit import Array, bind, kernel
from nearkin.search import heap
from nearkin.search.collector import Collector, Goal, new_collector
from nearkin.search.images import Prepared, prepare, to_images
from nearkin.search.results import Neighbors
from nearkin.search.scan import Run

_MOST_KS, _LARGEST_K = 16, 1000


class Soloist(Protocol):
    def begin_alone(self, query: Prepared, k: int) -> Run:
        """Its `advance` must be a `partial` of a kernel."""


class Solos:
    """For one scan. Any number of threads may use it."""

    def __init__(self, metric: Metric, scan: Soloist) -> None:
        self._metric, self._scan = metric, scan
        self._idle: dict[int, deque[_Solo]] = {}

    def nearest(self, query: Array, k: int) -> Neighbors | None:
        """With None, take the usual way."""
        if (idle := self._idle.get(k)) is None:
            if len(self._idle) >= _MOST_KS or k > _LARGEST_K:
                return None
            idle = self._idle.setdefault(k, deque())
        try:
            solo = idle.pop()
        except IndexError:
            solo = _Solo(self._metric, self._scan, query.shape[1], k)
        found = solo.nearest(query)
        idle.append(solo)
        return found


class _Solo:
    """Keeps every array from one query to the next."""

    def __init__(self, metric: Metric, scan: Soloist, width: int, k: int) -> None:
        self._k, prepared = k, prepare(metric, np.zeros((1, width)))
        run = scan.begin_alone(prepared, k)
        self._best = best = new_collector(Goal(k), np.arange(1), run.room)
        self._values, self._steps = prepared.values[:, :width], run.steps
        self._to_image = metric.image_width and bind(partial(to_images, metric.formula, *prepared, True))
        self._advance = bind(run.advance, 0, best)
        self._hand_over = bind(partial(_hand_over, best), best.distances, best.rows)

    def nearest(self, query: Array) -> Neighbors | None:
        """None if fewer than k rows have a distance."""
        self._values[...] = query
        if self._to_image:
            self._to_image()
        step = 0
        while step < self._steps:
            step = self._advance(step, self._best)
        distances, rows = np.empty((1, self._k)), np.empty((1, self._k), np.int64)
        return Neighbors(distances, rows) if self._hand_over(distances, rows) else None


@kernel
def _hand_over(best: Collector, distances: Array, rows: Array) -> bool:
    """Write out the answer, empty the collector, and return whether it was full."""
    k, taken = rows.shape[1], best.taken[0]
    for place in range(k):
        distances[0, place], rows[0, place] = best.distances[0, place], best.rows[0, place]
    heap.sort(distances[0], rows[0])
    best.forget(0, np.inf, 0)
    return taken == k
