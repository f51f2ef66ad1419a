"""Brings a file's numbers into the units of the file that a model was fitted on."""

from collections.abc import Mapping

import polars as pl

from nearkin.files.options import Reading


class Units:
    """A workbook holds 12% as 0.12, and writes it to a CSV file as 12%, which is read as 12.

    Where only one of the two files has the sign, the model's `ranges` tell which scale is meant.
    """

    def __init__(
        self, known: Mapping[str, str], ranges: Mapping[str, tuple[float, float]], reading: Reading
    ) -> None:
        self._known, self._ranges, self._reading = known, ranges, reading
        self._rescaled: dict[str, bool] = {}  # Every batch must be read alike.

    def convert(self, column: pl.Series, unit: str | None) -> pl.Series:
        name, known = column.name, self._known.get(column.name)
        if name not in self._ranges or unit == known or not (column.dtype.is_numeric() and column.count()):
            return column
        if "%" not in (unit, known):
            if unit:
                self._reading.tell(f"column {name!r} is in {unit!r}, and the model's is taken to be too.")
            return column
        other = column / 100 if unit else column * 100.0
        if name not in self._rescaled:
            self._rescaled[name] = self._misfit(other) < self._misfit(column)
            self._reading.tell(
                f"column {name!r} is in percent {'here' if unit else 'in the model'} but not "
                f"{'in the model' if unit else 'here'}. To fit the model's range, 50% is taken for "
                f"{0.5 if self._rescaled[name] else 50}."
            )
        return other if self._rescaled[name] else column

    def _misfit(self, values: pl.Series) -> tuple[int, float]:
        """How many are far out of range, and by what factor their size differs from the usual."""
        low, high = self._ranges[values.name]
        outside = ~values.is_between(low - (high - low) / 2, high + (high - low) / 2)
        size, usual = float(values.abs().sum()) / values.count(), (abs(low) + abs(high)) / 2
        return int(outside.sum()), max(size, usual) / (min(size, usual) or 1e-300)
