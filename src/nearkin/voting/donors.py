"""Fills each blank from the nearest rows that have a value in its column."""

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.engine import Engine
from nearkin.search.results import Neighborhoods, ranks_within
from nearkin.voting.means import weighted_means
from nearkin.voting.places import fill_places
from nearkin.voting.sums import sum_groups
from nearkin.voting.weights import Weighting, cast_ballots

_RARE = 0.25  # A column that fewer rows have is searched for by itself.


def _means(found: Neighborhoods, values: Array, k: int, weighting: Weighting) -> Array:
    """`values` has one for each entry. Each query has some, and if they are under `k`, they all vote."""
    found = found._replace(rows=np.arange(len(values)))
    places = fill_places(found, None, k, True)
    edges = np.fmin(places.edges, found.distances[found.offsets[1:] - 1])
    placed = places.shares > 0
    places = places._replace(shares=places.shares[placed], edges=edges)
    return weighted_means(cast_ballots(found.keep(placed), places, weighting, k, True), values[:, None])[:, 0]


class DonorRows:
    """`rows` are the engine's, with NaN for a blank."""

    def __init__(self, engine: Engine, rows: Array) -> None:
        self._engine, self.rows = engine, rows
        self.counts = (~np.isnan(rows)).sum(axis=0)

    def _mean_of(self, column: int) -> float:
        values, total = self.rows[:, column].astype(np.float64), np.empty(1)
        sum_groups(np.array([0, self.counts[column]]), values[~np.isnan(values)], total, np.empty(0))
        return total[0] / self.counts[column]

    def _fill_together(
        self, queries: Array, wanted: Array, k: int, weighting: Weighting, filled: Array
    ) -> None:
        """One search finds enough donors for nearly every `wanted` cell of a row."""
        if not len(numbers := np.flatnonzero(wanted.any(axis=1))):
            return
        share = self.counts[wanted.any(axis=0)].min() / len(self.rows)
        goal = Goal(min(int((k + 4 * (k * (1 - share)) ** 0.5) / share + 1), len(self.rows)), True)

        def fill(batch: Array, found: Neighborhoods) -> None:
            asking, columns = np.nonzero(wanted[batch])
            sizes = found.sizes()[asking]
            entries = found.offsets[asking].repeat(sizes) + ranks_within(sizes)
            values = self.rows[found.rows[entries], columns.repeat(sizes)].astype(np.float64)
            cells = Neighborhoods(np.append(0, sizes.cumsum()), found.distances[entries], entries)
            cells = cells._replace(rows=np.arange(len(entries))).keep(~np.isnan(values))
            if (enough := cells.sizes() >= k).any():
                cells = cells.of(enough)
                filled[batch[asking[enough]], columns[enough]] = _means(
                    cells, values[cells.rows], k, weighting
                )

        self._engine.view().visit(queries, numbers, goal, fill)

    def _fill_column(self, queries: Array, column: int, k: int, weighting: Weighting, filled: Array) -> None:
        def fill(batch: Array, found: Neighborhoods) -> None:
            if (served := found.sizes() > 0).any():
                found = found.of(served)
                filled[batch[served], column] = _means(
                    found, self.rows[found.rows, column].astype(np.float64), k, weighting
                )

        view, k = (
            self._engine.view(np.flatnonzero(~np.isnan(self.rows[:, column]))),
            min(k, self.counts[column]),
        )
        view.visit(queries, np.flatnonzero(np.isnan(filled[:, column])), Goal(k, True), fill)
        if (unserved := np.isnan(filled[:, column])).any():  # They share no column with any donor.
            filled[unserved, column] = self._mean_of(column)

    def filled(self, queries: Array, k: int, weighting: Weighting) -> Array:
        """A copy in which only the columns that have no donor still have blanks."""
        filled = queries.copy()
        self._fill_together(
            queries, np.isnan(queries) & (self.counts >= _RARE * len(self.rows)), k, weighting, filled
        )
        for column in np.flatnonzero(np.isnan(filled).any(axis=0) & (self.counts > 0)).tolist():
            self._fill_column(queries, column, k, weighting, filled)
        return filled
