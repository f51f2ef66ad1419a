"""Reads interactions from a file, for a recommender."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from nearkin.files.batch import Batch, narrowed
from nearkin.files.columns import Converter
from nearkin.files.names import find_column, listing
from nearkin.files.numbers import exact_integers, whole_numbers
from nearkin.files.options import Reading
from nearkin.files.source import whole
from nearkin.files.words import tidy
from nearkin.recommending.recommender import Recommender
from nearkin.runtime.jit import Array
from nearkin.tables.origin import Origin
from nearkin.tables.values import as_word
from nearkin.tasks.feeding import with_targets

_USUAL_NAMES = {
    "user": r"user|customer|client|member|visitor|reader|listener|account",
    "item": r"item|product|movie|film|book|song|track|article|artist|game|sku|isbn",
    "rating": r"^(rating|stars?)([\W_]*\d.*| \(.*|$)",
}
_LINES_AT_ONCE = 2**19


def _guess(noun: str, names: list[str], reading: Reading) -> str | None:
    found = [name for name in names if re.search(_USUAL_NAMES[noun], name, re.IGNORECASE)]
    for ending in ("id|name|", "id") if found[1:] else ():
        pattern = rf"(?i)({_USUAL_NAMES[noun]})[\W_]*({ending})"
        found = [name for name in found if re.fullmatch(pattern, name)] or found
    if len(found) == 1:
        reading.tell(f"the {noun} is in {found[0]!r}.")
        return found[0]
    if noun != "rating":
        raise reading.refusal(
            f"has the columns {listing(names)}. Name the {noun}'s: {reading.flag(noun, 'COLUMN')}."
        )
    return None


def _as_ids(column: pl.Series, known: Array | None) -> Any:
    """Whole numbers if all are written as such, and else text; or as a model's `known` ids are."""
    column = narrowed(column.fill_nan(None)) if column.dtype.is_float() else column
    words = column.cast(pl.String)
    if (numbers := exact_integers(words)) is None:
        numbers = whole_numbers(words := tidy(words))
    if known is not None and not any(type(own) is int for own in known.tolist()):
        return words
    if numbers.count() == words.count() or known is None:
        return numbers if numbers.count() == words.count() else words
    mixed = [word if number is None else number for word, number in zip(words, numbers, strict=True)]
    return pl.Series(column.name, mixed, pl.Object)


def _interactions(
    batch: Batch, names: list[str], known: list[Array | None], reading: Reading, origin: Origin
) -> tuple[list[Any], Origin]:
    converter = Converter(reading, origin)
    columns = [_as_ids(batch.frame[name], ids) for name, ids in zip(names, known, strict=False)]
    if names[2:]:
        columns += converter.convert(
            Batch(batch.frame[names[2:]], batch.lines), {names[2]: "number"}
        ).get_columns()
    kept = pl.select(
        pl.all_horizontal(with_targets(own, batch.lines, reading) for own in columns)
    ).to_series()
    return [own.filter(kept) for own in columns], converter.origin(None, names)


def fit_file(model: Recommender, path: str, reading: Reading, given: dict[str, str | None]) -> None:
    """`given` has the columns of the "user", the "item" and the "rating", or None to guess."""
    reading.expected = [name for name in given.values() if name]
    batch = whole(path, reading)
    present = batch.frame.columns
    found = [
        None
        if (noun, name) == ("rating", "none")
        else find_column(name, present, reading)
        if name
        else _guess(noun, present, reading)
        for noun, name in given.items()
    ]
    if len(set(names := [name for name in found if name])) < len(names):
        raise ValueError("The user, the item and the rating must be in different columns.")
    columns, origin = _interactions(batch, names, [None, None], reading, Origin())
    model.fit(*columns).origin_ = origin


def add_interactions(model: Recommender, path: str, reading: Reading) -> int:
    """The number of rows. The columns are named as at `fit`, or for a model from Python are in order."""
    reading.expected = model.origin_.columns
    batch, count = whole(path, reading), 2 + (model.rating_ is not None)
    names = [
        find_column(name, batch.frame.columns, reading) for name in model.origin_.columns or "123"[:count]
    ]
    known: list[Array | None] = [model.users_, model.items_]
    columns, _ = _interactions(batch, names, known, reading, dataclasses.replace(model.origin_, units={}))
    model.add(*columns)
    return len(columns[0])


def as_known(words: list[str], ids: Array) -> list[Any]:
    """Ids that were typed, as the model holds them."""
    known = {as_word(own): own for own in ids.tolist()}
    return [known.get(word.strip(), word) for word in words]


def _in_polars(model: Recommender) -> Recommender:
    model._fitted = dataclasses.replace(model._state(), library="polars")
    return model


def similar_to(model: Recommender, items: list[str], n: int) -> Iterator[pl.DataFrame]:
    yield _in_polars(model).similar_items(as_known(items, model.items_), n)


def recommendations(
    model: Recommender, users: list[str] | None, liked: list[str] | None, n: int, explain: int
) -> Iterator[pl.DataFrame]:
    model, history = _in_polars(model), liked and as_known(liked, model.items_)
    asked: Any = (
        list(dict.fromkeys(as_known(users, model.users_))) if users else None if history else model.users_
    )
    step = _LINES_AT_ONCE // (n * (1 + explain)) + 1
    for batch in (
        [None] if asked is None else (asked[first : first + step] for first in range(0, len(asked), step))
    ):
        yield model.recommend(batch, n, history=history or None, explain=explain)
