"""Fills the blanks of a file, and leaves its other cells as they were written."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable

import polars as pl

from nearkin.files.dates import as_days
from nearkin.models.imputing.imputer import TableImputer
from nearkin.tables.filling import Fill, filled_column, spelled
from nearkin.tables.frames import as_table
from nearkin.tasks.feeding import Fed
from nearkin.tasks.predicting import as_typed

_AFFIXED = re.compile(r"([^\d.,+-]*)\+?(\d[\d.,' ]*?)( ?[^\d.,' ][^.,]*\.?|)")
_EXAMPLES = 200


def _style(written: pl.Series, read: pl.Series) -> Callable[[float], str]:
    """Spells a number with the decimal mark, the unit and the scale that the column's own cells show."""
    shown = (read > 0).fill_null(False) & written.str.contains(r"[^\d.eE+\- ]")
    for cell, value in zip(written.filter(shown)[:_EXAMPLES], read.filter(shown), strict=False):
        if not (parts := _AFFIXED.fullmatch(cell.strip())):
            continue
        before, digits, after = parts.groups()
        for mark, scale in ((mark, scale) for scale in (1, 100) for mark in ".,"):
            number = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
            if number.count(".") < 2 and math.isclose(float(number), value * scale):
                return lambda own: before + spelled(own * scale).replace(".", mark) + after
    return spelled


def _rounded(fill: Fill, span: float) -> Fill:
    """To whole numbers if the column has only those, and else to a millionth or so of its range."""
    if not (fill.whole or span):
        return fill
    return fill._replace(values=fill.values.round(0 if fill.whole else 6 - math.ceil(math.log10(span))))


def _as_written(written: pl.Series, read: pl.Series, fill: Fill) -> pl.Series:
    spell = _style(written, read) if fill.values.dtype.kind == "f" and read.dtype.is_numeric() else spelled
    return written.clone().scatter(fill.rows, list(map(spell, fill.values.tolist())))


@dataclasses.dataclass
class Mending:
    imputer: TableImputer
    typed: bool
    rows: int = 0
    filled: Counter[str] = dataclasses.field(default_factory=Counter)

    def mend(self, fed: Fed) -> pl.DataFrame:
        columns = (as_typed(fed) if self.typed else fed.written.frame).to_dict()
        spans = {own.name: own.high - own.low for own in self.imputer._schema().fields}
        for field, fill in self.imputer.fills(as_table(fed.X)).items():
            name, read = fed.sources[field], fed.X[field]
            fill = _rounded(fill, spans[field]) if fill.values.dtype.kind == "f" else fill
            self.filled[name] += len(fill.rows)
            if columns[name].dtype == pl.String:
                columns[name] = _as_written(columns[name], read, fill)
            else:
                columns[name] = as_days(filled_column(read, name, fill))
        return pl.DataFrame(columns)

    def explain(self, fed: Fed, top: int) -> pl.DataFrame:
        lines, first = self.imputer.explain(fed.X, top), self.rows
        self.rows += fed.X.height
        return lines.with_columns(
            pl.col("row") + first, pl.col("column", "value", "neighbor_value").cast(pl.String)
        )
