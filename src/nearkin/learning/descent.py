"""Stochastic gradient descent on the error of a soft vote among each query's candidate neighbours.

This is neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004), with broken
lines for its linear map and Manhattan distance for its squares. A candidate's vote is exp(-distance).
One vector holds all that a channel gives: lane 0 is its own coordinate, and the rest add into the mixed ones.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array, inline, kernel
from nearkin.simd import lanes, vector

MIXES = 7
BATCH = 32
_LANES = MIXES + 1

# Adam's step sizes, and the precisions of the priors that hold the parameters near 0. Each pair is for the
# logarithm of a channel's own slope, and for its slopes in the mixes. They are the same for every table.
RATES = 0.05, 0.02
_CHANNEL_PRIORS = 4.0, 200.0
_SEGMENT_PRIORS = 6.0, 120.0
_TAIL = 0.5  # Weakens the prior on a logarithm that is far from 0, so that noise can fade out.
_SURE_ROWS = 60  # The loss is taken to be at least this over the rows: few rows are easily fitted by chance.
_NEGLIGIBLE = 1e-3


class Model(NamedTuple):
    """Along the first axis of `slopes` and `scalars` are a value and Adam's two moments."""

    rises: Array  # (channels, segments + 1) at the start. The last is 0, for a value on the last knot.
    sharing: Array  # (channels, 2): how much the channel's slope, and a segment's own, count in the mixes.
    slopes: Array  # (3, channels, segments + 1, lanes). The last of each channel is for all its segments.
    table: Array  # (channels, segments + 1, 2, lanes): the height at which each segment starts, and its rise.
    # The logarithms of the overall scale and of each text's weight; then for each class, what is added to the
    # logarithm of its votes, and what for each unit by which the nearest distance is above `running[2]`.
    scalars: Array
    scalar_rates: Array
    scalar_priors: Array
    running: Array  # The mean loss, the weight of that mean, and the mean nearest distance.


class Lesson(NamedTuple):
    queries: Array  # Positions, (queries, channels)
    answers: Array
    rows: Array  # Positions, (rows, channels)
    targets: Array
    candidates: Array  # (queries, k) row numbers
    texts: Array  # (queries, k, texts) cosine distances
    classes: int
    evidence: int  # The rows that the priors are weighed against.


class Scratch(NamedTuple):
    table: Array  # The gradient in `Model.table`,
    scalars: Array  # and in `Model.scalars`.
    query: Array
    gaps: Array
    distances: Array
    votes: Array
    text_weights: Array


def new_scratch(model: Model, lesson: Lesson) -> Scratch:
    _, k, texts = lesson.texts.shape
    shapes = model.table.shape, model.scalars.shape[1], (len(model.table), _LANES), (k, _LANES), k, k, texts
    return Scratch(*(np.zeros(shape, np.float32) for shape in shapes))


@inline
def _load(array: Array, number: int) -> Any:
    return vector.load_floats(array, number * _LANES, _LANES)


@inline
def _store(array: Array, number: int, value: Any) -> None:
    vector.store(array, number * _LANES, value)


@inline
def _by_lane(like: Any, own: float, mixed: float) -> Any:
    return lanes.replace(vector.filled(like, mixed), 1, own)


@inline
def _height(table: Array, channel: int, position: Any) -> Any:
    at = 2 * (channel * table.shape[1] + np.int64(position))
    return vector.multiply_add(_load(table, at + 1), position - np.floor(position), _load(table, at))


@inline
def _add_gradient(table: Array, channel: int, position: Any, gradient: Any) -> None:
    at = 2 * (channel * table.shape[1] + np.int64(position))
    _store(table, at, _load(table, at) + gradient)
    _store(table, at + 1, vector.multiply_add(gradient, position - np.floor(position), _load(table, at + 1)))


@kernel
def tabulate(model: Model) -> None:
    """Bring `model.table` up to date."""
    channels, size = model.rises.shape
    scale = np.exp(model.scalars[0, 0])
    for channel in range(channels):
        first = channel * size
        shared = _load(model.slopes, first + size - 1)
        height = vector.filled(shared, 0)
        for segment in range(size):
            own, start = _load(model.slopes, first + segment), model.rises[channel, segment]
            rise = shared * model.sharing[channel, 0] + own * model.sharing[channel, 1]
            rise = lanes.replace(rise, 1, np.exp(lanes.first(shared + own)) if start else 0) * (start * scale)
            _store(model.table, 2 * (first + segment), height)
            _store(model.table, 2 * (first + segment) + 1, rise)
            height = height + rise


@inline
def _measure(model: Model, lesson: Lesson, query: int, scratch: Scratch) -> float:
    """Fill in the distance to each candidate and its gaps in the mixes. Returns the least distance."""
    for channel in range(len(model.table)):
        _store(scratch.query, channel, _height(model.table, channel, lesson.queries[query, channel]))
    nearest = np.inf
    for place in range(len(scratch.distances)):
        row = lesson.rows[lesson.candidates[query, place]]
        gaps = sizes = vector.filled(_load(scratch.gaps, place), 0)
        for channel in range(len(row)):
            gap = _height(model.table, channel, row[channel]) - _load(scratch.query, channel)
            gaps, sizes = gaps + gap, sizes + vector.magnitude(gap)
        _store(scratch.gaps, place, gaps)
        distance = vector.total(lanes.replace(vector.magnitude(gaps), 1, lanes.first(sizes)))
        for text in range(len(scratch.text_weights)):
            distance += scratch.text_weights[text] * lesson.texts[query, place, text]
        scratch.distances[place], nearest = distance, min(nearest, distance)
    return nearest


@inline
def _says(lesson: Lesson, query: int, place: int) -> Any:
    target = lesson.targets[lesson.candidates[query, place]]
    return np.float32(target == lesson.answers[query]) if lesson.classes else target


@inline
def _bias_at(lesson: Lesson, query: int, place: int) -> int:
    return 1 + lesson.texts.shape[2] + 2 * np.int64(lesson.targets[lesson.candidates[query, place]])


@inline
def _vote(model: Model, lesson: Lesson, query: int, remoteness: float, scratch: Scratch) -> float:
    """Fill in the votes, which add up to 1. Returns the right class's share, or the mean target."""
    votes, top, total, outcome = scratch.votes, np.float32(-np.inf), 0.0, 0.0
    for place in range(len(votes)):
        votes[place] = -scratch.distances[place]
        if lesson.classes:
            at = _bias_at(lesson, query, place)
            votes[place] += model.scalars[0, at] + model.scalars[0, at + 1] * remoteness
        top = max(top, votes[place])
    for place in range(len(votes)):
        votes[place] = np.exp(votes[place] - top)
        total += votes[place]
    for place in range(len(votes)):
        votes[place] /= total
        outcome += votes[place] * _says(lesson, query, place)
    return outcome


@inline
def _push(lesson: Lesson, query: int, place: int, force: Any, scratch: Scratch) -> None:
    """Add `force` times the gradient of one distance."""
    scratch.scalars[0] += force * scratch.distances[place]
    for text in range(len(scratch.text_weights)):
        scratch.scalars[1 + text] += force * scratch.text_weights[text] * lesson.texts[query, place, text]
    gaps, asked = _load(scratch.gaps, place), lesson.queries[query]
    zero, row = vector.filled(gaps, 0), lesson.rows[lesson.candidates[query, place]]
    signs = vector.where_less(zero, gaps, force, vector.where_less(gaps, zero, -force, zero))
    for channel in range(len(row)):
        if (
            row[channel] != asked[channel]
        ):  # Lines rise, so the order of two heights is that of the positions.
            gradient = lanes.replace(signs, 1, force if row[channel] > asked[channel] else -force)
            _add_gradient(scratch.table, channel, row[channel], gradient)
            _add_gradient(scratch.table, channel, asked[channel], zero - gradient)


@inline
def _study(model: Model, lesson: Lesson, query: int, scratch: Scratch) -> None:
    """Add the gradient of the logarithm of the mean squared error, for one query."""
    running = model.running
    nearest = _measure(model, lesson, query, scratch)
    running[1] = min(running[1] + 1, 20 * BATCH)
    running[2] += (nearest - running[2]) / running[1]
    outcome = _vote(model, lesson, query, nearest - running[2], scratch)
    error = outcome - (1.0 if lesson.classes else lesson.answers[query])
    running[0] += (error * error - running[0]) / max(running[1], BATCH)
    pull = (
        0.6 * error / (running[0] + _SURE_ROWS / lesson.evidence)
        if lesson.classes
        else error / (running[0] + 1e-9)
    )
    for place in range(len(scratch.votes)):
        force = np.float32(pull * scratch.votes[place] * (outcome - _says(lesson, query, place)))
        if abs(force) > _NEGLIGIBLE:
            _push(lesson, query, place, force, scratch)
            if lesson.classes:
                at = _bias_at(lesson, query, place)
                scratch.scalars[at] -= force
                scratch.scalars[at + 1] -= force * (nearest - running[2])


@inline
def _update_slopes(model: Model, at: int, gradient: Any, priors: Any, rates: Any) -> None:
    value, plane = _load(model.slopes, at), model.rises.size
    gradient = gradient + value * priors / (value * value * _by_lane(value, _TAIL, 0) + 1)
    first = _load(model.slopes, plane + at) * 0.9 + gradient * 0.1
    second = _load(model.slopes, 2 * plane + at) * 0.99 + gradient * gradient * 0.01
    _store(model.slopes, plane + at, first)
    _store(model.slopes, 2 * plane + at, second)
    _store(model.slopes, at, value - rates * first / (vector.root(second) + 1e-6))


@inline
def _update(model: Model, evidence: int, pace: float, scratch: Scratch) -> None:
    """One step of Adam (Kingma and Ba 2015). It clears the gradients."""
    channels, size = model.rises.shape
    scale, scalars = np.exp(model.scalars[0, 0]), model.scalars
    for channel in range(channels):
        first, zero = channel * size, vector.filled(_load(model.table, 0), 0)
        rates, above, whole = _by_lane(zero, RATES[0], RATES[1]) * pace, zero, zero
        for segment in range(size - 1, -1, -1):
            at = 2 * (first + segment)
            gradient, above = above + _load(scratch.table, at + 1), above + _load(scratch.table, at)
            _store(scratch.table, at, zero)
            _store(scratch.table, at + 1, zero)
            start = model.rises[channel, segment]
            if start:
                gradient = (
                    gradient * _by_lane(zero, lanes.first(_load(model.table, at + 1)), start * scale) / BATCH
                )
                whole = whole + gradient * _by_lane(zero, 1, model.sharing[channel, 0])
                priors = _by_lane(zero, _SEGMENT_PRIORS[0], _SEGMENT_PRIORS[1]) / evidence
                own = gradient * _by_lane(zero, 1, model.sharing[channel, 1])
                _update_slopes(model, first + segment, own, priors, rates)
        priors = _by_lane(zero, _CHANNEL_PRIORS[0], _CHANNEL_PRIORS[1]) / evidence
        _update_slopes(model, first + size - 1, whole, priors, rates)
    for at in range(len(scratch.scalars)):
        slope = scratch.scalars[at] / BATCH + scalars[0, at] * model.scalar_priors[at] / evidence
        scalars[1, at] = 0.9 * scalars[1, at] + 0.1 * slope
        scalars[2, at] = 0.99 * scalars[2, at] + 0.01 * slope * slope
        scalars[0, at] -= pace * model.scalar_rates[at] * scalars[1, at] / (np.sqrt(scalars[2, at]) + 1e-6)
        scratch.scalars[at] = 0


@kernel
def descend(model: Model, lesson: Lesson, batches: Array, paces: Array, scratch: Scratch) -> None:
    """Take a step for each batch of query numbers."""
    for step in range(len(batches)):
        for text in range(len(scratch.text_weights)):
            scratch.text_weights[text] = np.exp(model.scalars[0, 0] + model.scalars[0, 1 + text])
        for query in batches[step]:
            _study(model, lesson, query, scratch)
        _update(model, lesson.evidence, paces[step], scratch)
        tabulate(model)
