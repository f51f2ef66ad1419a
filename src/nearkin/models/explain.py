"""Lists the rows behind each prediction."""

from typing import NamedTuple

import numpy as np

from nearkin.learning.spaces import Space
from nearkin.models.crowd import locate
from nearkin.models.fitted import Fitted
from nearkin.models.polls import Poll
from nearkin.models.roster import Roster
from nearkin.runtime.jit import Array
from nearkin.search.grouping import Groups
from nearkin.search.results import Neighborhoods, ranks_within
from nearkin.tables.frames import with_free_names
from nearkin.tables.roles import ID_LIKE
from nearkin.tables.schema import Cells, Schema
from nearkin.voting.weights import Ballots

MAX_CELLS = 2**29
MAX_RANKS = 1000
_PIECE_CELLS = 2**18


class Votes(NamedTuple):
    """One for each pool that has a say in a query."""

    queries: Array
    pools: Array
    distances: Array
    shares: Array  # Of each row in the pool.

    @classmethod
    def of(cls, numbers: Array, poll: Poll, ballots: Ballots) -> "Votes":
        voters, weights = ballots
        shares = weights / np.add.reduceat(weights, voters.offsets[:-1]).repeat(voters.sizes())
        fields = (
            numbers[voters.owners()],
            poll.found.rows[voters.rows],
            voters.distances,
            shares / poll.masses[voters.rows],
        )
        return cls(*(field[shares > 0] for field in fields))


def _first_in_each(queries: Array, sizes: Array, top: int | None) -> Array:
    """How much of each size is within the `top` of its query. The queries ascend."""
    before = sizes.cumsum() - sizes
    return (
        sizes
        if top is None
        else np.clip(top - (before - before[np.searchsorted(queries, queries)]), 0, sizes)
    )


class Tally:
    """Gathers the votes of each batch of queries, and keeps at most the `top` pools of each query."""

    def __init__(self, top: int | None) -> None:
        self._top = top
        self._batches: list[Votes] = []

    def add(self, numbers: Array, poll: Poll, ballots: Ballots) -> None:
        self.keep(Votes.of(numbers, poll, ballots))

    def keep(self, votes: Votes) -> None:
        order = np.lexsort((-votes.shares, votes.queries))  # The nearer already come first.
        order = order[_first_in_each(votes.queries[order], np.ones(len(order), int), self._top) > 0]
        self._batches.append(Votes(*(field[order] for field in votes)))

    def rows(self, members: Groups, width: int) -> tuple[Votes, Array]:
        """A vote for each of the pools' `members`, the largest share of a query first; and those members.

        The rows that will be shown have `width` columns.
        """
        return _list_rows(
            Votes(*map(np.concatenate, zip(*self._batches, strict=True))), members, width, self._top
        )


def nearest_rows(fitted: Fitted, queries: Cells, k: int, n_jobs: int | None) -> tuple[Votes, Array]:
    """As from `Tally.rows`, but by distance alone."""
    crowd, tally = fitted.voters.crowd, Tally(k)

    def keep(numbers: Array, found: Neighborhoods) -> None:
        tally.keep(Votes(numbers[found.owners()], found.rows, found.distances, np.zeros(len(found.rows))))

    crowd.visit(locate(crowd.space, queries, n_jobs), k, keep, n_jobs)
    return tally.rows(fitted.voters.roster.members, len(fitted.model.schema.fields))


def _list_rows(votes: Votes, members: Groups, width: int, top: int | None) -> tuple[Votes, Array]:
    order = np.argsort(votes.queries, kind="stable")
    counts = _first_in_each(votes.queries[order], members.sizes()[votes.pools[order]], top)
    if (lines := int(counts.sum())) * (2 * width + 7) > MAX_CELLS:
        raise ValueError(
            f"The explanation would have {lines:,} rows, and the limit is {MAX_CELLS:,} cells. "
            "Explain fewer rows at a time, or pass top=."
        )
    votes = Votes(*(field[order].repeat(counts) for field in votes))
    return votes, members.items[members.offsets[votes.pools] + ranks_within(counts)]


def column_parts(
    schema: Schema, space: Space, queries: Cells, asking: Array, roster: Roster, places: Array
) -> Array:
    """For pairs of a query and a row, each measured column's and then each text's part in their distance."""
    distinct, numbers = np.unique(places, return_inverse=True)
    columns = schema.by_name([own.take(distinct) for own in roster.columns])
    rows, step = schema.read(columns, len(distinct)), _PIECE_CELLS // len(schema.fields) + 1
    pieces = [slice(first, first + step) for first in range(0, len(places), step)]
    return np.vstack(
        [space.parts(schema, queries.take(asking[piece]), rows.take(numbers[piece])) for piece in pieces]
    )


def _identified(fitted: Fitted, votes: Votes, places: Array) -> dict[str, Array]:
    _, roster, labels = fitted.voters
    targets = roster.targets.values[places]
    return {
        "id": roster.ids.values[places],
        "target": targets if labels is None else labels[targets],
        "distance": votes.distances,
        "share": votes.shares,
    }


def described(
    fitted: Fitted, queries: Cells, votes: Votes, places: Array, verdicts: dict[str, Array] | None = None
) -> dict[str, Array]:
    """A line for each vote. Without their queries' `verdicts` they are only neighbours, with no share."""
    schema, (crowd, roster, _) = fitted.model.schema, fitted.voters
    own = _identified(fitted, votes, places)
    fixed = {"query": votes.queries, **(verdicts or {}), "neighbor_id": own.pop("id"), **own}
    if not verdicts:
        del fixed["share"]
    parts = column_parts(schema, crowd.space, queries, votes.queries, roster, places)
    more = [
        (field.name, column.take(places).cells())
        for field, column in zip(schema.fields, roster.columns, strict=True)
    ]
    more += [
        (f"{field.name}_part", part)
        for field, part in zip(schema.measured + schema.texts, parts.T, strict=True)
    ]
    return with_free_names(fixed, more)


def by_rank(fitted: Fitted, votes: Votes, places: Array, top: int) -> list[tuple[str, Array]]:
    """A set of columns for each rank, with a line for each query. They are blank where fewer rows vote."""
    schema, roster = fitted.model.schema, fitted.voters.roster
    naming = [
        (field.name, column.take(places).cells())
        for field, column in zip(schema.fields, roster.columns, strict=True)
        if field.note == ID_LIKE.note
    ]
    columns = with_free_names(_identified(fitted, votes, places), naming[:1])
    sizes = np.bincount(votes.queries)
    starts = sizes.cumsum() - sizes
    return [
        (
            f"neighbor_{rank + 1}_{name}",
            np.ma.masked_array(cells[starts + rank * (rank < sizes)], rank >= sizes),
        )
        for rank in range(top)
        for name, cells in columns.items()
    ]
