"""CSV and its kin.

polars reads each block whose lines are all plain rows of the table. It pads a short row without a word and
has no line numbers, so any other block goes through Python's `csv`.
"""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from nearkin.files.batch import Batch
from nearkin.files.dialect import find_separator
from nearkin.files.layout import SAMPLE_ROWS, Layout, Record, wanted
from nearkin.files.options import Reading

MAX_FIELD = 2**24
_SAMPLE_CHARACTERS = 2**20


def parse(text: str, separator: str, first: int, more: bool) -> tuple[list[Record], str]:
    """The records in some whole lines; and if `more` lines follow, the text of one that has not ended."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    lines = text.split("\n")[:-1]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    records, done = [], 0
    while done < len(lines):
        start, feed = done, (lines[number] + "\n" for number in range(done, len(lines)))
        reader = csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                records.append(Record(first + done, cells))
                done = start + reader.line_num
        except csv.Error:
            if more and start + reader.line_num == len(lines):
                return records, "".join(line + "\n" for line in lines[done:])
            # A stray quote must not swallow the lines below it.
            escape = "\\" if '\\"' in lines[done] else None  # As MySQL writes a quote.
            cells = next(
                csv.reader([lines[done]], delimiter=separator, skipinitialspace=True, escapechar=escape)
            )
            records.append(Record(first + done, cells))
            done += 1
    return records, ""


def _count(data: bytes, character: str) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def parse_plain(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """The cells, if each line is one row of this width and has no quotes but those around a whole field."""
    if separator == " ":
        return None
    schema, data = dict.fromkeys(map(str, range(width)), pl.String), text.encode()
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except (pl.exceptions.PolarsError, ValueError):
        return None
    separators, quoted = _count(data, separator), b'"' in data
    if quoted:
        opening = data.startswith(b'"') + data.count(b'\n"') + data.count(f'{separator}"'.encode())
        closing = data.count(b'"\n') + data.count(f'"{separator}'.encode())
        if not 2 * opening == 2 * closing == _count(data, '"') or any(
            cells.select(pl.all().str.contains('"', literal=True).any()).row(0)
        ):
            return None
        separators -= sum(cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    if cells.height != _count(data, "\n") or separators != cells.height * (width - 1):
        return None
    return cells.select(pl.all().replace("", None)) if quoted else cells


def _head(text: str) -> str:
    """Enough whole lines to find the layout."""
    end = re.match(
        rf"\s*(?:.*\n){{0,{SAMPLE_ROWS}}}", text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    )
    return end[0] if end else text


def _row_names(head: str, separator: str) -> str:
    """The name to put before a header that has none for its quoted row names, as R writes them."""
    lines = head.split("\n")[:-1][:20]
    if len(lines) < 2 or not all(line.startswith('"') for line in lines):
        return ""
    header, *rows = csv.reader(lines, delimiter=separator)
    named = {len(row) - len(header) for row in rows} == {1} and any(row[-1] for row in rows)
    return f"rownames{separator}" * (named and len({row[0] for row in rows}) == len(rows))


def _point_out_swallowed(records: list[Record], width: int, reading: Reading) -> None:
    """Two stray quotes make one valid cell of all the rows between them."""
    separator = str(reading.separator)
    for own, later in itertools.pairwise([*records, Record(-1, [])]):
        lines = [] if later.line == own.line + 1 else separator.join(own.cells).split("\n")
        if lines[1:] and {line.count(separator) + 1 for line in lines} == {width} != {1}:
            reading.tell(
                f"a quote makes one row of lines {own.line} to {own.line + len(lines) - 1}, though each "
                "looks like a row. If it is a stray quote, take it out.",
                "swallowed",
            )


def read_delimited(blocks: Iterator[str], reading: Reading) -> Iterator[Batch]:
    text, line, skip = next(blocks, ""), 1, reading.options.skip
    if hint := re.match(r'"?sep=([ -~\t])"?[,;\t]*\n', text):  # Excel's own first line.
        text, line = text[hint.end() :], 2
    head = _head(text)
    if not (lines := [own for own in head.split("\n") if own.strip()][:100]):
        raise reading.refusal("is empty.")
    reading.separator = separator = reading.options.separator or (hint[1] if hint else find_separator(lines))
    text, head = (_row_names(head, separator) + own for own in (text, head))
    layout = Layout(wanted(parse(head, separator, line, head != text)[0], skip), reading)
    text, line, rest = text.split("\n", layout.first_line - line)[-1], layout.first_line, ""
    for block in itertools.chain([text], blocks, [""]):
        if not (text := rest + block):
            continue
        cells, rest = parse_plain(text, separator, layout.width), ""
        if cells is None or (batch := layout.arrange_plain(cells, line)) is None:
            records, rest = parse(text, separator, line, bool(block))
            _point_out_swallowed(records, layout.width, reading)
            batch = layout.arrange(wanted(records, skip))
        line += text.count("\n") - rest.count("\n") if cells is None or rest else cells.height
        yield batch
