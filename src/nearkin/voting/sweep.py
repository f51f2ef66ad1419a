"""The votes at every k up to some largest, from the ballots of that one, with ties shared fairly.

Under "uniform" and "distance" a row's weight does not depend on k, so each k adds to the last one's sums.
A vote too close for such running sums is left undecided, for the ordinary count.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, inline, kernel
from nearkin.voting.places import FULL
from nearkin.voting.weights import KERNELS, WEIGHTINGS, Ballots

_UNIFORM, _DISTANCE, _TRIANGULAR, _EPANECHNIKOV = map(
    WEIGHTINGS.index, ("uniform", "distance", "triangular", "epanechnikov")
)
_triangular, _epanechnikov, _gaussian = (
    inline(KERNELS[name]) for name in ("triangular", "epanechnikov", "gaussian")
)
_LEVEL, _CLOSE = 1 - 1e-15, 1 - 1e-12


class Race(NamedTuple):
    """The classes. For numbers there are none."""

    weights: Array
    sizes: Array
    left_out: Array  # For each query, a class that is smaller by one row, or -1.


NO_RACE = Race(np.empty(0), np.empty(0), np.empty(0, np.int64))


def sweep(ballots: Ballots, targets: Array, ks: Array, weighting: str, race: Race) -> Array:
    """Of shape (queries, ks): a mean or a class number, or NaN if undecided.

    The `ballots` must be uniform, `targets` must have a value for each of them, and `ks` must ascend.
    """
    (offsets, distances, _), masses = ballots
    outcomes, slots = np.empty((len(offsets) - 1, len(ks))), max(len(race.sizes), 1)
    scratch = np.zeros((3, slots)), np.full(slots, -1), np.empty(slots, np.int64)
    _sweep(
        offsets,
        distances,
        masses,
        targets.astype(np.float64),
        ks,
        WEIGHTINGS.index(weighting),
        race,
        *scratch,
        outcomes,
    )
    return outcomes


@inline
def _factor(kind: int, distance: float, nearest: float, per_bandwidth: float) -> float:
    if kind == _UNIFORM:
        return 1.0
    if kind == _DISTANCE:
        return nearest / distance if distance > 0 else 1.0
    u = distance * per_bandwidth
    return (
        _triangular(u) if kind == _TRIANGULAR else _epanechnikov(u) if kind == _EPANECHNIKOV else _gaussian(u)
    )


@inline
def _winner(sums: Array, labels: Array, count: int, fill: float, race: Race, query: int) -> float:
    """Of the `count` classes so far. `sums` has their full votes, shared votes and first distances."""
    best, top, second = 0, -1.0, -1.0
    for slot in range(count):
        votes = sums[0, slot] + fill * sums[1, slot]
        best, top, second = (slot if votes > top else best), max(top, votes), max(second, min(top, votes))
    if second < top * _CLOSE:
        return np.float64(labels[best])
    best, largest, level = -1, 0.0, False
    for slot in range(count):
        votes = sums[0, slot] + fill * sums[1, slot]
        if votes < top * _CLOSE:
            continue
        if votes < top * _LEVEL:
            return np.nan
        size = race.sizes[labels[slot]] - (labels[slot] == race.left_out[query])
        if best < 0 or (sums[2, slot] == sums[2, best] and size * _CLOSE > largest):
            best, largest, level = slot, size, False
        elif sums[2, slot] == sums[2, best] and size >= largest * _CLOSE:
            level = True
    return np.nan if level else np.float64(labels[best])


@kernel
def _sweep(
    offsets: Array,
    distances: Array,
    masses: Array,
    targets: Array,
    ks: Array,
    kind: int,
    race: Race,
    sums: Array,
    slots: Array,
    labels: Array,
    outcomes: Array,
) -> None:
    """Rows at one distance form a level. Those before `start` are in full, and those up to `stop` share."""
    for query in range(len(outcomes)):
        first, end = offsets[query], offsets[query + 1]
        start = stop = counted = first
        count, before, sharing, whole, last = 0 if len(race.sizes) else 1, 0.0, 0.0, 0.0, 0.0
        sums[0, 0] = sums[1, 0] = 0
        for number in range(len(ks)):
            k = ks[number]
            while before + sharing < k - FULL * k and stop < end:
                start, before, sharing = stop, before + sharing, 0.0
                while stop < end and distances[stop] == distances[start]:
                    stop, sharing = stop + 1, sharing + masses[stop]
            per_bandwidth = (
                k / (k + 1) / distances[start] if kind > _DISTANCE and distances[start] > 0 else 0.0
            )
            if kind > _DISTANCE or counted < stop:
                carried = np.float64(kind <= _DISTANCE)
                for slot in range(count):
                    sums[0, slot], sums[1, slot] = (sums[0, slot] + sums[1, slot]) * carried, 0.0
                whole, last = (whole + last) * carried, 0.0
                for entry in range(counted if carried else first, stop):
                    weight = masses[entry] * _factor(kind, distances[entry], distances[first], per_bandwidth)
                    slot, vote = 0, weight * targets[entry]
                    if len(race.sizes):
                        label = np.int64(targets[entry])
                        if slots[label] < 0:
                            slots[label], labels[count] = count, label
                            sums[0, count], sums[1, count], sums[2, count] = 0.0, 0.0, distances[entry]
                            count += 1
                        slot, vote = slots[label], weight * race.weights[label]
                    sums[np.int64(entry >= start), slot] += vote
                    whole, last = (whole, last + weight) if entry >= start else (whole + weight, last)
                counted = stop
            fill = 1.0 if k - before >= sharing else (k - before) / sharing
            if len(race.sizes):
                outcomes[query, number] = _winner(sums, labels, count, fill, race, query)
            else:
                outcomes[query, number] = (sums[0, 0] + fill * sums[1, 0]) / (whole + fill * last)
        for slot in range(count if len(race.sizes) else 0):
            slots[labels[slot]] = -1
