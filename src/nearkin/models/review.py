"""Tries a model on rows that it does not hold: its worst mistakes, and the columns that it relies on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.models.base import TableModel
from nearkin.runtime.jit import Array
from nearkin.tables.frames import Table, as_table

_OWN_ROWS, _GIVEN_ROWS = 2000, 10_000
_FOLDS = 10
MISTAKES, VOTERS, SHUFFLED_COLUMNS = 6, 5, 25


class Mistake(NamedTuple):
    badness: float  # The error, or how much likelier the prediction seemed than the truth.
    id: int  # Or its position, among rows that were given.
    row: Table
    truth: Any
    voters: Any  # From `explain`, as a polars frame.
    model: TableModel  # That made it.


class Review(NamedTuple):
    rows: int
    mistakes: list[Mistake]
    falls: dict[str, float]  # Of the score, when each of the weightiest columns is shuffled.


def _take(table: Table, rows: Array) -> Table:
    return dataclasses.replace(table.take(rows), library="polars")


def _worst(model: TableModel, table: Table, truths: Array, ids: Array) -> list[Mistake]:
    if (classes := getattr(model, "classes_", None)) is None:
        badness = np.abs(model._poll(model._read(table))[0] - truths.astype(float))
    else:
        chances = model.predict_proba(table)  # type: ignore[attr-defined]
        badness = chances.max(axis=1) - (chances * (classes == truths[:, None])).sum(axis=1)
    places = np.argsort(-badness, kind="stable")[: min(MISTAKES, np.count_nonzero(badness))]
    rows = [_take(table, own) for own in places[:, None]]
    return [
        Mistake(float(badness[place]), int(ids[place]), row, truth, model.explain(row, VOTERS), model)
        for place, row, truth in zip(places, rows, truths[places].tolist(), strict=True)
    ]


def _losses(model: TableModel, table: Table, truths: Array) -> float:
    asked = model._read(table)
    predictions = model._named(model._poll(asked)[0], asked.fitted)
    if asked.fitted.voters.labels is None:
        return float(((predictions - truths.astype(float)) ** 2).sum())
    return float((predictions != truths).sum())


def _folds(model: TableModel, ids: Array) -> Iterator[tuple[Array, TableModel]]:
    """Positions in `ids`, and a copy of the model without those rows."""
    saved, step = model._saved(), max(len(model.ids_) // _FOLDS, 1)
    for fold in np.array_split(np.arange(len(ids)), -(-len(ids) // step)):
        twin = model._restored(saved)
        twin.remove(ids[fold])
        yield fold, twin


def review(model: TableModel, X: Any = None, y: Any = None) -> Review:
    """Without `X` and `y`, on training rows, which are left out a tenth at a time."""
    fitted, rng = model._state(), np.random.default_rng(0)
    if X is None:
        places = rng.permutation(len(model.ids_))[:_OWN_ROWS]
        table, ids = model._rows(places), model.ids_[places]
        truths = model._named(fitted.voters.roster.targets.values[places], fitted)
        folds: Any = _folds(model, ids) if len(ids) > 1 else []
    else:
        whole = as_table(X)
        ids = rng.permutation(whole.size)[:_GIVEN_ROWS]
        table, truths, folds = _take(whole, ids), np.ravel(np.asarray(y))[ids], [(np.arange(len(ids)), model)]
    columns = fitted.model.schema.match(table, "the model")
    table = Table(list(columns), list(columns.values()), table.size, table.named, "polars")
    weights = {name: own.weight for name, own in model.report_.columns.items() if own.role != "ignore"}
    falls = dict.fromkeys(sorted(weights, key=lambda name: -weights[name])[:SHUFFLED_COLUMNS], 0.0)
    mistakes, donors = [], rng.permutation(table.size)
    scale = table.size * (truths.astype(float).var() or 1 if fitted.voters.labels is None else 1)
    for fold, judged in folds:
        rows = _take(table, fold)
        mistakes += _worst(judged, rows, truths[fold], ids[fold])
        usual = _losses(judged, rows, truths[fold])
        for name in falls:
            shuffled = dict(zip(rows.names, rows.columns, strict=True)) | {
                name: columns[name].take(donors[fold])
            }
            spoiled = dataclasses.replace(rows, columns=list(shuffled.values()))
            falls[name] += (_losses(judged, spoiled, truths[fold]) - usual) / scale
    mistakes.sort(key=lambda own: (-own.badness, own.id))
    return Review(table.size, mistakes[:MISTAKES], dict(sorted(falls.items(), key=lambda own: -own[1])))
