"""Builds the hash tables, and turns queries into the buckets to look in."""

import functools
from functools import partial
from typing import ClassVar

import numpy as np

from nearkin.runtime.arrays import aligned_empty, expect
from nearkin.runtime.jit import Array
from nearkin.runtime.threads import run_pieces
from nearkin.search.approximate.hashing.families import (
    TABLES,
    BitSampling,
    Family,
    Hashed,
    MinHash,
    Projections,
)
from nearkin.search.approximate.hashing.lookup import Lookups, Tables, look_up
from nearkin.search.approximate.shortcut import Parts, Shortcut, Site, rising
from nearkin.search.inputs import Matrix
from nearkin.search.scan import Run, Scan
from nearkin.search.screens.bits import BitRows, is_binary
from nearkin.search.screens.plain import PlainScan

_PIECE_ROWS = 512
_DOUBTFUL = 8  # The digits of a key that may be changed: those with the least margins.
_MOST_PROBES = 32  # In each table.
_HASH_CYCLES = 10_000


@functools.cache
def _patterns(doubtful: int) -> Array:
    """For each probe of a table, which of the doubtful digits it changes. The likeliest come first."""
    chosen = np.arange(2**doubtful)[:, None] >> np.arange(doubtful) & 1
    costs = chosen @ (np.arange(doubtful) + 2) ** 2
    return chosen[np.argsort(costs, kind="stable")[:_MOST_PROBES]].astype(bool)


def _keys(hashed: Hashed) -> Array:
    return np.bitwise_or.reduce(hashed.digits, axis=1)


def _probed_keys(hashed: Hashed, keys: Array, depth: int, count: int) -> Array:
    """The first `count` keys to look up for each query: its own in every table, and then changed ones."""
    if count <= TABLES:
        return keys[:, :count]
    doubtful = hashed.margins[:, :depth].argsort(axis=1, kind="stable")[:, :_DOUBTFUL]
    changes, patterns = np.take_along_axis(hashed.changes, doubtful, 1), _patterns(doubtful.shape[1])
    probes = [
        keys ^ np.bitwise_xor.reduce(changes[:, own], axis=1) for own in patterns[: -(-count // TABLES)]
    ]
    return np.hstack(probes)[:, :count]


class _HashTables(Shortcut):
    name = "lsh"
    can_go_solo = False
    family: ClassVar[type[Family]]

    @classmethod
    def make_parts(cls, site: Site) -> Parts:
        drawn, size = cls.family.draw(site, np.random.default_rng(site.seed)), site.size
        family, keys = cls.family(site, drawn), aligned_empty((size, TABLES), np.uint32)
        entries = np.empty((TABLES, size), np.uint64)

        def hash_piece(first: int, last: int) -> None:
            rows, piece = site.rows, slice(first, last)
            data = rows.unpacked(piece) if isinstance(rows, BitRows) else rows[piece]
            keys[piece] = _keys(family.hash(data, are_queries=False))
            entries[:, piece] = keys[piece].T.astype(np.uint64) << 32 | np.arange(
                first, last, dtype=np.uint64
            )

        run_pieces("Hashing", size, _PIECE_ROWS, hash_piece, site.n_jobs)
        run_pieces("Sorting", TABLES, 1, lambda table, _: entries[table].sort(), site.n_jobs)
        return {**drawn, "entries": entries, "sketches": keys.view(np.int64)}

    @classmethod
    def least_seconds(cls, site: Site) -> float:
        return 8e-6

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._family, self._size = self.family(site, parts), site.size
        entries = expect(parts["entries"], np.uint64, (TABLES, site.size))
        for own in entries:
            expect(own.astype(np.uint32), np.uint32, (site.size,), range(site.size))
        self._tables = Tables(entries, expect(parts["sketches"], np.int64, (site.size, TABLES // 2)))
        rows = site.rows
        self._measurer = rows.scan() if isinstance(rows, BitRows) else PlainScan(site.metric, rows)

    def ladders(self, k: int) -> list[list[tuple[int, int]]]:
        """The digits in a prefix, and the number of lookups."""
        return [
            [(depth, count) for count in rising(2, TABLES * len(_patterns(min(depth, _DOUBTFUL))), 1.15)]
            for depth in self._family.depths(self._size)
        ]

    def batch_size(self, k: int, effort: tuple[int, int]) -> int:
        return max(min(2**17 // (k + 1), 256), 1)

    def probes(self, data: Matrix) -> Matrix:
        return data

    def begin(self, probes: Matrix, k: int, effort: tuple[int, int], floors: Array) -> Run:
        (depth, count), size, hashed = effort, self._size, self._family.hash(probes)
        own, unused = _keys(hashed), np.uint64(64 - sum(self._family.widths[:depth]))
        keys = _probed_keys(hashed, own, depth, count).astype(np.uint64) << 32 >> unused << unused
        lookups = Lookups(
            np.ascontiguousarray(keys),
            1 << int(unused),
            np.ascontiguousarray(own).view(np.int64),
            4 + k + count // 2,
            int(self._measurer.row_cycles) + 200,
            np.zeros(-(-size // 64), np.int64),
            *np.empty((3, size + 1), np.int32),
        )
        measurer, cycles = self._measurer, np.array([_HASH_CYCLES * len(keys)])
        checking = measurer.formula, measurer.screen, measurer.probes(probes)
        return Run(
            partial(look_up, *checking, self._tables, lookups, cycles), len(keys), 64 * len(keys), cycles
        )


class ProjectionTables(_HashTables):
    family = Projections


class BitTables(_HashTables):
    family, is_for_twins = BitSampling, True

    def stand_in(self, data: Array) -> Scan | None:
        """Under Hamming distance, a third value differs from both 0 and 1."""
        return self._measurer if self.metric.counts_differences and not is_binary(data) else None


class SetTables(_HashTables):
    family, is_for_twins = MinHash, True
