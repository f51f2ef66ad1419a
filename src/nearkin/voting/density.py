"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000), step by step."""

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.results import Neighborhoods
from nearkin.voting.means import weighted_means
from nearkin.voting.places import fill_places
from nearkin.voting.weights import Ballots, as_lengths

_LEAST_REACH = 1e-10  # Stands in for 0, which is left only where all rows are the same.


def k_distances(ballots: Ballots) -> Array:
    return as_lengths(ballots.voters.distances, "The local outlier factor")[ballots.voters.offsets[1:] - 1]


def past_copies(found: Neighborhoods, masses: Array | None, k: int) -> tuple[Array, Array]:
    """A stand-in for a k-th distance of 0, and whether there were k unlike rows to take it from.

    It is their median distance, which outliers among them do not sway. With fewer than k, those are rare
    beside the copies, and it shrinks in proportion.
    """
    others = found.keep(found.distances > 0)
    shares, owners, queries = (
        fill_places(others, masses, k, False).shares,
        others.owners(),
        len(found.offsets) - 1,
    )
    totals, so_far = np.bincount(owners, shares, queries), shares.cumsum()
    middles = np.searchsorted(so_far, totals.cumsum() - totals / 2)
    return np.append(others.distances, 0)[middles] * totals / k, totals >= k


def _mean(ballots: Ballots, values: Array) -> Array:
    """Each query's weighted mean, from a value for each of its ballots."""
    by_entry = ballots._replace(voters=ballots.voters._replace(rows=np.arange(len(values))))
    return weighted_means(by_entry, values[:, None])[:, 0]


def mean_reaches(ballots: Ballots, voters_k_distances: Array) -> Array:
    """The inverse of a density. A neighbour counts as no nearer than its own k-th neighbour."""
    means = _mean(ballots, np.maximum(ballots.voters.distances, voters_k_distances[ballots.voters.rows]))
    return np.where(means > 0, means, _LEAST_REACH)


def outlier_factors(ballots: Ballots, voters_k_distances: Array, voters_reaches: Array) -> Array:
    own = mean_reaches(ballots, voters_k_distances).repeat(ballots.voters.sizes())
    with np.errstate(over="ignore"):
        return _mean(ballots, np.minimum(own / voters_reaches[ballots.voters.rows], 1e300))
