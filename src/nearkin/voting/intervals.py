"""Conformal intervals whose width follows the neighbourhood.

A small model guesses the size of each error from the voters' disagreement, their distance and the prediction.
The errors of held-out rows, over those guesses, then say how many such sizes an interval needs on each side.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, Floats
from nearkin.voting.calibration import conformal_bound

_KNOTS = 0.02, 0.25, 0.5, 0.75, 0.98
_PRIOR_ROWS = 5.0
_ROWS_FOR_SKEW = 500  # With fewer, the shortest interval would fit the noise.


class Signs(NamedTuple):
    predictions: Array
    spreads: Array  # The voters' standard deviation.
    remoteness: Array  # The nearest distance, over the usual one.


def usual_distance(nearest: Array) -> float:
    return float(np.median(nearest[nearest > 0])) if nearest.any() else 1.0


@dataclasses.dataclass(frozen=True)
class Intervals:
    unit: float  # The mean absolute error.
    knots: Floats  # Predictions, between which the logarithm of the size is linear.
    coefficients: Floats
    errors: Floats  # Of held-out rows, each over its size; ascending.
    wild: float  # The size for a guess that knows nothing about its row.
    least: float  # 0 if no target is negative.

    def _terms(self, signs: Signs) -> list[Array]:
        bends = [np.interp(signs.predictions, self.knots, hat) for hat in np.eye(len(self.knots))]
        return [
            np.log(signs.spreads / self.unit + 0.1),
            np.log(np.minimum(signs.remoteness, 20) + 0.5),
            *bends,
        ]

    def sizes(self, signs: Signs) -> Array:
        logs = sum(term * factor for term, factor in zip(self._terms(signs), self.coefficients, strict=True))
        return self.unit * np.exp(logs)

    def _ends(self, coverage: float) -> tuple[float, float]:
        count = len(self.errors)
        bound = conformal_bound(np.sort(np.abs(self.errors)), coverage)
        inside = math.ceil(
            (count + 1) * coverage + 0.15 * count**0.5
        )  # Spare rows pay for picking the shortest.
        if count < _ROWS_FOR_SKEW or inside >= count:
            return -bound, bound
        lows, highs = np.minimum(self.errors[: count - inside], 0), np.maximum(self.errors[inside:], 0)
        best = (highs - lows).argmin()
        return (lows[best], highs[best]) if highs[best] - lows[best] < 2 * bound else (-bound, bound)

    def around(self, signs: Signs, doubts: Array, coverage: float) -> Array:
        sizes = self.sizes(signs)
        sizes += doubts * np.maximum(self.wild - sizes, 0)
        ends = signs.predictions[:, None] + sizes[:, None] * self._ends(coverage)
        ends[:, 0] = np.maximum(ends[:, 0], np.where(signs.predictions < self.least, -np.inf, self.least))
        return ends


def fit_intervals(signs: Signs, truths: Array, targets: Array) -> Intervals:
    """From held-out rows, and all the `targets`."""
    errors = truths - signs.predictions
    unit = float(np.abs(errors).mean()) or 1.0
    wild, least = float(np.abs(targets - targets.mean()).mean()), 0 if targets.min() >= 0 else -math.inf
    knots = np.unique(np.quantile(signs.predictions, _KNOTS))
    intervals = Intervals(unit, knots, np.zeros(len(knots) + 2), errors, wild, least)
    # A gamma regression of the absolute errors, by Fisher scoring.
    terms, sizes, fitted = (
        np.column_stack(intervals._terms(signs)),
        np.abs(errors) / unit + 0.01,
        intervals.coefficients,
    )
    inverse = np.linalg.inv(np.einsum("ij,ik", terms, terms) + _PRIOR_ROWS * np.eye(len(fitted)))
    for _ in range(20):
        misses = np.minimum(sizes * np.exp(-np.einsum("ij,j", terms, fitted)), 8) - 1
        fitted += inverse @ (np.einsum("ij,i", terms, misses) - _PRIOR_ROWS * fitted)
    # Each row's own pull on its size is taken back out, or the fit would flatter the errors.
    own_pulls = np.einsum("ij,jk,ik->i", terms, inverse, terms) * misses
    return dataclasses.replace(intervals, errors=np.sort(errors / intervals.sizes(signs) * np.exp(own_pulls)))
