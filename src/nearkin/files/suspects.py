"""What is in a table but is not data: totals and notes below it, and a code such as -999 for a blank."""

import dataclasses
import math
import re
from collections import Counter

import polars as pl

from nearkin.files.batch import Batch
from nearkin.files.columns import Converter
from nearkin.files.header import is_figure
from nearkin.files.options import Reading, TableError
from nearkin.tables.values import is_blank_word

_SUMMARY = re.compile(
    r"(?i)\b(?:(?P<mean>average|avg|mean|moyenne|mittelwert|promedio)"
    r"|(?:sub)?tota(?:l|ls|le|al|ux)|s[uo]mm?[ae]?|gesamt\w*|итого?|всего)\b|合計|合计|总计|합계"
)
_NOTE = re.compile(r"(?i)^\W*(sources?|notes?|quelle|printed|generated|exported|updated)\b|^[*©#†].* |: ")
_LEAST_ROWS, _FOOTER_ROWS = 5, 12


def _sums_up(batch: Batch, cells: dict[str, str], reading: Reading) -> bool:
    """Whether a row is named as a total or a mean, or not at all, and the `batch` above bears that out."""
    words = [cell for cell in cells.values() if not is_figure(cell) and not is_blank_word(cell)]
    named, above = _SUMMARY.search(words[0]) if len(words) == 1 else None, batch.frame.height
    if not named and (above < _LEAST_ROWS or words or batch.frame.columns[0] in cells):
        return False
    quiet, matches = Converter(dataclasses.replace(reading, on_note=lambda note: None, _told=set())), []
    for name in (name for name, cell in cells.items() if is_figure(cell)):
        column = pl.concat([batch.frame[name].cast(pl.String), pl.Series([cells[name]])]).to_frame()
        try:
            numbers = quiet.convert(Batch.counted(column, 1), {name: "number"})[name]
        except TableError:
            continue
        if numbers.dtype.is_numeric() and numbers[-1] and (numbers[:-1] != 0).sum() > 1:
            total, count = numbers[:-1].cast(pl.Float64).sum(), numbers[:-1].count()
            expected, slack = (total / count, 0.02) if named and named["mean"] else (total, 1e-3)
            matches.append(math.isclose(expected, numbers[-1], rel_tol=slack))
    return any(matches) and bool(named or all(matches))


def _is_note(batch: Batch, cells: dict[str, str]) -> bool:
    name = batch.frame.columns[0]
    if batch.frame.width < 3 or list(cells) != [name] or not _NOTE.search(cells[name]):
        return False
    return 10 * sum(bool(_NOTE.search(str(own))) for own in batch.frame[name].head(100)) < batch.frame.height


def without_footer(batch: Batch, reading: Reading) -> Batch:
    """Without the last rows, if they all are totals, means or notes."""
    height = batch.frame.height
    rows = [
        {name: str(cell) for name, cell in row.items() if cell is not None}
        for row in batch.frame.tail(_FOOTER_ROWS).to_dicts()
    ]
    for count in range(min(len(rows), height - 2), 0, -1):
        above = batch.slice(0, height - count)
        if all(_is_note(above, own) or _sums_up(above, own, reading) for own in rows[-count:]):
            reading.tell(f"left out {reading.lines(batch.lines[-count:].to_list())}, as totals or notes.")
            return above
    return batch


def point_out_blank_codes(frame: pl.DataFrame, reading: Reading) -> None:
    """A negative whole number that repeats far below all the others. Only the user can know what it means."""
    columns: Counter[float] = Counter()
    for column in frame.select(pl.selectors.numeric()):
        least = column.min()
        if isinstance(least, int | float) and least <= -9 and least % 1 == 0 and (column == least).sum() > 2:
            columns[least] += int(column.is_between(least, least / 2, closed="right").sum() == 0)
    for code, count in columns.items():
        if count > 1 or (count and set(str(int(-code))) == {"9"}):
            reading.tell(
                f"{code:g} lies far below the other values in {count} column{'s' * (count > 1)}, and is read "
                f"as a number. If it marks a blank, pass {reading.flag('missing', [int(code)])}."
            )
