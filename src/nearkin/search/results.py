"""What a search returns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array


class Neighbors(NamedTuple):
    """The neighbours of each query, nearest first and then by row number.

    From `Index.search` both fields have shape (queries, k). From `Index.within` they are sequences of one
    1-D array for each query.
    """

    distances: Any
    indices: Any


class Ragged(Sequence[Array]):
    """One array for each query, made when it is asked for: a million of them take longer than their search.

    `numpy.asarray` gives an object array of them all.
    """

    def __init__(self, parts: list[Array], spans: Array) -> None:
        self._parts, self._spans = parts, spans  # Each query's part, start and stop.

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: Any) -> Any:
        spans = self._spans[index, :]
        return Ragged(self._parts, spans) if spans.ndim == 2 else self._parts[spans[0]][spans[1] : spans[2]]

    def __iter__(self) -> Iterator[Array]:
        parts = self._parts
        return (parts[part][start:stop] for part, start, stop in zip(*self._spans.T.tolist(), strict=True))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self, object, len(self))

    def __repr__(self) -> str:
        return f"[{', '.join([*map(repr, self[:4]), *['...'][: len(self) > 4]])}]"

    def tolist(self) -> list[Array]:
        return list(self)

    @property
    def sizes(self) -> Array:
        """The length of each array."""
        return self._spans[:, 2] - self._spans[:, 1]


class Plan(NamedTuple):
    """The algorithm in use, why, and the recall that it had on a sample; which is 1 if it is exact."""

    algorithm: str
    reason: str
    recall: float = 1.0


def ranks_within(sizes: Array) -> Array:
    """From 0 up to each size, end to end."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


class Neighborhoods(NamedTuple):
    """Neighbours of several queries laid end to end: query q owns `offsets[q] : offsets[q + 1]`."""

    offsets: Array
    distances: Array
    rows: Array

    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> Array:
        """The query that each entry belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.sizes())

    def ranks(self) -> Array:
        """Each entry's place among those of its query."""
        return ranks_within(self.sizes())

    def keep(self, entries: Array) -> "Neighborhoods":
        """The same queries with only the entries marked true."""
        if entries.all():
            return self
        kept_before = np.concatenate([[0], np.cumsum(entries)])
        return Neighborhoods(kept_before[self.offsets], self.distances[entries], self.rows[entries])

    def of(self, queries: Array) -> "Neighborhoods":
        """Only the queries marked true."""
        if queries.all():
            return self
        kept = self.keep(queries.repeat(self.sizes()))
        return kept._replace(offsets=kept.offsets[np.append(queries, True)])


def as_ragged(parts: list[tuple[Array, Neighborhoods]], count: int) -> Neighbors:
    """The neighbours of `count` queries, from those of each batch and the numbers of its queries."""
    part_of, starts, stops = spans = np.empty((3, count), np.int64)
    for part, (numbers, found) in enumerate(parts):
        part_of[numbers], starts[numbers], stops[numbers] = part, found.offsets[:-1], found.offsets[1:]
    distances, rows = [found.distances for _, found in parts], [found.rows for _, found in parts]
    return Neighbors(Ragged(distances, spans.T), Ragged(rows, spans.T))


def end_to_end(parts: list[tuple[Array, Neighborhoods]], count: int) -> Neighborhoods:
    """Like `as_ragged`, but in the form of a CSR matrix."""
    offsets = np.zeros(count + 1, np.int64)
    for numbers, found in parts:
        offsets[numbers + 1] = found.sizes()
    whole = Neighborhoods(offsets.cumsum(out=offsets), np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))
    for numbers, found in parts:
        shifts = offsets[numbers] - found.offsets[:-1]
        in_a_row = len(shifts) and (shifts == shifts[0]).all()
        entries = (
            slice(shifts[0], shifts[0] + len(found.rows))
            if in_a_row
            else np.arange(len(found.rows)) + shifts.repeat(found.sizes())
        )
        whole.distances[entries], whole.rows[entries] = found.distances, found.rows
    return whole
