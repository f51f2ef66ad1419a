"""Table files with random damage, and workbooks that would fill the memory."""

import gzip
import io
import os
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import nearkin as nk
from nearkin.files import bulk

TRIES = int(os.environ.get("NEARKIN_FORGERIES", "25")) * 2
FRAME = pl.DataFrame(
    {
        "size": np.arange(30) / 4,
        "name": ["oak", "élm, old", None] * 10,
        "day": ["2020-01-02", "2021-03-04"] * 15,
    }
)
ODS_CELL = '<table:table-cell office:value-type="float" office:value="%d"/>'


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "csv": FRAME.write_csv().encode(),
    "csv.gz": gzip.compress(FRAME.write_csv().encode(), mtime=0),
    "jsonl": FRAME.write_ndjson().encode(),
    "parquet": written(FRAME.write_parquet),
    "xlsx": written(FRAME.write_excel),
    "npy": written(lambda file: np.save(file, np.eye(5))),
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, size = rng.integers(len(data) + 1), rng.choice([1, 1, 1, 8, 200])
        pieces = [b"", rng.bytes(size), bytes(rng.choice(list(b'",;\n\r\t\0{}[]:9.-e'), size).tolist())]
        data[at : at + size * rng.integers(2)] = pieces[rng.integers(3)]
    return bytes(data)


def repacked(data, change):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::nearkin.TableWarning")
@pytest.mark.parametrize("kind", [*FILES, "inside xlsx"])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, rng, kind):
    path, messages = tmp_path / f"table.{kind.split()[-1]}", []
    for _ in range(TRIES):
        if kind in FILES:
            path.write_bytes(damaged(FILES[kind], rng))
        else:
            path.write_bytes(
                repacked(FILES["xlsx"], lambda _, own: damaged(own, rng) if rng.random() < 0.2 else own)
            )
        try:
            nk.read_table(path)
        except nk.TableError as error:
            messages.append(str(error))
    assert messages
    assert all(path.name in message for message in messages)


def test_a_far_stray_cell_is_named(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "stray.xlsx") as book:
        FRAME.write_excel(book, sheet := book.add_worksheet())
        sheet.write("XFD1048576", "oops")
    with pytest.raises(nk.TableError, match="reach to row 1,048,576 and column 16,384"):
        nk.read_table(path)


def test_a_far_cell_that_is_only_formatted_does_no_harm(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "formatted.xlsx") as book:
        FRAME.write_excel(book, sheet := book.add_worksheet())
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert nk.read_table(path).shape == FRAME.shape


def ods_with(path, more_rows):
    rows = "".join(
        f"<table:table-row>{ODS_CELL % own}{ODS_CELL % -own}</table:table-row>" for own in range(9)
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{rows}{more_rows}</table:table>')
    return path


def test_a_far_stray_cell_in_an_ods_file(tmp_path):
    far = (
        '<table:table-row table:number-rows-repeated="60000"><table:table-cell/></table:table-row>'
        '<table:table-row><table:table-cell table:number-columns-repeated="999"/>%s</table:table-row>'
    )
    with pytest.raises(nk.TableError, match="'a', whose 19 cells reach to row 60,010 and column 1,000"):
        nk.read_table(ods_with(tmp_path / "stray.ods", far % (ODS_CELL % 1)))
    padded = ods_with(tmp_path / "padded.ods", far % '<table:table-cell table:style-name="bold"/>')
    assert nk.read_table(padded, header_line=0).shape == (9, 2)


def test_repeated_rows_of_an_ods_file_are_data_up_to_a_limit(tmp_path):
    repeated = (
        f'<table:table-row table:number-rows-repeated="%d">{ODS_CELL % 1}{ODS_CELL % 2}</table:table-row>'
    )
    bulk.check_bulk(ods_with(tmp_path / "long.ods", repeated % 2**21).read_bytes(), None)
    with pytest.raises(nk.TableError, match="over the limit of 33,554,432"):
        nk.read_table(ods_with(tmp_path / "endless.ods", repeated % 2**40))


def test_a_workbook_that_unpacks_to_far_more_than_its_size(tmp_path):
    path = tmp_path / "bomb.xlsx"
    path.write_bytes(
        repacked(FILES["xlsx"], lambda name, own: own + b" " * 10**8 * ("sharedStrings" in name))
    )
    with pytest.raises(nk.TableError, match="unpacks to 100,0"):
        nk.read_table(path)
