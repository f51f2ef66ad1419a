"""Hashes rows, and groups the equal ones."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, Scalar, inline, kernel
from nearkin.search.inputs import Matrix

_CELLS_PER_CALL = 2**21


class Groups(NamedTuple):
    """Items in groups: group g is `items[offsets[g] : offsets[g + 1]]`, ascending."""

    of_item: Array
    offsets: Array
    items: Array

    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def first_items(self) -> Array:
        return self.items[self.offsets[:-1]]


def scramble(bits: Scalar) -> Scalar:
    """Hash an unsigned 64-bit number, or each in an array, with the constants of SplitMix64."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


mix = inline(scramble)  # For kernels


def _pieces(rows: Array) -> list[slice]:
    step = _CELLS_PER_CALL // (rows.shape[1] + 16) + 1
    return [slice(first, min(first + step, len(rows))) for first in range(0, len(rows), step)]


def row_hashes(rows: Matrix, by_column: bool = True) -> Array:
    """A hash of each row's values, whatever their dtype or format; unless `by_column`, in any order."""
    hashes = np.empty(rows.shape[0], np.uint64)
    if not isinstance(rows, np.ndarray):
        _hash_sparse(
            rows.indptr.astype(np.int64), rows.indices * np.int64(by_column), rows.data + 0.0, hashes
        )
        return hashes
    salts = scramble(np.arange(rows.shape[1], dtype=np.uint64) * by_column)
    for piece in _pieces(rows):
        _hash(rows[piece], salts, hashes[piece])
    return hashes


@inline
def _cell_hash(value: float, salt: Scalar) -> Scalar:
    return mix(np.float64(value).view(np.uint64) ^ salt) * np.uint64(value != 0)


@kernel
def _hash(rows: Array, salts: Array, hashes: Array) -> None:
    for row in range(len(rows)):
        total = np.uint64(0)
        for column in range(len(salts)):
            total += _cell_hash(rows[row, column], salts[column])
        hashes[row] = mix(total)


@kernel
def _hash_sparse(offsets: Array, columns: Array, values: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        total = np.uint64(0)
        for entry in range(offsets[row], offsets[row + 1]):
            total += _cell_hash(values[entry], mix(np.uint64(columns[entry])))
        hashes[row] = mix(total)


def group_equal_rows(rows: Array, keys: Array) -> Groups:
    """Groups are numbered in the order of their first rows. Equal rows must have equal `keys` (uint32)."""
    numbers = np.empty(len(rows), np.int32)
    firsts, count = np.zeros(1 << (2 * len(rows)).bit_length(), np.int32), 0
    for piece in _pieces(rows):
        count = _number(rows, keys, firsts, piece.start, piece.stop, numbers, count)
    return group_by(numbers)


@inline
def _equal(a: Array, b: Array) -> bool:
    for column in range(len(a)):
        if a[column] != b[column] and not (np.isnan(a[column]) and np.isnan(b[column])):
            return False
    return True


@kernel
def _number(
    rows: Array, keys: Array, firsts: Array, start: int, stop: int, numbers: Array, count: int
) -> int:
    """`firsts` is a hash table of each group's first row plus one."""
    mask = len(firsts) - 1
    for row in range(start, stop):
        slot = np.int64(mix(np.uint64(keys[row]))) & mask
        while firsts[slot] and not (
            keys[firsts[slot] - 1] == keys[row] and _equal(rows[firsts[slot] - 1], rows[row])
        ):
            slot = (slot + 1) & mask
        if firsts[slot]:
            numbers[row] = numbers[firsts[slot] - 1]
        else:
            firsts[slot], numbers[row] = row + 1, count
            count += 1
    return count


def subdivide(groups: Groups, keys: list[Array]) -> Groups:
    """Split groups until their items agree on every key, each of which is a number from 0."""
    numbers = groups.of_item
    for key in keys:
        numbers = number_values(numbers * (key.max() + np.int64(1)) + key)[1]
    return group_by(numbers.astype(np.int32)) if keys else groups


def number_values(values: Array) -> tuple[Array, Array]:
    """The distinct whole numbers, ascending, and each value's position among them."""
    least = values.min()
    if int(values.max()) - int(least) > min(len(values), np.iinfo(values.dtype).max):
        return np.unique(values, return_inverse=True)
    offsets = (values - least if least else values).astype(np.int64, copy=False)
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present).astype(values.dtype) + least, (present.cumsum() - 1).take(offsets)


def group_by(numbers: Array) -> Groups:
    """The groups of items, from each item's group number (int32)."""
    offsets, items = np.zeros(int(numbers.max()) + 3, np.int64), np.empty(len(numbers), np.int32)
    _place(numbers, offsets, items)
    return Groups(numbers, offsets[:-1], items)


@kernel
def _place(numbers: Array, offsets: Array, items: Array) -> None:
    counts, next_slots = offsets[2:], offsets[1:]
    for item in range(len(numbers)):
        counts[np.uint32(numbers[item])] += 1
    for group in range(1, len(offsets)):
        offsets[group] += offsets[group - 1]
    for item in range(len(numbers)):
        number = np.uint32(numbers[item])
        items[np.uint64(next_slots[number])] = item
        next_slots[number] += 1
