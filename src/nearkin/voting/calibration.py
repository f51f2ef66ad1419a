"""From shares of a vote to probabilities and sets of classes, by how such votes fared on held-out rows."""

import dataclasses
import math

import numpy as np

from nearkin.runtime.jit import Array, Floats

_FLOORS = 0.3, 0.03, 0.003, 0.0003
_POWERS = 0.05, 20.0
_MAX_SHARES = 40_000


def conformal_bound(scores: Array, coverage: float) -> float:
    """What a new score stays within, at least so often. Infinite if the ascending `scores` are too few."""
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(scores[max(rank, 1) - 1]) if rank <= len(scores) else math.inf


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A probability goes as (share + floor) ** power, which keeps the classes in the order of their votes."""

    floor: float
    power: float
    surprises: Floats  # Ascending: 1 less the probability of each held-out row's class.

    def probabilities(self, shares: Array, doubts: Array | float = 0.0) -> Array:
        """Doubt is spread evenly over the classes. There is always some: n rows allow one error in n."""
        odds = (shares + self.floor) ** self.power
        doubts = np.maximum(doubts, 1 / (len(self.surprises) + 2))[..., None]
        # Sorted, so that the sum does not depend on the order of the classes.
        return (
            odds / np.sort(odds, axis=1).sum(axis=1, keepdims=True) * (1 - doubts) + doubts / shares.shape[1]
        )

    def sets(self, probabilities: Array, coverage: float) -> Array:
        likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return likeliest | (1 - probabilities <= conformal_bound(self.surprises, coverage))


def _best_power(logs: Array, truths: Array) -> tuple[float, float]:
    """The least log loss and its power, by Newton's method. One made-up row of even odds keeps it finite."""
    logs = logs - logs.max(axis=1, keepdims=True)
    wanted = (logs[np.arange(len(logs)), truths].sum() + logs.mean()) / (len(logs) + 1)
    power = 1.0
    for _ in range(12):
        odds = np.exp(power * logs)
        totals = odds.sum(axis=1)
        means, squares = (odds * logs).sum(axis=1) / totals, (odds * logs * logs).sum(axis=1) / totals
        step = (wanted - means.mean()) / max((squares - means**2).mean(), 1e-12)
        better = float(np.clip(np.clip(power + step, power / 2, power * 2), *_POWERS))
        if abs(better - power) < 0.02 * power:
            break
        power = better
    return np.log(np.exp(power * logs).sum(axis=1)).mean() - power * wanted, power


def calibrate(shares: Array, truths: Array) -> Calibration:
    """From held-out rows in random order."""
    some = slice(max(_MAX_SHARES // shares.shape[1], 500))
    fits = [(*_best_power(np.log(shares[some] + floor), truths[some]), floor) for floor in _FLOORS]
    _, power, floor = min(fits)
    probabilities = Calibration(floor, power, truths).probabilities(shares)
    return Calibration(floor, power, np.sort(1 - probabilities[np.arange(len(truths)), truths]))
