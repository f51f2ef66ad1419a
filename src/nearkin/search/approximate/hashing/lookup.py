"""Reads each query's buckets, and measures the rows in them that are likeliest to be near.

All of a row's keys together are a sketch of it, and the bits in which two sketches differ grow with the
distance. Rows are measured in that order, until many in a row have been too far.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.arrays import CACHE_LINE
from nearkin.runtime.jit import Array, Scalar, as_int, inline, kernel
from nearkin.search.approximate.hashing.families import TABLES
from nearkin.search.collector import Collector
from nearkin.search.inputs import MAX_ROWS
from nearkin.search.scan import CYCLES_PER_CALL
from nearkin.simd.machine import count_bits, prefetch, stack_array

_SKETCH_BITS = 32 * TABLES
_STARTS = _SKETCH_BITS + 2
_AHEAD = 8
_LOOKUP_CYCLES, _MEMBER_CYCLES, _CANDIDATE_CYCLES = 250, 6, 50


class Tables(NamedTuple):
    entries: Array  # (TABLES, rows), each sorted: a key in the upper half, and its row in the lower.
    sketches: Array  # (rows, TABLES // 2): the keys, two to a word.


class Lookups(NamedTuple):
    """For a batch. Lookup n is in table n % TABLES."""

    keys: Array  # (queries, lookups), placed as in the entries, and zero past their prefixes.
    span: int  # An entry is in a bucket if it exceeds the key by less than this.
    sketches: Array
    patience: int
    check_cycles: int
    # Scratch:
    marks: Array  # A bit for each row that is among the `candidates`.
    candidates: Array
    differences: Array
    ranked: Array


@inline
def _find(entries: Array, keys: Array, places: Array) -> None:
    """Binary searches in several tables, in step, so that they wait for memory together."""
    size = entries.shape[1]
    for table in range(len(keys)):
        places[table] = 0
    while size > 1:
        half = size >> 1
        for table in range(len(keys)):
            places[table] += half * (entries[table, np.uint64(places[table] + half - 1)] < keys[table])
        size -= half
    for table in range(len(keys)):
        places[table] += entries[table, places[table]] < keys[table]


@inline
def _note(lookups: Lookups, count: int, entry: Scalar) -> int:
    row = np.int64(entry) & MAX_ROWS
    known = (lookups.marks[row >> 6] >> (row & 63)) & 1
    lookups.marks[row >> 6] |= 1 << (row & 63)
    lookups.candidates[count] = row
    return count + 1 - known


@inline
def _gather(tables: Tables, lookups: Lookups, query: int, k: int) -> tuple[int, int]:
    """List at least k candidates. Returns their number, and the cycles that it took."""
    keys, places, count = lookups.keys[query], stack_array(np.int64, TABLES), 0
    size, cycles = tables.entries.shape[1], len(keys) * _LOOKUP_CYCLES
    for first in range((len(keys) - 1) // TABLES * TABLES, -1, -TABLES):
        own = keys[first : first + TABLES]
        _find(tables.entries, own, places)
        for table in range(len(own)):
            for entry in tables.entries[table, places[table] :]:
                if entry - own[table] >= np.uint64(lookups.span):
                    break
                count, cycles = _note(lookups, count, entry), cycles + _MEMBER_CYCLES
    # With too few, take the entries beside the query's own keys: they share the longest prefixes with them.
    for stride in range(size):
        if count >= k:
            break
        for table in range(min(len(keys), TABLES)):
            for place in (places[table] + stride, places[table] - stride - 1):
                count = _note(lookups, count, tables.entries[table, min(max(place, 0), size - 1)])
    return count, cycles + count * _CANDIDATE_CYCLES


@inline
def _rank(tables: Tables, lookups: Lookups, query: int, count: int) -> None:
    """Sort the candidates into `ranked` by their sketches, and clear their marks."""
    starts, own = stack_array(np.int32, _STARTS), lookups.sketches[query]
    for slot in range(_STARTS):
        starts[slot] = 0
    for place in range(count):
        ahead = as_int(lookups.candidates[min(place + _AHEAD, count - 1)]) * 4 * TABLES
        prefetch(tables.sketches, ahead)
        prefetch(tables.sketches, ahead + CACHE_LINE)
        row, difference = np.uint32(lookups.candidates[place]), 0
        for word in range(TABLES // 2):
            difference += count_bits(tables.sketches[row, word] ^ own[word])
        lookups.marks[row >> 6], lookups.differences[place] = 0, difference
        starts[difference + 1] += 1
    for slot in range(1, _STARTS):
        starts[slot] += starts[slot - 1]
    for place in range(count):
        difference = lookups.differences[place]
        lookups.ranked[starts[difference]] = lookups.candidates[place]
        starts[difference] += 1


@kernel
def look_up(
    formula: Formula,
    screen: Any,
    probes: Any,
    tables: Tables,
    lookups: Lookups,
    tally: Array,
    step: int,
    best: Collector,
) -> int:
    (queries, k), cycles = best.rows.shape, 0
    while step < queries and cycles < CYCLES_PER_CALL:
        count, gathering = _gather(tables, lookups, step, k)
        _rank(tables, lookups, step, count)
        if not best.can_take(count):
            break
        checks = last_taken = 0
        while checks < min(count, last_taken + last_taken // 4 + lookups.patience):
            row, checks = as_int(lookups.ranked[checks]), checks + 1
            distance = screen.measure(formula, probes, step, row)
            if distance <= best.bounds[step]:
                best.offer(step, distance, row)
                last_taken = checks
        step, cycles = step + 1, cycles + gathering + checks * lookups.check_cycles
    tally[0] += cycles
    return step
