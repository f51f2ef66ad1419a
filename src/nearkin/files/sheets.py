"""Workbooks: xlsx, and the older and open kinds."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from nearkin.files.batch import Batch
from nearkin.files.bulk import check_bulk, is_ods
from nearkin.files.layout import Layout, Record, wanted
from nearkin.files.options import Reading
from nearkin.files.words import name_key
from nearkin.tables.schema import closest

_HEADER_ROWS = 60


def _records(sheet: Any, has_merges: bool) -> list[Record]:
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:  # A cell that spans rows is each one's value.
                row[column - left] = rows[first - top][column - left]
    return [Record(top + 1 + number, cells) for number, cells in enumerate(rows)]


def _choose(book: Any, reading: Reading, has_merges: bool) -> Any:
    """The first with the most of the expected names, or else the first that is not dwarfed by another."""
    if (name := reading.options.sheet) is not None:
        if name not in book.sheet_names:
            raise reading.refusal(
                f"has no sheet {name!r}.{closest(name, book.sheet_names)} It has "
                f"{str(book.sheet_names)[1:-1]}."
            )
        return book.get_sheet_by_name(name, load_merged_cells=has_merges)
    sheets = [
        book.get_sheet_by_name(own.name, load_merged_cells=has_merges)
        for own in book.sheets_metadata
        if own.typ == calamine.SheetTypeEnum.WorkSheet and own.visible == calamine.SheetVisibleEnum.Visible
    ]
    if not (sheets := [sheet for sheet in sheets if sheet.start is not None]):
        raise reading.refusal("is empty.")
    keys, largest = set(map(name_key, reading.expected)), max(own.height * own.width for own in sheets)

    def merit(sheet: Any) -> tuple[int, bool]:
        rows = sheet.to_python(nrows=_HEADER_ROWS) if keys and sheets[1:] else []
        known = max((len(keys & {name_key(str(cell)) for cell in row}) for row in rows), default=0)
        return known, 10 * sheet.height * sheet.width >= largest

    chosen = max(sheets, key=merit)
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        reading.tell(f"read the sheet {chosen.name!r}. For another, pass {reading.flag('sheet', others[0])}.")
    return chosen


def read_sheet(data: bytes, reading: Reading) -> Iterator[Batch]:
    if b"model.json" in data[:100]:
        raise reading.refusal("is a saved model, where a table was expected.")
    try:
        check_bulk(data, reading)
        has_merges = not is_ods(data)  # calamine cannot list those of an ods file.
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            records = wanted(_records(_choose(book, reading, has_merges), has_merges), reading.options.skip)
    except (calamine.CalamineError, zipfile.BadZipFile, UnicodeError, RuntimeError) as error:
        raise reading.refusal(
            f"is damaged or locked, or is an archive and not a workbook ({error})."
        ) from None
    yield Layout(records, reading).arrange(records)
