"""Refuses a zipped workbook that would take far more memory than its contents call for."""

import io
import itertools
import math
import re
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from nearkin.files.options import Reading

MAX_UNPACKED = 2**31
MAX_ODS_CELLS = 2**25  # A few bytes can stand for any number.
_SMALL_BYTES, _MAX_PACKING = 2**26, 200  # Real sheets pack about tenfold.
_SMALL_AREA, _MAX_SPARSENESS = 2**21, 100
_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,10})"[^>]*+(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^>]*)>")
_ODS_CONTENT = "content.xml"
_ODS_NAME = re.compile(rb'table:name="([^"]*)')
_ODS_REPEATS = re.compile(rb"""-repeated=["'](\d{1,18})""")
_BLOCK_BYTES = 2**22


class _Extent(NamedTuple):
    """Of the cells of a sheet that have a value. A sheet is read as the whole rectangle around them."""

    name: str = ""
    cells: int = 0
    top: float = math.inf
    bottom: int = 0
    left: float = math.inf
    right: int = 0

    def plus(self, cells: int, top: int, bottom: int, left: int, right: int) -> "_Extent":
        rows, columns = (
            (min(self.top, top), max(self.bottom, bottom)),
            (min(self.left, left), max(self.right, right)),
        )
        return _Extent(self.name, self.cells + cells, *rows, *columns)

    def is_sparse(self) -> bool:
        area = self.cells and (self.bottom - self.top + 1) * (self.right - self.left + 1)
        return area > max(_SMALL_AREA, _MAX_SPARSENESS * self.cells)


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := xml.read(_BLOCK_BYTES):
        text, end, rest = (rest[-999:] + block).rpartition(b">")
        yield text + end


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _xlsx_extents(xml: IO[bytes]) -> Iterator[_Extent]:
    extent = _Extent()
    for cells in filter(None, map(_CELL.findall, _whole_tags(xml))):
        rows, columns = (
            [*map(int, {row for _, row in cells})],
            [*map(_column_number, {own for own, _ in cells})],
        )
        extent = extent.plus(len(cells), min(rows), max(rows), min(columns), max(columns))
    yield extent


def _ods_extents(xml: IO[bytes]) -> Iterator[_Extent]:
    """Cells have no addresses there, and one tag can stand for many equal rows or cells."""
    extent, top, bottom, column = _Extent(), 0, 0, 0
    filled: list[tuple[int, int]] = []
    tags = (tag for text in _whole_tags(xml) for tag in _ODS_TAG.findall(text))
    for kind, attributes in itertools.chain(tags, [(b"table", b"")]):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if kind.endswith(b"cell"):
            if b"value" in attributes:
                filled.append((column + 1, repeats))
            column += repeats
            continue
        if filled:
            extent = extent.plus(
                sum(own for _, own in filled) * (bottom - top + 1),
                top,
                bottom,
                filled[0][0],
                sum(filled[-1]) - 1,
            )
        top, bottom, column, filled = bottom + 1, bottom + repeats, 0, []
        if kind == b"table":
            yield extent
            name = _ODS_NAME.search(attributes)
            extent, bottom = _Extent(name[1].decode(errors="replace") if name else ""), 0


def _extents(archive: zipfile.ZipFile) -> Iterator[_Extent]:
    for name in archive.namelist():
        if name == _ODS_CONTENT or re.search(r"(?i)worksheets/.*\.xml$", name):
            with archive.open(name) as xml:
                yield from (_ods_extents if name == _ODS_CONTENT else _xlsx_extents)(xml)


def is_ods(data: bytes) -> bool:
    return data.startswith(b"PK") and _ODS_CONTENT in zipfile.ZipFile(io.BytesIO(data)).namelist()


def check_bulk(data: bytes, reading: Reading) -> None:
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > (limit := min(max(_SMALL_BYTES, _MAX_PACKING * len(data)), MAX_UNPACKED)):
            raise reading.refusal(
                f"unpacks to {unpacked:,} bytes, and the limit for a workbook of its size is {limit:,}. "
                "Save the table as CSV or Parquet."
            )
        for sheet in _extents(archive):
            which = f"has a sheet{f', {sheet.name!r},' * bool(sheet.name)} whose {sheet.cells:,} cells"
            if sheet.is_sparse():
                raise reading.refusal(
                    f"{which} reach to row {sheet.bottom:,} and column {sheet.right:,}. Delete the stray "
                    "cells that are far from the table."
                )
            if sheet.cells > MAX_ODS_CELLS and is_ods(data):
                raise reading.refusal(f"{which} are over the limit of {MAX_ODS_CELLS:,}. Save it as CSV.")
