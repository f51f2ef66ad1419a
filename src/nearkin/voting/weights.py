"""From places to ballots: how much each neighbour's vote counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.results import Neighborhoods
from nearkin.voting.places import Places

Weighting = str | Callable[[Array], Array] | None

# Each takes distance over bandwidth, which is in [0, 1).
KERNELS: dict[str, Callable[[Any], Any]] = {
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u * u,
    "gaussian": lambda u: np.exp(-2 * u * u),
}
WEIGHTINGS = ("uniform", "distance", *KERNELS)


class Ballots(NamedTuple):
    """Neighbours that hold a place, and the weight of each. Every query's weights have a positive sum."""

    voters: Neighborhoods
    weights: Array


def check_weighting(weighting: object) -> None:
    if not (
        weighting is None or callable(weighting) or (isinstance(weighting, str) and weighting in WEIGHTINGS)
    ):
        raise ValueError(
            f"weights={weighting!r} is not a function or one of {', '.join(map(repr, WEIGHTINGS))}."
        )


def as_lengths(distances: Array, user: str) -> Array:
    """Distances that are not negative. A function's rounding may have left some a little below 0."""
    if (least := distances.min()) < -1e-6:
        raise ValueError(f"{user} needs distances of at least 0, but the metric gave {least:g}.")
    return distances if least >= 0 else np.maximum(distances, 0)


def cast_ballots(
    voters: Neighborhoods, places: Places, weighting: Weighting, k: int, share_ties: bool
) -> Ballots:
    """Weigh neighbours that each hold some share of a place."""
    if weighting is None or weighting == "uniform":
        return Ballots(voters, places.shares)
    sizes = voters.sizes()
    distances = (
        voters.distances if callable(weighting) else as_lengths(voters.distances, f"weights={weighting!r}")
    )
    if callable(weighting):
        factors = _call(weighting, voters, places.shares, share_ties)
    elif weighting == "distance":
        # Relative to the nearest, which cannot overflow; and exact matches, if any, take the whole vote.
        nearest = distances[voters.offsets[:-1]].repeat(sizes)
        factors = np.divide(nearest, distances, out=np.ones(len(distances)), where=distances > 0)
    else:
        # The bandwidth lies one place past the k-th, so that every neighbour has some say.
        edges = places.edges.repeat(sizes)
        relative = np.divide(distances, edges, out=np.zeros(len(distances)), where=edges > 0)
        factors = KERNELS[weighting](relative * (k / (k + 1)))
    return Ballots(voters, places.shares * factors)


def _call(
    function: Callable[[Array], Array], voters: Neighborhoods, shares: Array, share_ties: bool
) -> Array:
    """Each entry's factor from a user's function, which sees a column for each place, as in scikit-learn."""
    owners = voters.owners()
    # A function may weigh by column, so rows that share places also share what those columns are given.
    starts = (
        (np.diff(owners, prepend=-1) != 0) | (np.diff(voters.distances, prepend=-1) != 0) | (not share_ties)
    )
    levels = np.cumsum(starts) - 1
    columns = np.maximum(np.ceil(np.bincount(levels, shares) - 1e-6), 1).astype(np.int64)
    distances, askers = voters.distances[starts].repeat(columns), owners[starts].repeat(columns)
    widths, factors = np.bincount(askers)[askers], np.empty(len(distances))
    for width in np.unique(widths):  # Always k, unless sample weights fill fractions of places.
        factors[widths == width] = _checked(function, distances[widths == width].reshape(-1, width)).ravel()
    return (np.add.reduceat(factors, columns.cumsum() - columns) / columns)[levels]


def _checked(function: Callable[[Array], Array], distances: Array) -> Array:
    given = function(distances)  # In scikit-learn, None stands for equal weights.
    factors = np.ones(distances.shape) if given is None else np.asarray(given, np.float64)
    if factors.shape != distances.shape:
        raise ValueError(
            f"The weights function got distances of shape {distances.shape}, but gave {factors.shape}."
        )
    if not (factors >= 0).all():
        raise ValueError("The weights function gave a negative weight or NaN.")
    peaks = factors.max(axis=1, keepdims=True)
    if not peaks.all():
        raise ValueError("All neighbors of some sample are getting zero weights from the weights function.")
    # As with inverse distances, infinite weights take the whole vote.
    return np.divide(factors, peaks, out=np.ones_like(factors), where=np.isfinite(factors))
