"""A table with no target as points, with its columns scaled and weighed equally."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.learning.fitting import plain_space
from nearkin.learning.spaces import LineSpace
from nearkin.models.repeats import hashes_of
from nearkin.runtime.jit import Array
from nearkin.search.engine import Recipe
from nearkin.search.grouping import scramble
from nearkin.search.inputs import Matrix, as_rows
from nearkin.search.results import ranks_within
from nearkin.tables.frames import Table, as_table
from nearkin.tables.schema import Cells, Schema


def shuffled(hashes: Array, copies: Array, seed: int) -> Array:
    """The positions of some rows, each so many times, in an order from their hashes and the seed."""
    rows, salts = np.arange(len(hashes)).repeat(copies), ranks_within(copies) + (seed << 32)
    return rows[np.argsort(scramble(hashes[rows] + scramble(salts.astype(np.uint64))))]


def canonical_order(hashes: Array, seed: int) -> Array:
    """A random order of rows that does not depend on the order that they came in, except among equal ones."""
    return np.argsort(scramble(hashes + np.uint64(seed)))


@dataclasses.dataclass(frozen=True)
class Encoder:
    schema: Schema
    space: LineSpace

    @classmethod
    def of(
        cls, table: Table, roles: Mapping[Any, Any] | None, metric: str = "manhattan", scaling: str = "zscore"
    ) -> tuple["Encoder", Cells, Array]:
        """With the table's cells and their hashes. A constant column counts, since a later row may differ."""
        schema = Schema.of(table, roles, keep_constant=True)
        hashes = hashes_of(cells := schema.read(schema.match(table, "the model"), table.size))
        return (
            cls(schema, plain_space(schema, cells, metric, scaling, 1, canonical_order(hashes, 0))),
            cells,
            hashes,
        )

    @property
    def recipe(self) -> Recipe:
        return self.space.recipe(self.schema)

    def cells(self, X: Any, reader: str = "the model") -> Cells:
        table = as_table(X, quickly=True)
        return self.schema.read(self.schema.match(table, reader), table.size)

    def points(self, cells: Cells, n_jobs: int | None) -> Matrix:
        return as_rows(self.space.with_words(self.space.coordinates(cells, n_jobs), cells.texts), "X")
