"""Best-first search. The *beam* holds the nearest rows so far. A walk ends when all their links were tried.

An entry of the beam is one integer, so that entries sort by gap: the bits of the squared gap, then the row,
then whether its links have been followed.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.arrays import CACHE_LINE, aligned_empty
from nearkin.runtime.jit import Array, Scalar, as_int, inline, routine
from nearkin.search.approximate.graph.codes import fetch, squared_gap
from nearkin.search.inputs import MAX_ROWS
from nearkin.simd.machine import prefetch, stack_array

DEGREE = 32


class Graph(NamedTuple):
    codes: Array
    links: Array  # (rows, DEGREE). A row's own number fills its spare places.
    landmarks: Array  # Every walk starts from the nearest of these rows.


class Walker(NamedTuple):
    """Scratch for one walk at a time."""

    beam: Array
    seen: Array  # A hash table that forgets on collision. That only costs a second look at a row.
    probe: Array


def new_walker(graph: Graph, width: int) -> Walker:
    probe = aligned_empty(graph.codes.shape[1:], np.int32)
    probe.fill(0)
    slots = 1 << min(64 * width, 2 * len(graph.codes)).bit_length()
    return Walker(np.empty(width, np.int64), np.empty(slots, np.int32), probe)


@inline
def entry_for(square: Scalar, row: int) -> int:
    return (np.int64(np.float32(square).view(np.int32) & MAX_ROWS) << 32) | (np.int64(row) << 1)  # type: ignore[return-value]


@inline
def row_of(entry: int) -> int:
    return (entry >> 1) & MAX_ROWS


@inline
def square_of(entry: int) -> Scalar:
    return np.int32(entry >> 32).view(np.float32)


@inline
def insert(beam: Array, size: int, entry: int) -> tuple[int, int]:
    """Returns the entry's place, which is past the beam if it is too far or already in; and the new size."""
    if size == len(beam) and entry >= beam[size - 1]:
        return len(beam), size
    place, span = 0, size
    while span:
        half = span >> 1
        after = beam[np.uint64(place + half)] < entry
        place, span = (place + half + 1, span - half - 1) if after else (place, half)
    if place < size and beam[place] >> 1 == entry >> 1:
        return len(beam), size
    size = min(size + 1, len(beam))
    for slot in range(size - 1, place, -1):
        beam[np.uint64(slot)] = beam[np.uint64(slot - 1)]
    beam[place] = entry
    return place, size


@routine
def walk(
    graph: Graph, walker: Walker, terms: tuple[float, float], least: int, blind: float
) -> tuple[int, int]:
    """Fill the beam for the walker's probe, with at `least` so many rows. Returns its size and the rows met.

    The links of rows within the squared gap `blind` are not followed.
    """
    codes, (beam, seen, probe), fresh = graph.codes, walker, stack_array(np.int32, DEGREE)
    mask, size, met = len(seen) - 1, 0, len(graph.landmarks) // 2
    for slot in range(len(seen)):
        seen[slot] = -1
    starts = beam[: max(len(beam) // 4, min(len(beam), 2))]
    for row in graph.landmarks:
        size = insert(starts, size, entry_for(squared_gap(probe, terms, codes[np.uint32(row)]), row))[1]
    cursor = 0
    while cursor < size:
        entry = beam[cursor]
        beam[cursor], here, count = entry | 1, row_of(entry), 0
        for row in graph.links[here][: 0 if square_of(entry) <= blind else DEGREE]:
            slot = (as_int(row) * 0x9E3779B1 >> 16) & mask
            fresh[count], new, seen[slot] = row, (seen[slot] != row) & (row != here), row
            count += new
        for place in range(count):
            fetch(codes, as_int(fresh[place]))
        for row in fresh[:count]:
            place, size = insert(beam, size, entry_for(squared_gap(probe, terms, codes[np.uint32(row)]), row))
            if place < len(beam):
                cursor = min(cursor, place)
                prefetch(graph.links, np.int64(row) * 4 * DEGREE)
                prefetch(graph.links, np.int64(row) * 4 * DEGREE + CACHE_LINE)
        met += count
        while cursor < size and beam[cursor] & 1:
            cursor += 1
    for spare in range(len(codes)):  # The links may lead to fewer rows than are wanted.
        if size >= least:
            break
        size = insert(beam, size, entry_for(squared_gap(probe, terms, codes[spare]), spare))[1]
    return size, met
