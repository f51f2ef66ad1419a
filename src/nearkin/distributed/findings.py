"""What shards send back, and how that is joined."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal, merge
from nearkin.search.results import Neighborhoods, ranks_within


class Findings(NamedTuple):
    """The neighbours of a batch. For a vote, each has a target, and a mass: the rows that it stands for."""

    found: Neighborhoods
    targets: Array | None = None
    masses: Array | None = None

    def bounds(self, k: int) -> Array:
        """No neighbour is farther. It is just past the k-th, since a tie can win by its lower id."""
        full, bounds = self.found.sizes() >= k, np.full(len(self.found.offsets) - 1, np.inf)
        bounds[full] = np.nextafter(self.found.distances[self.found.offsets[:-1][full] + k - 1], np.inf)
        if self.masses is not None:  # Fewer entries can fill the places, and then the last is the k-th.
            heavy = ~full & (np.bincount(self.found.owners(), self.masses, len(full)) >= k)
            bounds[heavy] = np.nextafter(self.found.distances[self.found.offsets[1:][heavy] - 1], np.inf)
        return bounds


def _gathered(parts: list[Findings], offsets: Array, entries: Array) -> Findings:
    """`entries` count through the parts end to end."""
    columns = zip(*((*part.found[1:], *part[1:]) for part in parts), strict=True)
    distances, ids, *rest = (None if own[0] is None else np.concatenate(own)[entries] for own in columns)
    return Findings(Neighborhoods(offsets, distances, ids), *rest)  # type: ignore[arg-type]


def join_shards(goal: Goal, *parts: Findings) -> Findings:
    """The parts must be in the order of their ids, so that ties fall as they do on one machine."""
    queries, first, numbered = np.arange(len(parts[0].found.offsets) - 1), 0, []
    for found, *_ in parts:
        numbered.append((queries, found._replace(rows=first + np.arange(len(found.rows)))))
        first += len(found.rows)
    joined = merge(goal, queries, numbered)
    return _gathered(list(parts), joined.offsets, joined.rows)


def join_batches(parts: list[tuple[Array, Findings]]) -> Findings:
    """Each part comes with the numbers of its queries."""
    order = np.concatenate([numbers for numbers, _ in parts]).argsort()
    sizes = np.concatenate([own.found.sizes() for _, own in parts])
    starts, sizes = (sizes.cumsum() - sizes)[order], sizes[order]
    entries = starts.repeat(sizes) + ranks_within(sizes)
    return _gathered([own for _, own in parts], np.append(0, sizes.cumsum()), entries)


def pooled(found: Neighborhoods, targets: Array) -> Findings:
    """With one entry for the rows at one distance: in each class if `targets` is 1-D, or with their mean."""
    keys = (
        [found.distances, found.owners()] if targets.ndim == 2 else [targets, found.distances, found.owners()]
    )
    order = np.lexsort(keys)
    changes = np.any([own[order[1:]] != own[order[:-1]] for own in keys], axis=0)
    starts = np.flatnonzero(np.append(True, changes))
    firsts, masses = order[starts], np.diff(starts, append=len(order)).astype(np.float64)
    offsets = np.searchsorted(keys[-1][firsts], np.arange(len(found.offsets)))
    own = targets[firsts]
    if targets.ndim == 2:  # Relative to the first, so that rows which agree give just their own value.
        own = (
            own
            + np.add.reduceat(targets[order] - own.repeat(masses.astype(int), 0), starts) / masses[:, None]
        )
    return Findings(Neighborhoods(offsets, found.distances[firsts], found.rows[firsts]), own, masses)
