"""The rows that can fill one column."""

from typing import NamedTuple

import numpy as np

from nearkin.models.crowd import NO_LEANINGS, Crowd
from nearkin.models.imputing.guide import Guide, Lens
from nearkin.models.polls import Poll, Rule
from nearkin.models.repeats import Pools, equal_rows, hashes_of
from nearkin.runtime.jit import Array
from nearkin.tables.schema import Schema
from nearkin.voting.weights import Ballots


class Known(NamedTuple):
    """The training rows, in an order that comes from their values."""

    schema: Schema
    guide: Guide
    cells: Array
    values: Array  # As the guide completes them.


class Panel(NamedTuple):
    """Donors as a lens sees them."""

    crowd: Crowd[Lens]
    pools: Pools


class Donors:
    """The rows that have a value in one column. They vote if it is a category, or has only two values."""

    def __init__(self, known: Known, column: int) -> None:
        self.known, self.column = known, column
        self.rows = np.flatnonzero(~np.isnan(known.cells[:, column]))
        self.targets, self.choices = known.cells[self.rows, column], np.empty(0)
        least, most = self.targets.min(), self.targets.max()
        if (
            known.schema.measured[column].role in ("category", "ordered")
            or ((self.targets == least) | (self.targets == most)).all()
        ):
            distinct, firsts, numbers, sizes = np.unique(
                self.targets, return_index=True, return_inverse=True, return_counts=True
            )
            order = np.lexsort((firsts, -sizes))
            self.targets, self.choices = np.argsort(order)[numbers], distinct[order]

    def panel(self, lens: Lens, n_jobs: int | None, places: Array | None = None) -> Panel:
        """Of all the donors, or of those at some `places`."""
        rows, targets = (own if places is None else own[places] for own in (self.rows, self.targets))
        cells = lens.seen(self.known.values, rows)
        pools = Pools.among(equal_rows(cells, hashes_of(cells)), targets)
        return Panel(Crowd.of(self.known.schema, lens, NO_LEANINGS, cells, pools, n_jobs), pools)

    def verdicts(self, poll: Poll, ballots: Ballots) -> Array:
        """As cells."""
        return (
            self.choices[poll.shares(ballots, len(self.choices))[0]]
            if len(self.choices)
            else poll.means(ballots)
        )

    def losses(self, poll: Poll, rule: Rule, places: Array) -> Array:
        """Of a poll whose queries are the donors at these `places`."""
        if not len(self.choices):
            return (poll.means(poll.ballots(rule)) - self.targets[places]) ** 2
        return poll.share_losses(poll.ballots(rule), len(self.choices), self.targets[places])[1]
