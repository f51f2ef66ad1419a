"""Some rows of a file, as they were written."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class Batch(NamedTuple):
    frame: pl.DataFrame
    lines: pl.Series  # Where each row starts, counting from 1.

    @classmethod
    def counted(cls, frame: pl.DataFrame, first: int) -> "Batch":
        return cls(frame, pl.int_range(first, first + frame.height, eager=True))

    def filter(self, kept: pl.Series) -> "Batch":
        return Batch(self.frame.filter(kept), self.lines.filter(kept))

    def slice(self, first: int, length: int) -> "Batch":
        return Batch(self.frame.slice(first, length), self.lines.slice(first, length))


def made_up_name(position: int) -> str:
    return f"column_{position + 1}"


def plain_name(name: str) -> str:
    """polars would take `*` or `^a$` for a pattern of names."""
    return f"{name}_" if _PATTERN.fullmatch(name) else name


def with_plain_names(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.clone()
    frame.columns = list(map(plain_name, frame.columns))
    return frame


def as_text(cell: Any) -> str:
    """A workbook's cell."""
    if isinstance(cell, dt.timedelta):
        cell = cell.total_seconds()
    return (
        str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63 else str(cell)
    )


def series_of(name: str, cells: Sequence[Any]) -> pl.Series:
    """Numbers if all the cells are, or else text. An empty one is null."""
    kinds = set(map(type, cells))
    if kinds <= {str}:
        return pl.Series(name, cells, pl.String).replace("", None)
    if kinds <= {float, int, str} and not any(cell for cell in cells if type(cell) is str):
        return narrowed(pl.Series(name, [None if cell == "" else cell for cell in cells], pl.Float64))
    # A true 1.234 must not pass for a thousand and more, as the text beside it might.
    return series_of(
        name,
        [
            as_text(cell) + "0" * bool(type(cell) is float and _LIKE_THOUSANDS.fullmatch(str(cell)))
            for cell in cells
        ],
    )


def narrowed(numbers: pl.Series) -> pl.Series:
    """As integers, if they all are."""
    return (
        numbers.cast(pl.Int64) if ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all() else numbers
    )
