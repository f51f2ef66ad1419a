"""Settles what 1,234 and 03/04/2020 mean, from the cells that can mean only one thing."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from nearkin.files.dialect import ONE_COLUMN
from nearkin.files.options import Reading
from nearkin.files.spellings import Spellings

_MANY = 10


class Readings(NamedTuple):
    """A column's distinct cells under each convention of a `topic`: "decimal" or "dates"."""

    spellings: Spellings
    topic: str
    values: dict[str, pl.Series]

    def fitting(self) -> list[str]:
        """The conventions that read the most cells."""
        least = min(own.null_count() for own in self.values.values())
        # One cell with a comma is likelier a slip than proof that many others are in thousands.
        if self.topic == "decimal" and self.values["."].null_count() == least + 1:
            least += (self.values["."] != self.values[","]).sum() >= _MANY
        return [name for name, own in self.values.items() if own.null_count() <= least]


class Conventions:
    """What the user says comes first. Then a column's own cells, the file's other columns, and `habits`."""

    def __init__(self, reading: Reading, habits: Mapping[str, str]) -> None:
        self._reading, self._habits = reading, habits
        self._shown: dict[str, set[str]] = {"decimal": set(), "dates": set()}
        self._chosen: dict[str, str] = {}  # By column, since every batch must be read alike.

    def found(self) -> dict[str, str]:
        shown = {topic: min(own) for topic, own in self._shown.items() if len(own) == 1}
        given = {topic: own for topic in self._shown if (own := getattr(self._reading.options, topic))}
        return shown | given | ({"separator": self._reading.separator} if self._reading.separator else {})

    def _habit(self, topic: str) -> str | None:
        """A file with another separator was saved under other settings, and may have another decimal mark."""
        separators = {self._reading.separator, self._habits.get("separator")} - {None, ONE_COLUMN}
        return None if topic == "decimal" and len(separators) > 1 else self._habits.get(topic)

    def show(self, topic: str, column: str, convention: str) -> None:
        self._shown[topic].add(self._chosen.setdefault(column, convention))

    def allows(self, topic: str, column: str, convention: str) -> bool:
        return (getattr(self._reading.options, topic) or self._chosen.get(column, convention)) == convention

    def learn(self, readings: Readings) -> None:
        if len(readings.values) > 1 and len(fitting := readings.fitting()) == 1:
            self.show(readings.topic, readings.spellings.name, fitting[0])

    def choose(self, readings: Readings) -> pl.Series:
        (spellings, topic, values), fitting = readings, readings.fitting()
        if (known := getattr(self._reading.options, topic) or self._chosen.get(spellings.name)) in values:
            return values[known]
        differing = pl.select(
            pl.any_horizontal(values[own].ne_missing(values[fitting[0]]) for own in fitting)
        )
        if not differing.to_series().any():
            return values[fitting[0]]
        conflicting = len(self._shown[topic]) > 1
        chosen = self.found().get(topic) or (None if conflicting else self._habit(topic))
        if chosen not in fitting:
            chosen = self._presume(readings, fitting, differing.to_series())
        self._chosen[spellings.name] = chosen
        return values[chosen]

    def _presume(self, readings: Readings, fitting: list[str], differing: pl.Series) -> str:
        reading, (spellings, topic, _) = self._reading, readings
        lines, (cell, *_) = spellings.where(differing)
        if topic == "dates":
            choices = " or ".join(reading.flag("dates", own) for own in fitting)
            cause = (
                f"the order of day and month in {cell!r}, in column {spellings.name!r}, is not clear. Pass "
                f"{choices}."
            )
            raise reading.refusal(cause, lines[:1])
        has_comma = (
            spellings.cells.filter(differing).str.contains(",", literal=True).sum() * 2 > differing.sum()
        )
        if not has_comma and reading.separator != ";":
            return "."
        if reading.separator == ",":
            reading.tell(
                f"read the comma in {cell!r} as parting thousands. If it is a decimal mark, pass "
                f"{reading.flag('decimal', ',')}.",
                "thousands",
            )
            return "."
        raise reading.refusal(
            f"{cell!r}, in column {spellings.name!r}, could have a decimal mark or be in thousands. Name the "
            f"decimal mark: {reading.flag('decimal', '.')} or {reading.flag('decimal', ',')}.",
            lines[:1],
        )
