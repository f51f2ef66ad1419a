"""Finds the header among the first rows of a table, or that there is none."""

import functools
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Sequence

from nearkin.files.words import name_key
from nearkin.tables.values import is_blank_word

_LEADING_ROWS = 60
_FIGURE = re.compile(r"\W{0,3}\d")  # How a number or a date starts.
_BARE = re.compile(r"[-+(]?[\d.,' ]+(?:[eE][-+]?\d+)?\)?")  # A number with no unit.
_NEARLY_ALL = 0.8


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.match(cell))


def _count_up(cells: list[str]) -> bool:
    """As years, wavelengths and positions do."""
    try:
        steps = [later - earlier for earlier, later in itertools.pairwise(map(float, cells))]
    except ValueError:
        return False
    if len(steps) < 2 or min(steps) <= 0:
        return False
    return len(steps) >= 7 or (len(set(steps)) == 1 and (steps[0] <= 10 or float(cells[0]) % steps[0] == 0))


class _Survey:
    """What the columns hold further down."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._copies = Counter(map(tuple, rows))
        columns = list(itertools.zip_longest(*rows, fillvalue=""))
        self._counts = list(map(Counter, columns))
        later = [
            [cell for cell in column[len(rows) // 2 :][:50] if not is_blank_word(cell)] for column in columns
        ]
        self._figures = [sum(map(is_figure, cells)) > _NEARLY_ALL * len(cells) for cells in later]
        self._bare = [all(map(_BARE.fullmatch, cells)) for cells in later]
        self._repeating = [2 * len(set(cells)) < len(cells) for cells in later]
        self._counting = sum(_count_up(self._figures_of(row)) for row in rows[-3:]) > 0

    def _figures_of(self, row: list[str]) -> list[str]:
        return [
            cell for cell, figures in zip(row, self._figures, strict=False) if figures and is_figure(cell)
        ]

    def recurring(self, row: list[str]) -> list[bool]:
        """Which cells other rows have too. A header may be repeated whole."""
        copies = self._copies[tuple(row)] if any(self._figures) else 1 + (self._copies[tuple(row)] > 1)
        return [counts[cell] > copies for cell, counts in zip(row, self._counts, strict=False)]

    def oddness(self, row: list[str]) -> float:
        """Above 0 for a row that is unlike the data, and below 0 for one that is like it."""
        labels, total = _count_up(self._figures_of(row)) and not self._counting, 0.0
        for cell, figures, bare, repeating, recurs in zip(
            row, self._figures, self._bare, self._repeating, self.recurring(row), strict=False
        ):
            if is_blank_word(cell):
                continue
            if figures:
                fits = bool(_BARE.fullmatch(cell)) if bare else is_figure(cell)
                total += 1 if not fits else 0.5 if labels else -1  # Data may count up by chance.
            else:
                total += -1 if recurs else 0.5 * repeating
        return total


def find_header(rows: list[list[str]], expected: Sequence[str]) -> tuple[int | None, int]:
    """The positions of the header and the first row of data. Cells are trimmed, and no row is blank."""
    filled = [sum(map(bool, row)) for row in rows]
    usual, survey = statistics.median_high(filled[len(rows) // 2 :]), _Survey(rows)
    full = [place for place in range(min(len(rows), _LEADING_ROWS)) if 2 * filled[place] >= usual]
    keys = {name_key(name) for name in expected if not is_figure(name)}

    def known(row: list[str]) -> int:
        return sum(
            name_key(cell) in keys and not recurs
            for cell, recurs in zip(row, survey.recurring(row), strict=True)
        )

    oddness = functools.cache(lambda place: survey.oddness(rows[place]))
    data = next((place for place in full if oddness(place) < 0 and 3 * filled[place] > 2 * usual), len(rows))
    above = [place for place in full if place < data and oddness(place) >= 0]
    named = {place: count for place in full if keys and (count := known(rows[place]))}
    if candidates := list(named) or above:
        # A first cell may be blank, above row names.
        best = max(candidates, key=lambda own: (named.get(own), oddness(own), len({*rows[own][1:]} - {""})))
        return best, best + 1
    # Only a row that has no figure, or is too short to be data, can be a title.
    width = statistics.mode(map(len, rows))
    titles = itertools.takewhile(
        lambda row: 2 * sum(map(bool, row)) <= usual and (len(row) < width or not any(map(is_figure, row))),
        rows,
    )
    return None, len(list(titles))
