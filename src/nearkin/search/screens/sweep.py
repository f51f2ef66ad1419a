"""Blocks of rows against a batch of queries, for any screen.

A screen is a NamedTuple with three methods, where `probes` is whatever it made of the queries:

- `limit(bound)`: what `passing` needs to know about a query's bound;
- `passing(formula, block, probes, query, limit)`: a bit for each row of the block that could be within it;
- `measure(formula, probes, query, row)`: the distance.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.arrays import aligned_empty
from nearkin.runtime.jit import Array, kernel
from nearkin.search.collector import Collector, Goal, new_collector
from nearkin.search.inputs import Matrix
from nearkin.search.scan import CYCLES_PER_CALL, Pause, Scan, drive, thin_samples_first
from nearkin.simd.machine import lowest_bit
from nearkin.simd.product import BLOCK

_BATCH_BYTES = 2**21


def empty_blocks(rows: int, words: int) -> Array:
    """Room for `words` of each row, with the same word of a block's rows side by side."""
    return aligned_empty((-(-rows // BLOCK), words, BLOCK), np.int32)


class ScreenedScan(Scan):
    """`row_cycles` is the cost of a distance, and `block_cycles` that of screening a block."""

    def __init__(self, formula: Any, screen: Any, size: int, block_cycles: float, row_cycles: float) -> None:
        self.blocks = range(-(-size // BLOCK))
        self.formula, self.screen, self._size = formula, screen, size
        self._cycles = _, self.row_cycles = float(block_cycles), float(row_cycles)

    @abstractmethod
    def probes(self, queries: Matrix) -> Any: ...

    def seconds(self, queries: int) -> float:
        return (
            (queries + 2) * len(self.blocks) * self._cycles[0]
            + queries * min(self._size, 100) * self.row_cycles
        ) / 3e9

    def batch_size(self, k: int) -> int:
        return min(int(_BATCH_BYTES / (32 * k + 16 * self.row_cycles)) + 1, 128)

    def collect(
        self, data: Matrix, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        probes, order, limits = self.probes(data), thin_samples_first(blocks), np.empty(len(numbers))
        room = BLOCK * len(numbers)

        def advance(step: int, best: Collector) -> int:
            return _sweep(
                self.formula, self.screen, self._size, order, step, probes, limits, *self._cycles, best
            )

        return drive(advance, len(order), new_collector(goal, numbers, room), room, pause)


@kernel
def _sweep(
    formula: Formula,
    screen: Any,
    size: int,
    order: Array,
    step: int,
    probes: Any,
    limits: Array,
    block_cycles: float,
    row_cycles: float,
    best: Collector,
) -> int:
    for query in range(len(limits)):
        limits[query] = screen.limit(best.bounds[query])
    cycles = 0.0
    while step < len(order) and cycles < CYCLES_PER_CALL and best.can_take(BLOCK * len(limits)):
        block, checks = order[step], 0
        present = -1 if size - block * BLOCK >= BLOCK else (1 << (size - block * BLOCK)) - 1
        for query in range(len(limits)):
            passing = screen.passing(formula, block, probes, query, limits[query]) & present
            if not passing:
                continue
            bound = best.bounds[query]
            while passing:
                row = block * BLOCK + lowest_bit(passing)
                passing, checks = passing & (passing - 1), checks + 1
                best.offer(query, screen.measure(formula, probes, query, row), row)
            if best.bounds[query] < bound:
                limits[query] = screen.limit(best.bounds[query])
        cycles += len(limits) * block_cycles + checks * row_cycles
        step += 1
    return step
