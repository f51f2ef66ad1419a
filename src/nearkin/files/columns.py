"""Turns a batch's cells into numbers, dates, booleans and words."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from nearkin.files.batch import Batch, narrowed
from nearkin.files.categories import Categories
from nearkin.files.conventions import Conventions, Readings
from nearkin.files.dates import as_days, from_counts, read_dates, read_iso, read_times
from nearkin.files.numbers import read_numbers
from nearkin.files.options import Reading, TableError
from nearkin.files.plain import PlainNumbers, plain_numbers
from nearkin.files.spellings import Spellings
from nearkin.tables.origin import Origin
from nearkin.tables.roles import FEW_VALUES, ID_NAME, are_strays
from nearkin.tables.values import TRUTHS

_CODE = r"^(?:0\d+|\d{19,})$"  # Read as a number, it would lose its zeros or its last digits.
_DATE_NAME = re.compile(r"(?i)(^|(?<!to)[\W_])date($|[\W_])|_at$")
_TWO_NUMBERS = re.compile(r"-?[\d.]+ +-?[\d.]+")
_ANSWERS = TRUTHS | dict.fromkeys(["yes", "y", "t", "1"], 1.0) | dict.fromkeys(["no", "n", "f", "0"], 0.0)
_MEASURE = r"^\D{0,8}\d+[.,]\d+\D{0,8}$"
_FIGURE_ROLES = (None, "number", "boolean", "date")
_KINDS = {"decimal": "numbers", "dates": "dates"}


class Converter:
    """For the batches of one file. A column's role is as in a model, or a list of its words."""

    def __init__(self, reading: Reading, origin: Origin | None = None) -> None:
        self._reading, self._origin = reading, origin or Origin()
        self.missing = list(dict.fromkeys([*self._origin.missing, *reading.options.missing]))
        self.conventions = Conventions(reading, self._origin.habits)
        self.units: dict[str, str] = {}
        self._categories = Categories(reading)
        marks = pl.Series(self.missing, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        self._missing_numbers = marks.drop_nulls().to_list()

    def origin(self, target: str | None, columns: list[str]) -> Origin:
        """What a model should remember of this file."""
        return Origin(target, columns, self.conventions.found(), self.missing, self.units)

    def convert(self, batch: Batch, roles: Mapping[str, str | Sequence[str]]) -> pl.DataFrame:
        """The role of any other column is inferred."""
        texts = {own.name: own for own in batch.frame if own.dtype == pl.String}
        plain = plain_numbers({name: own for name, own in texts.items() if roles.get(name) in _FIGURE_ROLES})
        drafts = [
            self._draft(own, batch.lines, roles.get(own.name), plain.get(own.name)) for own in batch.frame
        ]
        for draft in drafts:
            if isinstance(draft, Readings):
                self.conventions.learn(draft)
        columns = [self._settle(own, roles) if isinstance(own, Readings) else own for own in drafts]
        return pl.DataFrame([self._finish(own, batch.lines, roles.get(own.name)) for own in columns])

    def _draft(
        self,
        column: pl.Series,
        lines: pl.Series,
        role: str | Sequence[str] | None,
        plain: PlainNumbers | None,
    ) -> pl.Series | Readings:
        if isinstance(role, list) and (
            column.dtype.is_numeric() or column.dtype in (pl.Categorical, pl.Enum, pl.Boolean)
        ):
            column = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
        if role == "ignore" or column.dtype != pl.String:
            return column
        if plain and self._accepts(plain, role):
            return plain.values
        if role in (None, "date") and not (plain or self.missing) and (dates := read_iso(column)) is not None:
            return dates
        spellings = Spellings.of(column, lines, self.missing)
        if role in _FIGURE_ROLES and (draft := self._as_figures(spellings, role)) is not None:
            return draft
        return self._categories.read(spellings, role)

    def _accepts(self, plain: PlainNumbers, role: object) -> bool:
        name = plain.values.name
        if (plain.coded and not role) or (
            plain.pointed and not self.conventions.allows("decimal", name, ".")
        ):
            return False
        if plain.pointed:
            self.conventions.show("decimal", name, ".")
        return True

    def _as_figures(self, words: Spellings, role: object) -> pl.Series | Readings | None:
        """None if the column is words."""
        spellings = words.as_figures()
        cells, filled = spellings.cells, spellings.cells.drop_nulls()
        if not len(filled):
            return spellings.spread(cells.cast(pl.Float64)) if role else None
        truths = _ANSWERS if role == "boolean" else TRUTHS
        if filled.str.to_lowercase().is_in(list(truths)).all() and role != "date":
            return spellings.spread(cells.str.to_lowercase().is_in([own for own in truths if truths[own]]))
        if not role and (filled.str.contains(r"\d").sum() * 2 < len(filled) or self._are_codes(spellings)):
            return None
        candidates = []
        if role != "date" or filled.str.contains(r"^[\d.,]+$").all():
            by_mark, unit = read_numbers(cells, bool(role))
            candidates.append(Readings(spellings, "decimal", by_mark))
        if role in (None, "date") and all(len(self._strays(own)[0]) for own in candidates):
            candidates.append(Readings(spellings, "dates", read_dates(cells)))
        best = min(candidates, key=lambda own: len(self._strays(own)[0]))
        strays, marks = self._strays(best)
        if len(strays) and role != "date" and (times := read_times(cells)).null_count() == cells.null_count():
            # A model reads seconds far sooner than Python's times.
            return spellings.spread(times.to_physical() / 1e9 if role else times)
        if len(strays) and not role and not self._are_mistakes(best, marks):
            return None
        if best.topic == "decimal" and unit:
            self._check_unit(spellings, unit)
        elif best.topic == "decimal" and (whole := cells.cast(pl.Int64, strict=False)).count() == len(filled):
            return spellings.spread(whole)  # Floats would round long ids.
        return best

    @staticmethod
    def _strays(readings: Readings) -> tuple[pl.Series, pl.Series]:
        """The cells that the best convention cannot read, and a mark on each."""
        values, cells = min(readings.values.values(), key=pl.Series.null_count), readings.spellings.cells
        marks = values.is_null() & cells.is_not_null()
        return cells.filter(marks), marks

    def _are_codes(self, spellings: Spellings) -> bool:
        """Days, months and hours are padded too, but they are short and they repeat."""
        name, cells = spellings.name, spellings.cells.drop_nulls()
        padded = cells.filter(cells.str.contains(_CODE))
        if not len(padded) or cells.str.contains(r"^\d+[.,]\d+$").any():
            return False
        repeating = 2 * len(cells) <= len(spellings.codes)
        if (cells.str.len_bytes() <= 2).all() and repeating and not ID_NAME.search(name):
            return False
        if repeating and not ID_NAME.search(name):
            self._reading.tell(
                f"column {name!r} has codes such as {min(padded)!r}, so it is read as categories. If they "
                f"are numbers, pass {self._reading.flag('roles', {name: 'number'})}."
            )
        return True

    def _are_mistakes(self, readings: Readings, marks: pl.Series) -> bool:
        """Whether the marked cells spoil a column of figures. If not, it is words, and the user is told."""
        spellings, reading = readings.spellings, self._reading
        name, filled = spellings.name, spellings.cells.is_not_null()
        good = spellings.cells.filter(filled & ~marks)
        rows, filled_rows = (int(spellings.counts.filter(own).sum()) for own in (marks, filled))
        measured = len(good) > FEW_VALUES or (
            good.str.contains(r"\d[-/.,]\d").any() and 2 * rows < filled_rows
        )
        if measured and are_strays(name, int(marks.sum()), rows, filled_rows):
            return True
        affixed = spellings.cells.filter(spellings.cells.str.contains(_MEASURE))
        if len(affixed) > max(FEW_VALUES, 0.9 * spellings.cells.count()) and not len(good):
            reading.tell(
                f"column {name!r} is read as words, such as {min(affixed)!r}. If it is numbers, take out the "
                "text around them."
            )
        elif len(good) > 1 and (4 * len(good) >= filled.sum()) and not ID_NAME.search(name):
            lines, cells = spellings.where(marks)
            reading.tell(
                f"column {name!r} has {_KINDS[readings.topic]}, but is read as categories, since it also has "
                f"{cells[0]!r} ({reading.lines(lines[:1])}). If that is a blank, pass "
                f"{reading.flag('missing', cells[:1])}."
            )
        return False

    def _check_unit(self, spellings: Spellings, unit: str) -> None:
        known = self.units.setdefault(spellings.name, self._origin.units.get(spellings.name, unit))
        if known != unit:
            lines = spellings.where(spellings.cells.is_not_null())[0]
            raise self._reading.refusal(
                f"column {spellings.name!r} is in {unit!r}, not {known!r}.", lines[:1]
            )

    def _settle(self, readings: Readings, roles: Mapping[str, object]) -> pl.Series:
        spellings, values = readings.spellings, self.conventions.choose(readings)
        if (marks := values.is_null() & spellings.cells.is_not_null()).any():
            raise self._stray_error(spellings, marks, _KINDS[readings.topic], spellings.name not in roles)
        pointed = readings.topic == "dates" or spellings.cells.str.contains(r"[.,]0{0,2}$").any()
        return spellings.spread(values if pointed else narrowed(values))

    def _stray_error(self, spellings: Spellings, marks: pl.Series, kind: str, inferred: bool) -> TableError:
        reading, (lines, cells) = self._reading, spellings.where(marks)
        cause = f"column {spellings.name!r} holds {kind}, but here it has {cells[0][:60]!r}."
        if _TWO_NUMBERS.fullmatch(cells[0]):  # Blanking it would leave the rest of its row shifted.
            return reading.refusal(
                f"{cause} Is a separator missing? Correct that, or pass {reading.skipping(lines)}.", lines
            )
        words = f", or {reading.flag('roles', {spellings.name: 'category'})}" * inferred
        return reading.refusal(
            f"{cause} Correct that, or pass {reading.skipping(lines)}, or "
            f"{reading.flag('missing', [cells[0][:60]])} to read it as a blank{words}.",
            lines,
        )

    def _finish(self, column: pl.Series, lines: pl.Series, role: object) -> pl.Series:
        if role == "ignore":
            return column
        if column.dtype.is_float() and column.is_nan().any():
            column = column.fill_nan(None)
        if column.dtype.is_numeric() and self._missing_numbers:
            column = column.set(column.cast(pl.Float64).is_in(self._missing_numbers).fill_null(False), None)
        dated = role == "date" or (not role and _DATE_NAME.search(column.name))
        if dated and column.dtype.is_numeric() and column.count():
            if (moments := from_counts(column, bool(role))) is None and role:
                cause = f"column {column.name!r} must hold dates, but it has {column.drop_nulls()[0]}."
                raise self._reading.refusal(cause, [lines.filter(column.is_not_null())[0]])
            if moments is not None and not role:
                self._reading.tell(
                    f"column {column.name!r} was read as a spreadsheet's day numbers. If they are not dates, "
                    f"pass {self._reading.flag('roles', {column.name: 'number'})}."
                )
            column = column if moments is None else moments
        return column if role else as_days(column)
