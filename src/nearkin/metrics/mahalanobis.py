"""Mahalanobis distance: the length of the difference times a factor F of the inverse covariance F F'."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.terms import padded, safe_root
from nearkin.runtime.jit import Array, kernel_methods
from nearkin.simd import vector
from nearkin.simd.vector import LANES


@kernel_methods
class Mahalanobis(NamedTuple):
    factor: Array  # Padded to whole vectors.
    noise: Array  # The error in an image, for each unit of each column.

    def sum_of_squares(self, a: Any, b: Any, scale: float) -> float:
        squares = vector.zeros()
        for start in range(0, self.factor.shape[1], LANES):
            part = vector.zeros()
            for column in range(len(b)):
                part = part + vector.load(self.factor[column], start) * (a[column] - b[column])
            squares = squares + (part * scale) * (part * scale)
        return vector.total(squares)

    def distance(self, query: Array, row: Array) -> float:
        return safe_root(self, query, row)

    def to_image(self, values: Array, image: Array, is_query: bool) -> float:
        for start in range(0, len(image), LANES):
            part = vector.zeros()
            for column in range(len(self.factor)):
                part = vector.multiply_add(vector.load(self.factor[column], start), values[column], part)
            vector.store(image, start, part)
        error = 0.0
        for column in range(len(self.factor)):
            error += abs(values[column]) * self.noise[column]
        return error

    def reach(self, distance: float, query: Array) -> float:
        return distance


def from_matrix(matrix: Array, name: str, inverse: bool) -> Any:
    """The formula for a covariance matrix, or for the `inverse` of one."""
    # With a unit diagonal, columns on very different scales do not swamp one another.
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    if values[0] < -1e-6 * values[-1] or values[-1] <= 0:
        raise ValueError(f"{name} is not positive semi-definite, so it gives no Mahalanobis distance.")
    if inverse:
        factor = vectors * np.sqrt(np.maximum(values, 0)) * sizes[:, None]
    elif values[0] <= values[-1] * len(matrix) * 2.0**-50:
        raise ValueError(
            f"{name} is singular: a column is constant or follows from the others. Drop it, or give VI."
        )
    else:
        factor = vectors / np.sqrt(values) / sizes[:, None]
    return Mahalanobis(padded(factor), np.linalg.norm(factor, axis=1) * (len(matrix) + 4) * 2.0**-51)
