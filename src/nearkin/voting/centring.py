"""Shifts a vote toward the far side of the query, when most of the voters are on one side.

A weighted mean answers for the voters' centre, not for the query. These are the weights of a ridge regression
through the voters, read at the query, with any negative ones cut to 0 so that the answer stays a vote.
"""

from typing import Any

import numpy as np

from nearkin.metrics.inner_product import dot
from nearkin.metrics.terms import padded_width
from nearkin.runtime.jit import Array, inline, kernel
from nearkin.simd import vector
from nearkin.simd.vector import LANES
from nearkin.voting.weights import Ballots

_RIDGE = 0.05  # Of the voters' mean squared gap from the query. It keeps the system well conditioned,
_STEPS = 3  # so that few steps of conjugate gradients will do.
_FARTHEST = 1e30


def as_points(coordinates: Array) -> Array:
    """As `centred` takes them: float32, padded to whole vectors."""
    points = np.zeros((len(coordinates), padded_width(coordinates.shape[1])), np.float32)
    np.clip(coordinates, -_FARTHEST, _FARTHEST, out=points[:, : coordinates.shape[1]], casting="same_kind")
    return points


def centred(ballots: Ballots, queries: Array, points: Array, places: Array) -> Ballots:
    """`places` has the row of `points` for each ballot."""
    weights = ballots.weights.copy()
    _centre(ballots.voters.offsets, places, queries, points, np.empty((5, points.shape[1])), weights)
    return ballots._replace(weights=weights)


@inline
def _gap_times(point: Array, centre: Array, direction: Array) -> Any:
    sums = vector.zeros()
    for at in range(0, len(centre), LANES):
        sums = sums + (vector.load(point, at) - vector.load(centre, at)) * vector.load(direction, at)
    return vector.total(sums)


@inline
def _add_gap(total: Array, point: Array, centre: Array, factor: float) -> None:
    for at in range(0, len(centre), LANES):
        vector.store(
            total, at, vector.load(total, at) + (vector.load(point, at) - vector.load(centre, at)) * factor
        )


@kernel
def _centre(
    offsets: Array, places: Array, queries: Array, points: Array, scratch: Array, weights: Array
) -> None:
    centre, slope, rest, direction, image = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for number in range(len(queries)):
        query, own = queries[number], weights[offsets[number] : offsets[number + 1]]
        rows, total, squares = places[offsets[number] : offsets[number + 1]], 0.0, vector.zeros()
        for entry in range(len(own)):
            total += own[entry]
        rest[:] = 0
        for entry in range(len(own)):
            own[entry] /= total
            for at in range(0, len(centre), LANES):
                gap = vector.load(query, at) - vector.load(points[rows[entry]], at)
                vector.store(rest, at, vector.load(rest, at) + gap * own[entry])
                squares = squares + gap * gap * own[entry]
        for at in range(len(centre)):
            centre[at], slope[at], direction[at] = query[at] - rest[at], 0.0, rest[at]

        # Solve (covariance + ridge) slope = query - centre.
        ridge, left = _RIDGE * vector.total(squares), dot(rest, rest)
        for _ in range(_STEPS):
            if not left > 1e-6 * ridge:
                break
            for at in range(len(centre)):
                image[at] = ridge * direction[at]
            for entry in range(len(own)):
                point = points[rows[entry]]
                _add_gap(image, point, centre, own[entry] * _gap_times(point, centre, direction))
            length = left / dot(direction, image)
            for at in range(len(centre)):
                slope[at] += length * direction[at]
                rest[at] -= length * image[at]
            before, left = left, dot(rest, rest)
            for at in range(len(centre)):
                direction[at] = rest[at] + left / before * direction[at]
        for entry in range(len(own)):
            own[entry] *= max(1 + _gap_times(points[rows[entry]], centre, slope), 0.0)
