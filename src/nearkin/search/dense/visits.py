"""Decides which queries meet which blocks.

Each query first scans its home cell, which gives it a good bound. For any other cell with centre c, a row x
is at least |q - c| - |x - c| away, so the query needs only the blocks whose radius reaches |q - c| - bound.
A cell is scanned outward, and a query joins in, as a probe, once the radius reaches its depth.
"""

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.jit import inline, routine
from nearkin.search.collector import Collector
from nearkin.search.dense import bounds, clusters, shortlist
from nearkin.search.dense.batch import Batch
from nearkin.search.dense.rounding import UNBOUNDED, round_image
from nearkin.search.dense.table import Table
from nearkin.simd import vector
from nearkin.simd.forms import FORM
from nearkin.simd.machine import lowest_bit
from nearkin.simd.product import BLOCK

_QUERY_LEVELS = FORM.query_levels


@inline
def start_query(formula: Formula, table: Table, batch: Batch, best: Collector, number: int) -> None:
    query = batch.queries[number]
    query["bound"] = UNBOUNDED
    bounds.narrow(query, formula.reach(best.bounds[number], batch.values[number]) * table.frame.zoom)
    shortlist.start(query, batch, best.rows.shape[1])


@inline
def start(formula: Formula, table: Table, batch: Batch, best: Collector) -> None:
    for slot in range(len(batch.depths)):
        batch.depths[slot] = np.inf
    for number in range(len(batch.queries)):
        start_query(formula, table, batch, best, number)
        batch.queries[number]["home"] = clusters.measure(
            table.signposts, table.frame.zoom, batch.images[number], batch.to_centres[number]
        )


@inline
def enter(table: Table, batch: Batch, cell: int, at_home: bool) -> None:
    """Set the depths for a visit to `cell`, by the queries whose home it is or else by all the others."""
    can_skip = not at_home and cell < len(table.centres) - 1  # The last is the outskirts, which all need.
    for number in range(len(batch.queries)):
        query, depth = batch.queries[number], 0.0
        if can_skip and query["bound"] < UNBOUNDED:
            depth = bounds.depth(
                query, batch.to_centres[number, cell] - batch.noise[number] * table.frame.zoom
            )
        batch.depths[number] = depth if (query["home"] == cell) == at_home else np.inf


@routine
def add_probe(table: Table, cell: int, batch: Batch, number: int, slot: int) -> None:
    levels = min(table.frame.levels, _QUERY_LEVELS)
    rounded = round_image(
        batch.images[number],
        batch.noise[number],
        table.centres[cell],
        table.frame,
        levels,
        batch.codes[slot],
        0,
    )
    batch.starts[slot] = -128 * np.int64(rounded.code_sum)
    probe = batch.probes[slot]
    probe["factor"], probe["norm"], probe["error"] = -2 * rounded.scale, rounded.norm, rounded.error
    probe["query"] = number
    bounds.aim(probe, batch.queries[number])


@inline
def admit(table: Table, block: int, batch: Batch, probes: int) -> int:
    """Add a probe for each query that needs `block` and has none, and return how many there now are."""
    info, depths = table.blocks[block], batch.depths
    for first in range(0, len(batch.queries), BLOCK):
        joining = vector.lanes_at_most(vector.load_floats(depths, first, BLOCK), info["radius"])
        while joining:
            number = first + lowest_bit(joining)
            joining &= joining - 1
            depths[number] = np.inf
            add_probe(table, info["cell"], batch, number, probes)
            probes += 1
    return probes
