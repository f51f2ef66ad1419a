"""What runs on a worker."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from nearkin.distributed.findings import Findings, join_batches, pooled
from nearkin.estimators.targets import encode_labels, numeric_targets
from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.engine import Engine, Recipe
from nearkin.search.inputs import as_matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.sizes import Budget
from nearkin.voting.roll import Roll

_MANY_TIES = 256  # For each query. More than this are pooled before they are sent.


class Census(NamedTuple):
    """A shard's classes, with what settles the most stubborn ties between them."""

    classes: Array
    sizes: Array
    fingerprints: Array


class Question(NamedTuple):
    goal: Goal
    votes: bool = False
    classes: Array | None = None  # Those of all the shards.


@contextlib.contextmanager
def counting_from(first: int) -> Iterator[None]:
    """For errors that name a row by its place in a part of a table."""
    try:
        yield
    except ValueError as error:
        if first and "row " in str(error):
            raise ValueError(f"{error} (Rows count here from row {first:,} of the whole.)") from None
        raise


class Shard:
    """Some consecutive rows, from the id `first`. Their `targets` are class labels if `labelled`."""

    def __init__(
        self, rows: Array, first: int, recipe: Recipe, targets: Array | None, labelled: bool
    ) -> None:
        self._first, self._classes, self._targets = first, None, None
        with counting_from(first):
            self._engine = Engine(as_matrix(rows, "X"), recipe, get_worker().state.nthreads)
            if targets is not None and labelled:
                self._classes, self._targets = encode_labels(targets)
            elif targets is not None:
                self._targets = numeric_targets(targets)
        self.nbytes = rows.size * (self._engine.view().rows(np.arange(1)).itemsize + 1)

    def rows(self) -> Array:
        return self._engine.rows()

    def sizes_within(self, queries: Array, radius: float) -> Array:
        return self._engine.view().sizes(
            queries, np.arange(len(queries)), Goal(0, radii=np.full(len(queries), radius))
        )

    def census(self) -> Census | None:
        if self._classes is None or self._targets is None:
            return None
        roll = Roll(self._engine, self._targets, len(self._classes), None, None, None)
        return Census(self._classes, roll.sizes, roll.fingerprints)

    def search(self, queries: Array, question: Question, earlier: Findings | None = None) -> Findings:
        """Rows that cannot beat the `earlier` findings are left out."""
        goal, parts = question.goal, []
        if earlier:
            goal = goal._replace(radii=earlier.bounds(goal.k))
        numbering = None if question.classes is None else np.searchsorted(question.classes, self._classes)  # type: ignore[arg-type]
        budget = Budget()

        def note(numbers: Array, found: Neighborhoods) -> None:
            findings = Findings(found._replace(rows=found.rows + self._first))
            if question.votes and self._targets is not None:
                targets = (
                    self._targets[found.rows] if numbering is None else numbering[self._targets[found.rows]]
                )
                findings = findings._replace(targets=targets, masses=np.ones(len(targets)))
                if len(targets) > (goal.k + _MANY_TIES) * len(numbers):
                    findings = pooled(findings.found, targets)
            budget.spend(len(findings.found.rows))
            parts.append((numbers, findings))

        self._engine.view().visit(queries, np.arange(len(queries)), goal, note)
        return join_batches(parts)


@sizeof.register(Shard)
def _bytes_in(shard: Shard) -> int:
    """Told the true size, Dask sends the queries to the shard, and not the shard to the queries."""
    return shard.nbytes
