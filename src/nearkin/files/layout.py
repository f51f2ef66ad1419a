"""Which rows and columns of a text file or a sheet are its table."""

import statistics
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import polars as pl

from nearkin.files.batch import Batch, as_text, made_up_name, plain_name, series_of
from nearkin.files.header import find_header
from nearkin.files.options import Reading
from nearkin.files.words import SPACES, tidy_name

SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 50_000
FILLER = SPACES + ",;"  # A second saving, with another separator, pads rows with it.


class Record(NamedTuple):
    line: int
    cells: list[Any]


def _is_filled(cell: Any) -> bool:
    return type(cell) is not str or bool(cell.strip(FILLER))


def _trimmed(cells: list[Any]) -> list[str]:
    return [own.strip(FILLER) and own.strip(SPACES) if type(own) is str else as_text(own) for own in cells]


def wanted(records: Iterable[Record], skip: Collection[int]) -> list[Record]:
    """Without those that are blank or were asked to be left out."""
    return [own for own in records if own.line not in skip and any(map(_is_filled, own.cells))]


def distinct_names(names: Iterable[str]) -> list[str]:
    """A repeat gets _2 after it, and so on."""
    names, counts = list(names), dict[str, int]()
    taken = set(names)
    for place, name in enumerate(names):
        while name in counts and names[place] in taken:
            counts[name] += 1
            names[place] = f"{name}_{counts[name]}"
        counts.setdefault(name, 1)
        taken.add(names[place])
    return names


class Layout:
    """Found from the first `records`, which are all `wanted`."""

    def __init__(self, records: list[Record], reading: Reading) -> None:
        if not records:
            raise reading.refusal("is empty.")
        self._reading = reading
        sample = records[: max(_SAMPLE_CELLS // len(records[-1].cells), 100)][:SAMPLE_ROWS]
        place, first = self._find([_trimmed(own.cells) for own in sample], [own.line for own in sample])
        if first >= len(records):
            raise reading.refusal("has a header, but no rows.")
        reading.headed, self.first_line = place is not None, records[first].line
        self.header = [] if place is None else _trimmed(records[place].cells)
        if titles := [own.line for own in records[: first - reading.headed]]:
            reading.tell(
                f"left out {reading.lines(titles)}, above the table. If the header is there, pass "
                f"{reading.flag('header_line', titles[-1])}."
            )
        self.width = statistics.mode(len(own.cells) for own in records[first : first + SAMPLE_ROWS])
        self._choose_columns(records[first:], _trimmed(records[place - 1].cells) if place else [])

    def _find(self, rows: list[list[str]], lines: list[int]) -> tuple[int | None, int]:
        reading = self._reading
        if (given := reading.options.header_line) is None:
            place, first = find_header(rows, reading.expected)
            if place is None:
                reading.tell(
                    f"{reading.unit} {lines[first]} looks like data, so there is no header. If it is one, "
                    f"pass {reading.flag('header_line', lines[first])}."
                )
            return place, first
        if given and given not in lines:
            raise reading.refusal(
                f"has no header at {reading.unit} {given}: it is blank, left out or too far down."
            )
        return (lines.index(given), lines.index(given) + 1) if given else (None, 0)

    def _choose_columns(self, records: list[Record], above: list[str]) -> None:
        """Those that have a name or a value. Without a header, also the empty ones between them."""
        names = dict(enumerate(map(tidy_name, self.header)))
        self.places = [
            place
            for place in range(len(self.header) or self.width)
            if names.get(place) or any(any(map(_is_filled, own.cells[place : place + 1])) for own in records)
        ]
        if not self.header:
            self.places = list(range(self.places[0], self.places[-1] + 1))
        merged = dict(enumerate(map(tidy_name, above))) if sum(map(bool, above)) > 1 else {}
        given = [names.get(own) or merged.get(own) or made_up_name(at) for at, own in enumerate(self.places)]
        given = list(map(plain_name, given))
        self.names = distinct_names(given)
        if changed := [new for old, new in zip(given, self.names, strict=True) if old != new]:
            self._reading.tell(f"columns that repeat a name were numbered, as in {changed[0]!r}.")

    def _without_headers(self, records: list[Record]) -> list[Record]:
        """Tables are often stacked, each under its own title and the same header."""
        place = next((place for place, name in enumerate(self.header) if name), None)
        if place is None:
            return records
        dropped = []
        for number, (line, cells) in enumerate(records):
            alike = place < len(cells) and as_text(cells[place]).strip(SPACES) == self.header[place]
            if alike and list(filter(None, _trimmed(cells))) == list(filter(None, self.header)):
                titled = (
                    number and len(self.places) > 2 and sum(map(_is_filled, records[number - 1].cells)) == 1
                )
                dropped += [records[number - 1].line, line] if titled else [line]
        if dropped:
            self._reading.tell(f"left out {self._reading.lines(dropped)}, where the header comes again.")
        return wanted(records, set(dropped)) if dropped else records

    def _check_widths(self, records: list[Record]) -> None:
        reading, needed = self._reading, self.places[-1] + 1
        gaps = sorted({*range(needed)} - {*self.places})
        table = f"the {'header' if self.header else 'table'} has {needed}"
        if long := [
            own
            for own in records
            if (gaps or len(own.cells) > needed)
            and any(
                map(_is_filled, own.cells[needed:] + [own.cells[gap] for gap in gaps if gap < len(own.cells)])
            )
        ]:
            lines = [own.line for own in long]
            raise reading.refusal(
                f"there are {len(long[0].cells)} fields, with a value outside the columns; {table}. A value "
                f"with {reading.separator!r} in it needs quotes, and each column needs a name. Correct that, "
                f"or pass {reading.skipping(lines)}.",
                lines,
            )
        if not reading.options.ragged and (short := [own for own in records if len(own.cells) < needed]):
            lines = [own.line for own in short]
            raise reading.refusal(
                f"there are too few fields: {len(short[0].cells)}, where {table}. Correct that, or pass "
                f"{reading.skipping(lines)}, or {reading.flag('ragged')} if only blanks at the end are "
                "missing.",
                lines,
            )

    def arrange(self, records: list[Record]) -> Batch:
        """The data among some `wanted` records."""
        records = self._without_headers([own for own in records if own.line >= self.first_line])
        self._check_widths(records)
        needed = self.places[-1] + 1
        rows = [cells if len(cells) >= needed else cells + [""] * needed for _, cells in records]
        columns = list(zip(*rows, strict=False)) or [()] * needed
        frame = pl.DataFrame(
            [series_of(name, columns[own]) for name, own in zip(self.names, self.places, strict=True)]
        )
        return Batch(frame, pl.Series([own.line for own in records], dtype=pl.Int64))

    def arrange_plain(self, cells: pl.DataFrame, first: int) -> Batch | None:
        """The same for a rectangle of text from this line on, or None if a row needs a closer look."""
        columns, last = cells.get_columns(), first + cells.height
        if len(columns) <= self.places[-1] or any(
            first <= line < last for line in self._reading.options.skip
        ):
            return None
        doubtful = cells
        for column in cells.columns:
            if doubtful.height:
                doubtful = doubtful.filter(doubtful[column].str.strip_chars(FILLER).fill_null("") == "")
        name, place = max(zip(self.header, range(len(columns)), strict=False), default=("", 0))
        kept = set(self.places)
        if (
            doubtful.height
            or (name and (columns[place].str.strip_chars(SPACES) == name).any())
            or any(
                (own.str.strip_chars(FILLER) != "").any() for at, own in enumerate(columns) if at not in kept
            )
        ):
            return None
        frame = pl.DataFrame(
            [columns[own].alias(name) for name, own in zip(self.names, self.places, strict=True)]
        )
        return Batch.counted(frame, first)
