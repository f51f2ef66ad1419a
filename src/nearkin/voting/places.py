"""Who fills the k places.

Each row has a mass, the number of rows it stands for: 1, or its sample weight. Places fill from the nearest
row outward, and where more mass arrives at one distance than there are places left, it shares them.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, kernel
from nearkin.search.results import Neighborhoods
from nearkin.voting.lottery import lottery
from nearkin.voting.sums import steady_sum

SHARING_RULES = ("fair", "abstain")  # The values of `ties` under which tied rows share places.
FULL = 1e-12  # With less than this share of the places left they count as full: 0.1 * 10 may round below 1.


class Places(NamedTuple):
    shares: Array  # How many places each entry fills.
    edges: Array  # The distance at each query's last place; NaN if its neighbours do not fill them all.


def fill_places(found: Neighborhoods, masses: Array | None, k: int, share_ties: bool) -> Places:
    """Without `share_ties`, tied rows take places in the order they are listed."""
    shares = np.ones(len(found.rows)) if masses is None else masses[found.rows]
    places = Places(shares, np.empty(len(found.offsets) - 1))
    _fill(found.offsets, found.distances, k, share_ties, *places)
    return places


@kernel
def _fill(offsets: Array, distances: Array, k: int, share_ties: bool, masses: Array, edges: Array) -> None:
    for query in range(len(edges)):
        start, end, left = offsets[query], offsets[query + 1], np.float64(k)
        edges[query] = np.nan
        while start < end:
            stop = start + 1
            while share_ties and stop < end and distances[stop] == distances[start]:
                stop += 1
            mass = masses[start] if stop == start + 1 else steady_sum(masses[start:stop])
            if mass > left:
                for entry in range(start, stop):
                    masses[entry] = masses[entry] / mass * left
            if left > 0 and left - mass <= FULL * k:
                edges[query], left = distances[start], np.float64(0)
            left = max(left - mass, np.float64(0))
            start = stop


def placed_only(found: Neighborhoods, places: Places) -> tuple[Array, Neighborhoods, Places]:
    """Which queries have all their places filled; then, for only those, the neighbours that hold a share."""
    filled = ~np.isnan(places.edges)
    placed = (places.shares > 0) & filled.repeat(found.sizes())
    return filled, found.keep(placed).of(filled), Places(places.shares[placed], places.edges[filled])


def shuffle_ties(found: Neighborhoods, seed: int) -> Neighborhoods:
    """The same neighbours, with those at equal distances in random order."""
    order = np.lexsort((lottery(found, found.rows, seed), found.distances, found.owners()))
    return found._replace(rows=found.rows[order])
