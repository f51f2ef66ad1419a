"""Most columns of numbers are written just as a program would write them, and can all be read at once."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from nearkin.files.numbers import LIKE_THOUSANDS

_GLANCE = 500


class PlainNumbers(NamedTuple):
    values: pl.Series
    pointed: bool  # Some cell shows that the decimal mark is a point.
    coded: bool  # Some cell may be a code, and none is plainly a measurement.


def _cast(columns: Iterable[pl.Series], dtype: type[pl.DataType]) -> dict[str, pl.Series]:
    """Those that lose no cell by it."""
    cells = pl.DataFrame(list(columns))
    pairs = zip(cells, cells.cast(dtype, strict=False), strict=True)
    return {own.name: cast for own, cast in pairs if cast.null_count() == own.null_count()}


def _having(columns: Iterable[pl.Series], marks: pl.Expr) -> set[str]:
    cells = pl.DataFrame(list(columns))
    return {own.name for own in cells.select(marks.any()) if own[0]} if cells.width else set()


def plain_numbers(columns: Mapping[str, pl.Series]) -> dict[str, PlainNumbers]:
    """Of columns of text, those that need no closer look."""
    text, names = pl.all().str, _cast((own.head(_GLANCE) for own in columns.values()), pl.Float64).keys()
    glances = [columns[name].head(_GLANCE) for name in names]
    pointed = _having(glances, text.contains(".", literal=True) & ~text.contains(LIKE_THOUSANDS))
    measured = _having(glances, text.contains(r"^\d+\.\d+$")) & pointed
    whole = _cast(map(columns.__getitem__, names - pointed), pl.Int64)
    floats = _cast(map(columns.__getitem__, names - whole.keys()), pl.Float64)
    unclear = _having(map(columns.__getitem__, floats.keys() - pointed), text.contains(".", literal=True))
    found = {name: own for name, own in (whole | floats).items() if name not in unclear}
    like_code = (text.starts_with("0") & (text.len_bytes() > 1)) | (text.len_bytes() >= 19)
    coded = _having(
        map(columns.__getitem__, found.keys() - measured), like_code & ~text.contains(".", literal=True)
    )
    return {name: PlainNumbers(own, name in pointed, name in coded) for name, own in found.items()}
