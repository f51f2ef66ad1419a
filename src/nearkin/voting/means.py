"""Weighted means of the neighbours' targets."""

import numpy as np

from nearkin.runtime.jit import Array, kernel
from nearkin.voting.sums import steady_sum
from nearkin.voting.weights import Ballots


def weighted_means(ballots: Ballots, targets: Array) -> Array:
    """A (queries, outputs) array, from float64 `targets` of shape (rows, outputs)."""
    offsets, _, rows = ballots.voters
    means = np.empty((len(offsets) - 1, targets.shape[1]))
    _average(offsets, rows, ballots.weights, targets, np.empty(len(rows)), means)
    return means


@kernel
def _average(offsets: Array, rows: Array, weights: Array, targets: Array, terms: Array, means: Array) -> None:
    for query in range(len(means)):
        start, stop = offsets[query], offsets[query + 1]
        total = steady_sum(weights[start:stop])
        for output in range(targets.shape[1]):
            least, most = np.inf, -np.inf
            for entry in range(start, stop):
                target = targets[rows[entry], output]
                terms[entry] = weights[entry] * target
                least, most = min(least, target), max(most, target)
            # Rounding must not carry a mean outside its terms: neighbours that agree give their own value.
            means[query, output] = min(max(steady_sum(terms[start:stop]) / total, least), most)
