"""The angle between places on a sphere. A row is (latitude, longitude); its image is the point in space."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, kernel_methods

_ROUNDED_UP = 1 + 2.0**-20  # In float32 the pole lies a little past pi / 2.
_LIMITS = np.array([math.pi / 2, 2 * math.pi]) * _ROUNDED_UP


@kernel_methods
class Haversine(NamedTuple):
    radius: float = 1.0

    def distance(self, query: Array, row: Array) -> float:
        latitude, half_turn = np.float64(row[0]), (query[1] - np.float64(row[1])) / 2
        cosines = math.cos(query[0]) * math.cos(latitude)
        near = max(math.sin((query[0] - latitude) / 2) ** 2 + cosines * math.sin(half_turn) ** 2, 0.0)
        if near < 0.5:
            return 2 * math.asin(math.sqrt(near))
        # The arcsine loses digits near 1, so measure from the antipode.
        far = max(math.sin((query[0] + latitude) / 2) ** 2 + cosines * math.cos(half_turn) ** 2, 0.0)
        return math.pi - 2 * math.asin(math.sqrt(far))

    def to_image(self, values: Array, image: Array, is_query: bool) -> float:
        ring = math.cos(values[0])
        image[0], image[1], image[2] = (
            ring * math.cos(values[1]),
            ring * math.sin(values[1]),
            math.sin(values[0]),
        )
        return 2.0**-40

    def reach(self, distance: float, query: Array) -> float:
        return 2 * math.sin(min(distance, math.pi) / 2)


def check_places(places: Array, name: str) -> None:
    if (impossible := np.abs(places.astype(np.float64)) > _LIMITS).any():
        row, column = np.argwhere(impossible)[0]
        what = ("latitude", "longitude")[column]
        raise ValueError(
            f"{name} has the impossible {what} {places[row, column]:g} at row {row}. Haversine takes "
            "(latitude, longitude) in radians: check the order, and convert degrees with numpy.radians."
        )
