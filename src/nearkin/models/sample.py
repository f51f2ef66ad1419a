"""The training rows in an order that comes from their values and the seed, ready to be held out."""

import numpy as np

from nearkin.learning.spaces import Space
from nearkin.learning.targets import Targets
from nearkin.models.crowd import Crowd
from nearkin.models.polls import Poll
from nearkin.models.repeats import Pools, are_copies, equal_rows
from nearkin.runtime.jit import Array
from nearkin.search.grouping import scramble
from nearkin.tables.schema import Cells, Schema


class Sample:
    """`targets` are float64 numbers, or class numbers that do not depend on the classes' names."""

    def __init__(self, schema: Schema, cells: Cells, hashes: Array, targets: Array, seed: int) -> None:
        canonical = np.argsort(scramble(hashes) + scramble((targets + 0.0).view(np.uint64)))
        self.order = canonical[np.random.default_rng(seed).permutation(len(targets))]
        self.schema, self.cells, self.targets = schema, cells.take(self.order), targets[self.order]
        self.classes = 0 if targets.dtype.kind == "f" else int(targets.max()) + 1
        self._equals = equal_rows(self.cells, hashes[self.order])
        self.pools = Pools.among(self._equals, self.targets)
        self._copies = are_copies(self.cells, self._equals, self.targets)
        is_original = ~self._copies[self._equals.of_item]
        is_original[self._equals.first_items()] = True
        self.originals = np.flatnonzero(is_original)  # All but the second and later of each set of copies.

    def for_learning(self, rows: Array) -> tuple[Cells, Targets]:
        targets = self.targets[rows]
        if not self.classes:
            targets = (targets - targets.mean()) / (targets.std() or 1)
        return self.cells.take(rows), Targets(targets, self.classes)

    def crowd(self, space: Space, leanings: Array, n_jobs: int | None) -> Crowd[Space]:
        return Crowd.of(self.schema, space, leanings, self.cells, self.pools, n_jobs)

    def poll_others(self, crowd: Crowd[Space], rows: Array, k: int) -> Poll:
        """The neighbours of some of the rows, without each row itself and its copies."""
        kind_of_pool = self._equals.of_item[self.pools.groups.first_items()]
        kinds = self._equals.of_item[rows]
        spare = int(np.bincount(kind_of_pool)[kinds[self._copies[kinds]]].max(initial=1))
        poll = crowd.poll_all(self.cells.take(rows), k + spare)
        found, owners = poll.found, poll.found.owners()
        alike = np.flatnonzero(kind_of_pool[found.rows] == kinds[owners])
        own = alike[found.rows[alike] == self.pools.groups.of_item[rows[owners[alike]]]]
        poll.leave_out(own, self.targets[rows[owners[own]]])
        poll.masses[alike[self._copies[kinds[owners[alike]]]]] = 0
        return poll
