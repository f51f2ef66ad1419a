"""The binary metrics, on rows packed to bits. The screen is the metric's own formula, in float32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.binary import Binary
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.search.screens.sweep import ScreenedScan, empty_blocks
from nearkin.simd import vector, words
from nearkin.simd.machine import count_bits
from nearkin.simd.product import BLOCK

_SLACK = 1 + 2.0**-20  # The counts are exact in float32, and a formula rounds a few times.
_PIECE_VALUES = 2**20


def is_binary(data: Array) -> bool:
    if data.dtype.kind in "bu":
        return data.dtype.kind == "b" or data.max() <= 1
    step = _PIECE_VALUES // data.shape[1] + 1
    return all(
        ((part := data[first : first + step]) == (part != 0)).all() for first in range(0, len(data), step)
    )


def pack(rows: Array) -> Array:
    """Whether each value is not zero, as uint32 words."""
    packed = np.zeros((len(rows), -(-rows.shape[1] // 32) * 4), np.uint8)
    packed[:, : -(-rows.shape[1] // 8)] = np.packbits(rows if rows.dtype.kind in "biu" else rows != 0, axis=1)
    return packed.view(np.uint32)


def unpack(packed: Array, width: int) -> Array:
    return np.unpackbits(packed.view(np.uint8), axis=1, count=width)


class BitRows(NamedTuple):
    """Packed rows, and a way to their exact scan."""

    packed: Array
    shape: tuple[int, int]
    scan: Callable[[], "BitScan"]

    def unpacked(self, numbers: Array | slice) -> Array:
        return unpack(self.packed[numbers], self.shape[1])


def _sizes(packed: Array) -> Array:
    return np.einsum("ij->i", np.bitwise_count(packed), dtype=np.float32)


class _Probes(NamedTuple):
    packed: Array
    sizes: Array


@kernel_methods
class _Bits(NamedTuple):
    blocks: Array
    sizes: Array

    def limit(self, bound: float) -> float:
        return bound * _SLACK

    def passing(self, formula: Any, block: int, probes: Any, query: int, limit: float) -> int:
        rows, own = self.blocks[block], probes.packed[query]
        both = vector.filled(vector.load_lanes(rows, 0, BLOCK), 0)
        for word in range(len(own)):
            both = words.add_shared_bits(both, vector.load_lanes(rows, word * BLOCK, BLOCK), own[word])
        sizes = vector.load_floats(self.sizes, block * BLOCK, BLOCK)
        return vector.lanes_at_most(
            formula.from_overlap(vector.as_floats(both), probes.sizes[query], sizes), limit
        )

    def measure(self, formula: Any, probes: Any, query: int, row: int) -> float:
        both = 0
        for word in range(self.blocks.shape[1]):
            both += count_bits(
                np.uint32(self.blocks[row // BLOCK, word, row % BLOCK]) & probes.packed[query, word]
            )
        return formula.from_counts(both, probes.sizes[query], self.sizes[row])


class BitScan(ScreenedScan):
    def __init__(self, formula: Binary, packed: Array) -> None:
        count, width = packed.shape
        blocks, whole = empty_blocks(count, width), count // BLOCK
        by_row = blocks.view(np.uint32).transpose(0, 2, 1)
        by_row[:whole], by_row[whole:] = packed[: whole * BLOCK].reshape(whole, BLOCK, width), 0
        by_row[whole:, : count % BLOCK] = packed[whole * BLOCK :]
        sizes = np.zeros(len(blocks) * BLOCK, np.float32)
        sizes[:count] = _sizes(packed)
        super().__init__(formula, _Bits(blocks, sizes), count, 4 * width + 20, 2 * width + 30)

    def probes(self, queries: Array) -> _Probes:
        return _Probes(packed := pack(queries), _sizes(packed))
