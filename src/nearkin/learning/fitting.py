"""Makes the spaces for a table: plain ones from its columns alone, and a learned one from its targets too."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nearkin.learning import descent
from nearkin.learning.channels import Channels, Draft, choose_channels
from nearkin.learning.descent import BATCH, MIXES, Lesson, Model
from nearkin.learning.lines import SEGMENTS, Line, Spread, plain_line, scaled_line, starting_line, straight
from nearkin.learning.spaces import LineSpace, cosine_distances, space_of
from nearkin.learning.targets import Targets
from nearkin.runtime.jit import Array
from nearkin.search.engine import Engine
from nearkin.tables.schema import Cells, Schema

_SCALING_VALUES = 2**23
_LINE_ROWS = 10_000
_ROUNDS = 3  # Each finds new candidates, under the distance so far.
_CANDIDATES = 20
_LEAST_STEPS = 120
_TEXT_WEIGHT = 4.0  # Unrelated texts start as far apart as two pairs of unlike categories.
_CLASS_RATE, _CLASS_PRIOR, _TEXT_PRIOR = 0.015, 5.0, 1.0
_CELLS_PER_CALL = 2**22


class Learned(NamedTuple):
    space: LineSpace
    # For each class, what is added to the logarithm of its votes; and what more for each unit of the nearest
    # distance, which lets a scattered class win the rows that are near nothing.
    leanings: Array


def _fixed_line(draft: Draft, spread: Spread) -> Line:
    """The line of a channel that is already on the scale it should have."""
    if draft.use == "statistic" and len(spread.distinct) > 1:
        return scaled_line(spread, "none")
    return straight([-1, 0, 1] if draft.use == "axis" else [0, 1] if draft.use == "flag" else [-1, 1])


def _filled(channels: Channels, values: Array) -> tuple[Channels, list[Spread]]:
    spreads = [Spread(column) for column in values.T]
    return dataclasses.replace(channels, fills=np.array([spread.median for spread in spreads])), spreads


def plain_space(
    schema: Schema,
    cells: Cells,
    metric: str,
    scaling: str,
    constant_slope: float = 0,
    order: Array | None = None,
) -> LineSpace:
    """`constant_slope` is for a column with one value. Without a random `order`, the cells must be in one."""
    channels, drafts = choose_channels(schema.measured, cells.matrix, None, metric == "manhattan")
    size = max(_SCALING_VALUES // (len(drafts) + 1), _LINE_ROWS)
    sample = cells.matrix[:size] if order is None or size >= len(order) else cells.matrix[order[:size]]
    channels, spreads = _filled(channels, channels.values(sample))
    lines = [
        plain_line(spread, scaling, constant_slope) if draft.use == "measure" else _fixed_line(draft, spread)
        for draft, spread in zip(drafts, spreads, strict=True)
    ]
    return space_of(metric, channels, lines, np.full(len(cells.texts), _TEXT_WEIGHT))


def _new_model(
    lines: list[Line], drafts: list[Draft], schema: Schema, classes: int, rng: np.random.Generator
) -> Model:
    count, texts = len(lines), len(schema.texts)
    rises = np.zeros((count, SEGMENTS + 1), np.float32)
    for own, line in zip(rises, lines, strict=True):
        own[: len(line.rises)] = line.rises
    # The levels on an axis have nothing in common, and tags mean nothing.
    sharing = np.array(
        [{"axis": (0, 2), "tag": (0, 0)}.get(draft.use, (1, 1)) for draft in drafts], np.float32
    )
    slopes = np.zeros((3, *rises.shape, MIXES + 1), np.float32)
    slopes[0, :, -1, 1:] = rng.normal(
        0, 0.3 / max(count, 1) ** 0.5, (count, MIXES)
    )  # At 0 they have no gradient.
    scalars = np.zeros((3, 1 + texts + 2 * classes), np.float32)
    scalars[0, 0] = np.log(3 / (len(schema.measured) + texts) ** 0.5)
    scalars[0, 1 : 1 + texts] = np.log(_TEXT_WEIGHT)
    return Model(
        rises,
        sharing.reshape(count, 2),
        slopes,
        np.zeros((*rises.shape, 2, MIXES + 1), np.float32),
        scalars,
        # With many classes each is seldom seen, and full steps would be mostly noise.
        np.repeat([descent.RATES[0], _CLASS_RATE * (2 / max(classes, 2)) ** 1.5], [1 + texts, 2 * classes]),
        np.repeat([0, _TEXT_PRIOR, _CLASS_PRIOR * classes], [1, texts, 2 * classes]),
        np.array([0.15, 0, 0]),
    )


class _Learner:
    def __init__(self, schema: Schema, cells: Cells, targets: Targets, scaling: str, seed: int) -> None:
        self._schema, self._cells, self._targets = schema, cells, targets
        self._rng = np.random.default_rng(seed)
        channels, self._drafts = choose_channels(schema.measured, cells.matrix, targets, True)
        sample = targets.draw(_LINE_ROWS, self._rng.random(len(cells.matrix)))
        values, responses = channels.values(cells.matrix[sample]), targets.take(sample).columns()
        channels, spreads = _filled(channels, values)
        lines = [
            starting_line(spread, column, responses, scaling)
            if draft.use == "measure"
            else _fixed_line(draft, spread)
            for draft, spread, column in zip(self._drafts, spreads, values.T, strict=True)
        ]
        if scaling == "none" and (peak := max((line.rises.sum() for line in lines), default=0)) > 10:
            lines = [line._replace(rises=line.rises * 10 / peak) for line in lines]
        self._start = space_of("manhattan", channels, lines, np.empty(0))
        self._model = _new_model(lines, self._drafts, schema, targets.classes, self._rng)
        descent.tabulate(self._model)

    def result(self) -> Learned:
        model, texts = self._model, len(self._cells.texts)
        scalars = model.scalars[0].astype(np.float64)
        heights = model.table[:, : self._start.knots.shape[1], 0, : 1 + MIXES * bool(self._drafts)]
        space = dataclasses.replace(
            self._start,
            heights=heights.astype(np.float64, order="C"),
            text_weights=np.exp(scalars[0] + scalars[1 : 1 + texts]),
        )
        leanings = scalars[1 + texts :].reshape(-1, 2)
        leanings[:, 0] -= leanings[:, 1] * model.running[2]
        return Learned(space, leanings)

    def _lesson(self, queries: Array, pool: Array, n_jobs: int | None) -> Lesson:
        """Each query's nearest others in the pool, under the distance so far."""
        space, asking, known = self.result().space, self._cells.take(queries), self._cells.take(pool)
        asked, values = space.channels.values(asking.matrix), space.channels.values(known.matrix)
        for channel, draft in enumerate(self._drafts):
            if draft.left_out is not None:  # Or a query's statistic would give its own target away.
                asked[:, channel] = draft.left_out[queries]
        engine = Engine(
            space.with_words(space.place(values), known.texts), space.recipe(self._schema), n_jobs
        )
        k = min(_CANDIDATES, len(pool) - 1)
        found = engine.view().nearest(space.with_words(space.place(asked), asking.texts), k + 1).indices
        spare = pool[found] == queries[:, None]
        spare[~spare.any(axis=1), -1] = True
        candidates = found[~spare].reshape(-1, k)
        askers = np.arange(len(queries)).repeat(k)
        texts = cosine_distances(
            [text[askers] for text in asking.texts],
            [text[candidates.ravel()] for text in known.texts],
            len(askers),
        )
        targets = self._targets.values.astype(np.float32)
        return Lesson(
            space.positions(asked),
            targets[queries],
            space.positions(values),
            targets[pool],
            candidates,
            texts.astype(np.float32, order="C").reshape(len(queries), k, len(known.texts)),
            self._targets.classes,
            len(targets),
        )

    def _descend(self, lesson: Lesson, batches: Array, paces: Array) -> None:
        scratch = descent.new_scratch(self._model, lesson)
        piece = _CELLS_PER_CALL // (BATCH * _CANDIDATES * (len(self._drafts) + 8)) + 1
        for first in range(0, len(batches), piece):
            descent.descend(
                self._model, lesson, batches[first : first + piece], paces[first : first + piece], scratch
            )

    def run(self, n_jobs: int | None) -> Learned:
        count, rng = len(self._cells.matrix), self._rng
        # Fewer rows are asked about where searches are long: in large or wide tables.
        affordable = min(max(count // 30, 8000), 30_000, 15 * max(count, 20_000) // (len(self._drafts) + 1))
        asked = min(count, max(min(count // _ROUNDS, affordable), 2000))
        steps = max(2 * asked // BATCH, _LEAST_STEPS)
        taken = np.arange(1, _ROUNDS * steps + 1)
        # Level for the first half, then falling to 0; with Adam's correction for moments that start at 0.
        paces = np.minimum(1, 2 - 2 * (taken - 1) / len(taken)) * np.sqrt(1 - 0.99**taken) / (1 - 0.9**taken)
        turns = rng.permutation(count) / count
        for number, own_paces in enumerate(paces.reshape(_ROUNDS, steps)):
            queries = self._targets.draw(asked, (turns - number * asked / count) % 1)
            size = max(10_000 * (number + 1), min(count, 300_000) >> 2 * (_ROUNDS - 1 - number))
            lesson = self._lesson(queries, self._targets.draw(size, rng.random(count)), n_jobs)
            order = np.concatenate([rng.permutation(asked) for _ in range(steps * BATCH // asked + 1)])
            self._descend(lesson, order[: steps * BATCH].reshape(steps, BATCH), own_paces)
        return self.result()


def learn(
    schema: Schema, cells: Cells, targets: Targets, scaling: str, seed: int, n_jobs: int | None
) -> Learned:
    """The `cells` must be in random order, with no copies. The result does not depend on `n_jobs`."""
    return _Learner(schema, cells, targets, scaling, seed).run(n_jobs)
