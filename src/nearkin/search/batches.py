"""Cuts a search into tasks, runs them on threads, and hands over each batch's answer as it is found.

Nothing is kept between batches, so scratch memory does not grow with the number of queries.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.runtime.cpu import thread_count
from nearkin.runtime.jit import Array
from nearkin.runtime.threads import Job
from nearkin.search.collector import MAX_SPILL, Collector, merge, neighborhoods
from nearkin.search.results import Neighborhoods
from nearkin.search.scan import Demand, Scan

# Takes the numbers of some queries and their neighbours. It is called from several threads at once.
Deliver = Callable[[Array, Neighborhoods], None]

_WORTH_A_THREAD = 1.5e-4  # Seconds of work that repay waking a thread.
_FEW_QUERIES = 12  # With fewer than this for each thread, reading the rows is the cost to share.


def useful_threads(scan: Scan, queries: int) -> int:
    return max(int(scan.seconds(queries) / _WORTH_A_THREAD), 1)


class _TooMany(Exception):
    """A batch's answer is outgrowing its memory. The argument is how many pieces to cut the batch into."""


class Search:
    def __init__(self, scan: Scan, demand: Demand, deliver: Deliver) -> None:
        self._scan, self._demand, self._deliver = scan, demand, deliver
        self._fetch, self._goal = demand.fetch, demand.goal

    def run(self) -> None:
        numbers = self._demand.numbers
        useful = useful_threads(self._scan, len(numbers))
        # Setting up a job would take a good part of the time.
        if useful == 1 and (len(numbers) == 1 or self._is_one_batch()):
            best = self._scan.collect(self._fetch(numbers), numbers, self._goal, self._scan.blocks)
            return self._deliver(numbers, neighborhoods(best, self._goal.ordered))
        threads = min(thread_count(self._demand.n_jobs), useful) if useful > 1 else 1
        size = self._scan.batch_size(self._goal.k)
        if threads > 1 and len(self._scan.blocks) > 1 and len(numbers) <= min(size, _FEW_QUERIES * threads):
            try:
                return self._share_rows(numbers, threads)
            except _TooMany:
                pass
        if len(numbers) > size:
            numbers = self._scan.in_best_order(self._demand)
        return self._share_queries(numbers, size, threads)

    def _is_one_batch(self) -> bool:
        """Whether it is sure to stay one, as ties or a radius may not."""
        k = self._goal.k
        return k > 0 and not self._goal.ties and len(self._demand.numbers) <= self._scan.batch_size(k)

    def _share_queries(self, numbers: Array, size: int, threads: int) -> None:
        def answer(batch: Array) -> None:
            nonlocal size
            if len(batch) > 2 * size:  # An earlier batch was too large, so this one would be too.
                return job.add(_cut(batch, math.ceil(len(batch) / size)))
            try:
                found = self._collect(batch, self._scan.blocks, job)
            except _TooMany as crowd:
                job.add(_cut(batch, *crowd.args))
                size = max(len(batch) // crowd.args[0], size // 8, 1)
            else:
                self._deliver(batch, found)

        batches = threads * math.ceil(len(numbers) / (size * threads))
        job = Job("Searching", len(numbers) * len(self._scan.blocks), _cut(numbers, batches))
        job.run(answer, threads)

    def _share_rows(self, numbers: Array, threads: int) -> None:
        """Give each thread all the queries and a part of the rows."""
        parts: list[Neighborhoods] = []
        job = Job("Searching", len(numbers) * len(self._scan.blocks), _cut(self._scan.blocks, threads))
        job.run(lambda blocks: parts.append(self._collect(numbers, blocks, job)), threads)
        self._deliver(
            numbers, merge(self._goal, numbers, [(np.arange(len(numbers)), part) for part in parts])
        )

    def _collect(self, batch: Array, blocks: range, job: Job[Any]) -> Neighborhoods:
        work, reported = len(batch) * len(blocks), 0.0

        def pause(done: float, best: Collector) -> None:
            nonlocal reported
            if len(batch) > 1 and best.spilled[0] > MAX_SPILL:
                job.advance(-reported * work)
                raise _TooMany(math.ceil(1.5 * best.spilled[0] / (MAX_SPILL * max(done, 1 / len(batch)))))
            job.advance((done - reported) * work)
            reported = done

        best = self._scan.collect(self._fetch(batch), batch, self._goal, blocks, pause)
        job.advance((1 - reported) * work)
        return neighborhoods(best, self._goal.ordered)


def _cut(items: Any, pieces: int) -> list[Any]:
    size = math.ceil(len(items) / pieces)
    return [items[first : first + size] for first in range(0, len(items), size)]
