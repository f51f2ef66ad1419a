"""Takes a batch of queries through the cells, so that each cell is read once for all that visit it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Formula
from nearkin.metrics.terms import padded
from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array, as_int, inline, kernel
from nearkin.search.approximate.cells import routing, training
from nearkin.search.approximate.cells.routing import FIRST, LATER, TOGETHER, Routes
from nearkin.search.approximate.shortcut import EUCLIDEAN, Parts, Shortcut, Site
from nearkin.search.collector import Collector
from nearkin.search.dense import bounds, shortlist, visits
from nearkin.search.dense.batch import DOTS, GROUP, Batch, new_batch
from nearkin.search.dense.prime import prime
from nearkin.search.dense.rounding import frame_for
from nearkin.search.dense.sweep import finish, meet
from nearkin.search.dense.table import Table, make_table, restore_table, table_parts
from nearkin.search.images import Prepared, fit_frame
from nearkin.search.scan import CYCLES_PER_CALL, Run
from nearkin.simd.machine import lowest_bit, stack_array

_BATCH_BYTES = 2**25
_EFFORTS = [0.0, *np.geomspace(0.01, 1e4, 145).tolist()]
_QUERY_CYCLES = 3000
_VISIT_CYCLES = 400
_TIGHT = 0.15  # A cell's radius, as a share of its distance from the origin
_MARGIN = 1.5


class _Cells(NamedTuple):
    table: Table
    centres: Table
    sizes: Array
    weights: Array
    tight: Array  # Whether a cell is rounded about its own centre, and not about the origin.
    firsts: Array  # Each cell's first block, and then their end.
    blocks: Array  # 0, 1, 2 and so on.


def _unframed(framed: Array, origin: Array, zoom: float) -> Array:
    return padded(framed) / zoom + origin


class Cells(Shortcut):
    name = "kmeans"

    @classmethod
    def make_parts(cls, site: Site) -> Parts:
        origin, zoom = fit_frame(site.metric, site.rows)
        framed, members, radii = training.train(site, origin, zoom)
        columns = site.columns
        # A query is rounded afresh for each centre, which only a tight cell repays.
        tight = radii < _TIGHT * np.linalg.norm(framed.astype(np.float64), axis=1)
        centres = _unframed(framed * tight[:, None], origin, zoom)
        # Rounding errors point every way, so only about 1 / sqrt(columns) of one lies along any given gap.
        frame = frame_for(zoom, columns)._replace(margin=min(_MARGIN / math.sqrt(columns), 1.0))
        table = make_table(site.metric, site.rows, members, centres, frame, site.n_jobs)
        return {"origin": origin, "framed": framed, **table_parts(table)}

    @classmethod
    def least_seconds(cls, site: Site) -> float:
        return (training.cell_count(len(site.rows)) + 600) * (site.rows.shape[1] + 16) * 4e-12 + 1e-6

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        table = restore_table(site.metric, site.rows, parts)
        count, columns = len(table.centres), site.columns
        origin = expect(parts["origin"], np.float64, table.centres.shape[1:])
        framed = expect(parts["framed"], np.float32, (count, columns))
        points = _unframed(framed, origin, table.frame.zoom)[:, :columns].copy()
        centres = make_table(
            EUCLIDEAN,
            points,
            [np.arange(count)],
            origin[None],
            table.frame,
            1,
        )
        firsts = np.searchsorted(table.blocks["cell"], np.arange(count + 1))
        expect(np.diff(firsts), np.int64, (count,), range(1, len(table.blocks) + 1))
        sizes = np.add.reduceat((table.numbers >= 0).sum(axis=1), firsts[:-1])
        tight, weights = (table.centres != origin).any(axis=1), routing.rank_weights(count)
        self._cells = _Cells(table, centres, sizes, weights, tight, firsts, np.arange(firsts[-1]))
        self._words = table.codes.shape[2]

    def ladders(self, k: int) -> list[list[float]]:
        return [_EFFORTS]

    def _room(self, k: int) -> int:
        return shortlist.capacity(k, 4 * k)

    def batch_size(self, k: int, effort: float) -> int:
        cells, query_bytes = len(self._cells.sizes), (36 + 32 * bool(self.metric.image_width)) * self._words
        fitting = _BATCH_BYTES // (query_bytes + cells // 4 + 32 * k + 12 * self._room(k))
        return max(min(fitting, 4 * cells + 2048), 1)

    def begin(self, probes: Prepared, k: int, effort: float, floors: Array) -> Run:
        count, cells, room = len(probes.values), self._cells, self._room(k)
        batch, scratch = new_batch(probes, room, self._words, 0)
        routes = Routes(
            effort,
            max(2 * k, 1),
            np.zeros((len(cells.sizes), 2, -(-count // 64)), np.int64),
            np.zeros(-(-len(cells.sizes) // 64), np.int64),
            np.empty((min(count, TOGETHER), cells.centres.numbers.size), np.float32),
            *map(np.empty_like, (batch.probes, batch.codes, batch.starts)),
        )
        state = np.zeros(2, np.int64)
        advance = partial(_sweep, self.metric.formula, cells, routes, batch, state)
        return Run(advance, 2 * count + len(cells.blocks), count * room, state[1:], scratch)


@inline
def _admit(cells: _Cells, cell: int, routes: Routes, visitors: Array, batch: Batch, probes: int) -> int:
    """Add a probe for each of the `visitors` and strike it off. Returns how many probes there now are."""
    for word in range(len(visitors)):
        bits, visitors[word] = visitors[word], 0
        while bits:
            number = (word << 6) + lowest_bit(bits)
            if cells.tight[cell]:
                visits.add_probe(cells.table, cell, batch, number, probes)
            else:
                routing.copy_probe(routes, number, batch, probes)
                bounds.aim(batch.probes[probes], batch.queries[number])
            bits, probes = bits & (bits - 1), probes + 1
    return probes


@kernel
def _sweep(
    formula: Formula, cells: _Cells, routes: Routes, batch: Batch, state: Array, step: int, best: Collector
) -> int:
    """A step to route each query, one for each block, and one more for each query.

    `state` holds the number of probes in the cell under way, and the cycles so far.
    """
    dots, passed = stack_array(np.int32, DOTS), stack_array(np.int64, GROUP)
    table, (queries, k), words = cells.table, best.rows.shape, batch.codes.shape[1]
    blocks, probes, cycles = len(cells.blocks), state[0], 0
    while step < queries and cycles < CYCLES_PER_CALL:
        last = min(step + TOGETHER, queries)
        for number in range(step, last):
            visits.start_query(formula, table, batch, best, number)
        routing.route(cells.centres, cells.sizes, cells.weights, routes, batch, step, last, dots)
        cycles += (last - step) * (2 * len(cells.centres.blocks) * (words + 8) + _QUERY_CYCLES)
        step = last
    scanned = queries + blocks
    while queries <= step < scanned and cycles < CYCLES_PER_CALL and best.can_take(batch.rows.size):
        block = step - queries
        cell, left = as_int(table.blocks[block]["cell"]), table.blocks[block]["left"]
        if block == cells.firsts[cell]:
            routes.pending[cell >> 6] &= ~(1 << (cell & 63))
            probes = _admit(cells, cell, routes, routes.visitors[cell, FIRST], batch, as_int(0))
            if probes and k:
                prime(table, cells.blocks[block : block + left], batch, probes, k, dots)
            probes = _admit(cells, cell, routes, routes.visitors[cell, LATER], batch, probes)
            cycles += probes * _VISIT_CYCLES
        checks = meet(formula, table, block, batch, probes, best, dots, passed)
        cycles += (2 * probes + 4 * checks) * (words + 8)
        step += 1
        if left == 1 or not probes:
            step = queries + cells.firsts[routing.next_cell(routes, cell)]
    step, cycles = finish(formula, table, batch, best, scanned, step, cycles)
    state[0], state[1] = probes, state[1] + cycles
    return step
