"""Equal rows: which vote together, and which are copies that must not vouch for one another."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.grouping import (
    Groups,
    group_by,
    group_equal_rows,
    number_values,
    row_hashes,
    scramble,
    subdivide,
)
from nearkin.tables.schema import Cells
from nearkin.voting.sums import sum_groups

_SURVEYED_ROWS = 2000
_CONCEIVABLE, _MANY = 1e-3, 8  # Expected numbers of equal rows.
_EXCESS = 1.2
_SAME_TARGET = 0.1  # Of a standard deviation.
_MAX_MIXED_COPIES = 20
_MIXED_SHARE, _LONE_SHARE = 0.15, 0.2


def hashes_of(cells: Cells) -> Array:
    hashes = row_hashes(cells.matrix)
    for text in cells.texts:
        hashes = scramble(hashes + row_hashes(text))
    return hashes


def equal_rows(cells: Cells, hashes: Array) -> Groups:
    texts = [(row_hashes(text) >> 11).astype(np.float64) for text in cells.texts]
    matrix = np.column_stack([cells.matrix, *texts]) if texts else cells.matrix
    return group_equal_rows(matrix, hashes.astype(np.uint32))


class Pools(NamedTuple):
    """Equal rows, of one class if there are classes. Each is searched and votes as one, with its mass."""

    groups: Groups
    masses: Array
    targets: Array  # The class, or the mean.

    @classmethod
    def of(cls, groups: Groups, targets: Array) -> "Pools":
        masses = groups.sizes().astype(np.float64)
        if targets.dtype.kind != "f" or len(masses) == len(targets):
            return cls(groups, masses, targets[groups.first_items()])
        values, sums, starts = targets[groups.items], np.empty(len(masses)), groups.offsets[:-1]
        sum_groups(groups.offsets, values, sums, np.empty(0))
        # Rounding must not carry a mean outside its terms.
        means = np.clip(
            sums / masses, np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        )
        return cls(groups, masses, means)

    def firsts(self, cells: Cells) -> Cells:
        """The first row of each pool."""
        rows = self.groups.first_items()
        return cells if np.array_equal(rows, np.arange(len(cells.matrix))) else cells.take(rows)

    @classmethod
    def among(cls, equals: Groups, targets: Array) -> "Pools":
        mixed = targets.dtype.kind != "f" and (targets != targets[equals.first_items()][equals.of_item]).any()
        return cls.of(subdivide(equals, [targets]) if mixed else equals, targets)

    @classmethod
    def numbered(cls, numbers: Array, targets: Array) -> "Pools":
        """From each row's pool number. They keep their order, and any gaps are closed."""
        return cls.of(group_by(number_values(numbers)[1].astype(np.int32)), targets)


def _expected_equals(cells: Cells, rows: Array, others: Array) -> Array:
    """How many rows would equal each of `rows` if the columns were independent. So many `others` do."""
    count = len(cells.matrix)
    expected = np.full(len(rows), 0.0 if cells.texts else count - 1.0)
    for column, values in zip(cells.matrix.T, cells.matrix[rows].T, strict=True):
        ascending = np.sort(column)
        alike = np.searchsorted(ascending, values, "right") - np.searchsorted(ascending, values) - 1
        measured = (values % 1 > 0) & (alike == others)  # A fraction that only this group has.
        expected *= np.where(measured, 0, alike / (count - 1))
    return expected


def are_copies(cells: Cells, equals: Groups, targets: Array) -> Array:
    """For each group of equal rows, whether chance fails to explain it. The rows must be in random order.

    Where the columns have few values, new rows will equal known ones too, and it is fair to count on that.
    """
    sizes, firsts = equals.sizes(), equals.first_items()
    repeated = np.flatnonzero(sizes > 1)
    if not len(repeated):
        return sizes > 1
    asked = np.concatenate([repeated, equals.of_item[:_SURVEYED_ROWS]])
    others, surveyed = np.split(sizes[asked] - 1, [len(repeated)])
    expected, usual = np.split(_expected_equals(cells, firsts[asked], sizes[asked] - 1), [len(repeated)])
    # Copies inflate the expectation too, so a small one is trusted only if it fits the table as a whole.
    by_chance = (expected >= others / 2) & ((expected >= _MANY) | (surveyed.sum() <= _EXCESS * usual.sum()))

    # Related columns make more rows equal than that. Then, unlike copies, they often differ in their targets.
    noise = _SAME_TARGET * targets.std() if targets.dtype.kind == "f" else 0
    mixed = (
        np.bincount(equals.of_item, np.abs(targets - targets[firsts][equals.of_item]) > noise)[repeated] > 0
    )
    by_chance |= (mixed & (others >= _MAX_MIXED_COPIES)) | (others >= len(targets) / 2)
    if mixed.mean() > _MIXED_SHARE and len(repeated) < (1 - _LONE_SHARE) * len(sizes):
        by_chance |= expected > _CONCEIVABLE
    copies = np.zeros(len(sizes), bool)
    copies[repeated] = ~by_chance
    return copies
