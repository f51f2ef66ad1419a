"""Walks the graph for each query, and measures the likeliest rows of its beam."""

import math
from functools import partial

import numpy as np

from nearkin.metrics import Formula
from nearkin.metrics.terms import padded_width
from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array, inline, kernel
from nearkin.search.approximate.graph import codes, walk
from nearkin.search.approximate.graph.build import link_rows
from nearkin.search.approximate.graph.walk import DEGREE, Graph, Walker, row_of, square_of
from nearkin.search.approximate.shortcut import JUST_COPIES, Parts, Shortcut, Site, rising
from nearkin.search.collector import Collector
from nearkin.search.dense.rounding import Frame, frame_for
from nearkin.search.dense.shortlist import fetch_row
from nearkin.search.images import Prepared, fit_frame
from nearkin.search.scan import CYCLES_PER_CALL, Run

_WIDEST = 2048


class NavigableGraph(Shortcut):
    name = "graph"
    takes_radius = False
    tolerated_copies = 1.05  # Links lead to only one of some equal rows.

    @classmethod
    def make_parts(cls, site: Site) -> Parts:
        origin, zoom = fit_frame(site.metric, site.rows)
        rounded = codes.round_rows(site, origin, frame_for(zoom, site.columns))
        graph = link_rows(rounded, site.held_out, site.seed, site.n_jobs)
        return {"origin": origin, "zoom": zoom, **graph._asdict()}

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._rows, count = site.rows, len(site.rows)
        self._origin = expect(parts["origin"], np.float64, (padded_width(site.columns),))
        self._frame = frame_for(float(parts["zoom"]), site.columns)
        self._graph = Graph(
            expect(parts["codes"], np.int32, (count, codes.words_for(site.columns))),
            expect(parts["links"], np.int32, (count, DEGREE), range(count)),
            expect(parts["landmarks"], np.int32, (len(parts["landmarks"]),), range(count)),
        )

    def ladders(self, k: int) -> list[list[int]]:
        """How many more than k rows the beam holds."""
        return [[width - k for width in rising(k, _WIDEST + 4 * k, 1.07)]]

    def batch_size(self, k: int, effort: int) -> int:
        return max(min(2**17 // (k + len(self._origin)), 256), 1)

    def begin(self, probes: Prepared, k: int, effort: int, floors: Array) -> Run:
        walker, cycles = walk.new_walker(self._graph, k + effort), np.zeros(1, np.int64)
        where = self._rows, self._origin, self._frame, self._graph
        advance = partial(_search, self.metric.formula, *where, walker, probes, floors, cycles)
        return Run(advance, len(probes.values), k + effort, cycles)


@inline
def _least_gap(square: float, scale: float, other_scale: float, columns: int) -> float:
    """The least gap that is likely. Rounding errors add their variance to a square, and blur its root."""
    variance = (scale * scale + other_scale * other_scale) / 12
    return math.sqrt(max(square - columns * variance, 0.0)) - 3 * math.sqrt(variance)


@kernel
def _search(
    formula: Formula,
    rows: Array,
    origin: Array,
    frame: Frame,
    graph: Graph,
    walker: Walker,
    queries: Prepared,
    floors: Array,
    tally: Array,
    step: int,
    best: Collector,
) -> int:
    (count, k), words, cycles = best.rows.shape, len(walker.probe), 0
    while step < count and cycles < CYCLES_PER_CALL and best.can_take(len(walker.beam)):
        values = queries.values[step]
        codes.write_code(queries.images[step], queries.noise[step], origin, frame, walker.probe)
        terms = codes.take_terms(walker.probe)
        floor = formula.reach(floors[step], values) * frame.zoom if floors[step] > JUST_COPIES else 0.0
        size, met = walk.walk(graph, walker, terms, k, floor * floor if floors[step] else -1.0)
        for entry in walker.beam[: min(k + 1, size)]:
            fetch_row(rows, row_of(entry))
        reach = math.inf
        for entry in walker.beam[:size]:
            row = row_of(entry)
            scale = codes.scale_of(graph.codes[row])
            if not _least_gap(square_of(entry), terms[0], scale, len(origin)) > reach:
                best.offer(step, formula.distance(values, rows[row]), row)
                reach, met = formula.reach(best.bounds[step], values) * frame.zoom, met + 4
        step, cycles = step + 1, cycles + met * (words + 40)
    tally[0] += cycles
    return step
