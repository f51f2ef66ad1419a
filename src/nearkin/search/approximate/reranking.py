"""Manhattan and the other powers: find several times k rows by Euclidean distance, and keep the best k."""

from typing import Any

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.jit import Array, as_int, kernel
from nearkin.search.approximate.cells.scan import Cells
from nearkin.search.approximate.graph.scan import NavigableGraph
from nearkin.search.approximate.shortcut import EUCLIDEAN, JUST_COPIES, Parts, Shortcut, Site
from nearkin.search.collector import Collector, Goal, new_collector
from nearkin.search.images import Prepared
from nearkin.search.scan import Run

_MULTIPLES = 2, 4, 8, 16, 32
_OFFER_CYCLES = 300


class _Reranked(Shortcut):
    takes_radius = can_go_solo = False
    finder: type[Shortcut]

    @classmethod
    def make_parts(cls, site: Site) -> Parts:
        return cls.finder.make_parts(site._replace(metric=EUCLIDEAN))

    @classmethod
    def least_seconds(cls, site: Site) -> float:
        return 2 * cls.finder.least_seconds(site)

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._finder, self._rows = self.finder(site._replace(metric=EUCLIDEAN), parts), site.rows

    def _wanted(self, k: int, extra: int) -> int:
        return min(k + extra, len(self._rows) // 2)

    def ladders(self, k: int) -> list[list[tuple[int, Any]]]:
        """How many more than k rows to find, and the effort in finding them."""
        extras = [multiple * (k + 2) - k for multiple in _MULTIPLES]
        return [[(own, effort) for effort in self._finder.ladders(self._wanted(k, own))[0]] for own in extras]

    def batch_size(self, k: int, effort: tuple[int, Any]) -> int:
        return self._finder.batch_size(self._wanted(k, effort[0]), effort[1])

    def begin(self, probes: Prepared, k: int, effort: tuple[int, Any], floors: Array) -> Run:
        wanted, count = self._wanted(k, effort[0]), len(probes.values)
        least_gap = min(self._rows.shape[1] ** (1 / 2 - 1 / (self.metric.norm or 2)), 1)  # At a distance of 1
        run = self._finder.begin(
            probes, wanted, effort[1], np.maximum(floors * least_gap, floors.clip(max=JUST_COPIES))
        )
        found = new_collector(Goal(wanted), np.arange(count), 0)
        run.cycles[0] += count * wanted * _OFFER_CYCLES

        def advance(step: int, best: Collector) -> int:
            if step < run.steps:
                return run.advance(step, found)
            return run.steps + _rerank(
                self.metric.formula, probes.values, self._rows, found, step - run.steps, best
            )

        return run._replace(advance=advance, steps=run.steps + count, room=wanted)


@kernel
def _rerank(
    formula: Formula, queries: Array, rows: Array, found: Collector, query: int, best: Collector
) -> int:
    wanted = found.rows.shape[1]
    while query < len(queries) and best.can_take(wanted):
        for place in range(wanted - found.taken[query], wanted):
            row = as_int(found.rows[query, place])
            best.offer(query, formula.distance(queries[query], rows[row]), row)
        query += 1
    return query


class RerankedCells(_Reranked):
    name, finder = Cells.name, Cells


class RerankedGraph(_Reranked):
    name, finder, tolerated_copies = NavigableGraph.name, NavigableGraph, NavigableGraph.tolerated_copies
