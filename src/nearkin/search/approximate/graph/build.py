"""Links the rows, in a random order and in growing rounds.

Each new row walks the graph as the last round left it, and links to some rows that it finds. Those then
link back. No row of a round sees another, so threads cannot change the result. The early rows are far apart,
and their links are the long ones that make the graph quick to cross.
"""

import math

import numpy as np

from nearkin.runtime.arrays import aligned_empty
from nearkin.runtime.cpu import thread_count
from nearkin.runtime.jit import Array, Scalar, as_int, inline, kernel, routine
from nearkin.runtime.threads import Job
from nearkin.search.approximate.graph import walk
from nearkin.search.approximate.graph.codes import fetch, squared_gap, take_terms
from nearkin.search.approximate.graph.walk import DEGREE, Graph, Walker, entry_for, row_of, square_of
from nearkin.search.inputs import MAX_ROWS

_WIDTH = 160  # Of the beam
_FIRST_LINKS = 20  # The rest of a row's places are left for links back.
_DETOUR = np.float32(1.15)  # A link is dropped if another leads this much nearer to its row, in squared gaps.
_GROWTH = 0.04
_TASK_ROWS = 128


@inline
def _as_probe(graph: Graph, row: int, probe: Array) -> tuple[float, float]:
    code = graph.codes[row]
    for word in range(len(code)):
        probe[word] = code[word]
    return take_terms(probe)


@routine
def _keep_varied(graph: Graph, row: int, entries: Array, most: int, probe: Array) -> None:
    """Link `row` to the nearest of the sorted `entries`, but to none that an earlier link leads nearer to."""
    links, count, left = graph.links[row], 0, len(entries)
    while count < min(left, most):
        links[count] = row_of(entries[count])
        terms = _as_probe(graph, row_of(entries[count]), probe)
        count = kept = count + 1
        for entry in entries[count:left]:
            entries[kept] = entry
            kept += squared_gap(probe, terms, graph.codes[row_of(entry)]) * _DETOUR > square_of(entry)
        left = kept
    for place in range(count, DEGREE):
        links[place] = row


@kernel
def _link(graph: Graph, rows: Array, walker: Walker) -> None:
    for row in rows:
        terms = _as_probe(graph, row, walker.probe)
        size, _ = walk.walk(graph, walker, terms, as_int(0), -1.0)
        _keep_varied(graph, row, walker.beam[:size], as_int(_FIRST_LINKS), walker.probe)


@kernel
def _link_back(graph: Graph, pairs: Array, walker: Walker) -> None:
    """Each of the sorted `pairs` is a row, and in its low bits a new row that links to it."""
    first = 0
    while first < len(pairs):
        row, last = pairs[first] >> 32, first
        while last < len(pairs) and pairs[last] >> 32 == row:
            last += 1
        links, used = graph.links[row], 0
        while used < DEGREE and links[used] != row:
            used += 1
        if used + last - first <= DEGREE:
            for place in range(first, last):
                links[used + place - first] = pairs[place] & MAX_ROWS
        else:
            for place in range(used):
                fetch(graph.codes, as_int(links[place]))
            terms, size = _as_probe(graph, row, walker.probe), 0
            for place in range(used + last - first):
                other: Scalar = (links[place] if place < used else pairs[first + place - used]) & MAX_ROWS
                entry = entry_for(squared_gap(walker.probe, terms, graph.codes[other]), other)
                size = walk.insert(walker.beam, size, entry)[1]
            _keep_varied(graph, row, walker.beam[:size], as_int(DEGREE - 2), walker.probe)
        first = last


def link_rows(codes: Array, held_out: Array, seed: int, n_jobs: int | None) -> Graph:
    """The `held_out` rows come last, so that the graph is much as it would be without them."""
    count, random = len(codes), np.random.default_rng(seed)
    links = aligned_empty((count, DEGREE), np.int32)
    links[:] = np.arange(count, dtype=np.int32)[:, None]
    order = np.concatenate([random.permutation(np.delete(np.arange(count), held_out)), held_out])
    landmarks, done = order[: math.isqrt(count) // 4 + 1].astype(np.int32), 1
    job: Job[Array] = Job("Linking", count, ())
    threads = thread_count(n_jobs)

    def link(rows: Array) -> None:
        _link(graph, rows, walk.new_walker(graph, _WIDTH))
        job.advance(len(rows))

    def link_back(pairs: Array) -> None:
        _link_back(graph, pairs, walk.new_walker(graph, _WIDTH))
        job.advance(0)

    with job.in_stages():
        while done < count:
            graph, new = Graph(codes, links, landmarks[:done]), order[done : done + int(_GROWTH * done) + 1]
            job.run_stage(np.array_split(new, len(new) // _TASK_ROWS + 1), link, threads)
            targets = links[new].astype(np.int64)
            pairs = np.sort((targets << 32 | new[:, None])[targets != new[:, None]])
            cuts = np.searchsorted(pairs, pairs[:: 16 * _TASK_ROWS][1:] >> 32 << 32)
            job.run_stage(np.split(pairs, cuts), link_back, threads)
            done += len(new)
    return Graph(codes, links, landmarks)
