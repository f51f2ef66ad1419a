"""The scan's inner loop: blocks of rows against a batch of queries."""

import math
from typing import Any

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.jit import Array, Scalar, inline, kernel
from nearkin.search.collector import Collector
from nearkin.search.dense import bounds, shortlist, visits
from nearkin.search.dense.batch import DOTS, GROUP, Batch, multiply_group
from nearkin.search.dense.prime import prime
from nearkin.search.dense.table import ERROR, SCALE, Table
from nearkin.search.inputs import MAX_ROWS
from nearkin.search.scan import CYCLES_PER_CALL
from nearkin.simd import vector
from nearkin.simd.machine import count_bits, lowest_bit, stack_array
from nearkin.simd.product import BLOCK

_WIDE_WORDS = 64  # From here, a check costs far more than a second look at its bounds.


@inline
def _filter(probes: Array, terms: Array, dots: Array, passed: Array) -> int:
    """Set the bits of each query's passing rows, and return a bit for each query that has any."""
    scales, errors = bounds.load_terms(terms, SCALE), bounds.load_terms(terms, ERROR)
    bases = bounds.lower_bases(terms)
    members: Scalar = 0
    for member in range(len(probes)):
        excess = bounds.excess(probes[member], scales, bases, vector.load_floats(dots, member * BLOCK, BLOCK))
        passed[member] = bits = bounds.passing_rows(probes[member], excess, errors)
        members |= np.int64(bits != 0) << member
    return members


@inline
def _take(
    formula: Formula,
    table: Table,
    block: int,
    batch: Batch,
    probe: Any,
    bits: int,
    dots: Array,
    best: Collector,
) -> int:
    """Deal with the rows of a block that passed a probe. Returns the number of checks that took."""
    number: int = probe["query"] & MAX_ROWS  # The mask spares the test for a negative index.
    query, rows, terms = batch.queries[number], table.numbers[block], table.terms[block]
    crowded = count_bits(bits) >= query["crowd"] and best.bounds[number] < math.inf
    checks, wide = 0, batch.codes.shape[1] >= _WIDE_WORDS
    while bits:
        lane = lowest_bit(bits)
        row, bits = rows[lane] & MAX_ROWS, bits & (bits - 1)
        if wide or not crowded:
            lower, upper = bounds.distance_range(probe, terms, lane, dots[lane], wide)
            if wide and lower > query["bound"]:
                continue
            if not crowded:
                shortlist.add(batch, number, row, lower, upper)
                continue
        best.offer(number, formula.distance(batch.values[number], table.rows[row]), row)
        checks += 1
    if crowded:
        bounds.narrow(query, formula.reach(best.bounds[number], batch.values[number]) * table.frame.zoom)
    elif query["waiting"] < query["review_at"]:
        return 0
    else:
        checks = shortlist.review(formula, table, batch, best, number, np.bool_(False))
    bounds.aim(probe, query)
    return checks


@inline
def meet(
    formula: Formula,
    table: Table,
    block: int,
    batch: Batch,
    probes: int,
    best: Collector,
    dots: Array,
    passed: Array,
) -> int:
    """Scan a block for the first so many `probes`. Returns the number of checks that took."""
    checks = 0
    for first in range(0, probes, GROUP):
        last = min(first + GROUP, probes)
        multiply_group(table, block, batch, first, last, dots)
        members = _filter(batch.probes[first:last], table.terms[block], dots, passed)
        while members:
            member = lowest_bit(members)
            members &= members - 1
            probe, own_dots = batch.probes[first + member], dots[member * BLOCK :]
            checks += _take(formula, table, block, batch, probe, passed[member], own_dots, best)
    return checks


@inline
def finish(
    formula: Formula, table: Table, batch: Batch, best: Collector, first: int, step: int, cycles: int
) -> tuple[int, int]:
    """Empty a shortlist at each step from `first` on. Returns the `step` and the `cycles` reached."""
    last, check_cycles = first + len(best.rows), 4 * (batch.codes.shape[1] + 8)
    while first <= step < last and cycles < CYCLES_PER_CALL and best.can_take(batch.rows.size):
        cycles += check_cycles * shortlist.review(formula, table, batch, best, step - first, np.bool_(True))
        step += 1
    return step, cycles


@kernel
def sweep(
    formula: Formula,
    table: Table,
    order: Array,
    steps: int,
    batch: Batch,
    resume: Array,
    step: int,
    best: Collector,
) -> int:
    """Take `steps` along the blocks in `order`, then one more for each query, to empty its shortlist.

    The first time round is for queries at home, and a second for the rest. Stops early after some
    milliseconds, or if `best` needs room. Returns the next `step`. `resume` keeps the count of probes.
    """
    dots, passed = stack_array(np.int32, DOTS), stack_array(np.int64, GROUP)
    (queries, k), words = best.rows.shape, batch.codes.shape[1]
    most_offers = batch.rows.size  # One step can at worst check every list in full.
    if step == 0:
        visits.start(formula, table, batch, best)
    cycles, probes = 0, resume[0]
    while step < steps and cycles < CYCLES_PER_CALL and best.can_take(most_offers):
        at_home = step < len(order)
        place = step if at_home else step - len(order)
        block = order[place]
        info = table.blocks[block]
        entering = place == 0 or info["cell"] != table.blocks[order[place - 1]]["cell"]
        if entering:
            visits.enter(table, batch, info["cell"], at_home)
            probes = 0
        if probes < queries:
            probes = visits.admit(table, block, batch, probes)
        if entering and at_home and k:
            prime(table, order[place : place + info["left"]], batch, probes, k, dots)
        checks = meet(formula, table, block, batch, probes, best, dots, passed)
        cycles += (2 * probes + 4 * checks + 16) * (words + 8)
        step += 1
    resume[0] = probes
    return finish(formula, table, batch, best, steps, step, cycles)[0]
