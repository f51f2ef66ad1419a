"""Density estimates. Each smoothing kernel is a function of distance over bandwidth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighborhoods
from nearkin.search.view import View
from nearkin.voting.sums import sum_groups


class Kernel(NamedTuple):
    log: Callable[[Array], Array]
    log_mean: Callable[[int], float]  # Of its integral over the unit ball's volume, in so many dimensions.
    # Past this, its log is below minus the argument. With None, it ends at 1.
    reach: Callable[[Array], Array] | None = None


def _cosine_mean(dimensions: int) -> float:
    """The integral of d r^(d - 1) cos(pi r / 2) from 0 to 1, by the series of the cosine about r = 1."""
    term, total = 1.0, 0.0
    for order in range(1, 30):
        term *= math.pi / 2 / (dimensions + order)
        total += term * (0, 1, 0, -1)[order % 4]
    return math.log(total)


KERNELS = {
    "gaussian": Kernel(
        lambda u: -u * u / 2,
        lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1),
        lambda c: np.sqrt(2 * c),
    ),
    "exponential": Kernel(lambda u: -u, lambda d: math.lgamma(d + 1), lambda c: c),
    "tophat": Kernel(lambda u: np.log(u < 1, dtype=float), lambda d: 0.0),
    "epanechnikov": Kernel(lambda u: np.log1p(-u * u), lambda d: math.log(2 / (d + 2))),
    "linear": Kernel(lambda u: np.log1p(-u), lambda d: -math.log(d + 1)),
    "cosine": Kernel(lambda u: np.log(np.sin(np.pi / 2 * (1 - u))), _cosine_mean),
}


def _log_integral(kernel: Kernel, dimensions: int, bandwidth: float) -> float:
    ball = dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2 + 1)
    return ball + kernel.log_mean(dimensions) + dimensions * math.log(bandwidth)


def log_densities(
    view: View,
    queries: Matrix,
    weights: Array | None,
    kernel: Kernel,
    bandwidth: float,
    atol: float,
    rtol: float,
) -> Array:
    """Each sum is short by at most `atol` plus `rtol` of itself."""
    count, integral = queries.shape[0], _log_integral(kernel, queries.shape[1], bandwidth)
    logs, reaches = np.full(count, -np.inf), np.ones(count)

    def log_terms(found: Neighborhoods) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return kernel.log(found.distances / bandwidth) + (
                0 if weights is None else np.log(weights[found.rows])
            )

    def note_nearest(numbers: Array, found: Neighborhoods) -> None:
        logs[numbers[found.sizes() > 0]] = log_terms(found) - integral

    def add_up(numbers: Array, found: Neighborhoods) -> None:
        found = found.of(served := found.sizes() > 0)
        terms, sums = log_terms(found), np.empty(len(found.sizes()))
        peaks = np.maximum.reduceat(terms, found.offsets[:-1]).clip(min=np.finfo(float).min)
        sum_groups(found.offsets, np.exp(terms - peaks.repeat(found.sizes())), sums, np.empty(0))
        with np.errstate(divide="ignore"):
            logs[numbers[served]] = np.log(sums) + peaks - integral

    if kernel.reach:  # The nearest row's term is a floor under the sum.
        view.visit(queries, np.arange(count), Goal(1), note_nearest)
        with np.errstate(divide="ignore"):
            spare = np.logaddexp(np.log(atol), np.log(min(rtol, 1)) + logs)
        mass = max(view.size if weights is None else weights.sum(), 1)
        reaches = kernel.reach((math.log(mass) - integral - spare).clip(min=0))
    with np.errstate(over="ignore"):
        goal = Goal(0, radii=bandwidth * reaches, ordered=False)
    view.visit(queries, np.arange(count), goal, add_up)
    return logs
