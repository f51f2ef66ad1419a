"""`read_table`: a file as people save it gives the clean table, or an error with the line and the way out."""

import csv
import datetime as dt
import gzip
import io
import json

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import nearkin as nk
from nearkin.files import decoding, delimited

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.TableWarning")

CLEAN = pl.DataFrame(
    {
        "code": [f"{n:03}" for n in range(40)],
        "café": [["crème", "noir", "thé", "noir"][n % 4] for n in range(40)],
        "price": [None if n == 7 else 950.25 + 37.5 * n for n in range(40)],
        "cups": [n * 7 % 23 - 3 for n in range(40)],
        "day": [dt.date(2024, 1, 3) + dt.timedelta(9 * n) for n in range(40)],
    }
)


def written(separator=",", quoting=csv.QUOTE_MINIMAL, blank="", names=CLEAN.columns, **spellings):
    """The clean table as text, with a function to spell the cells of any column."""
    spell = [spellings.get(name, str) for name in CLEAN.columns]
    rows = [
        [blank if cell is None else own(cell) for own, cell in zip(spell, row, strict=True)]
        for row in CLEAN.rows()
    ]
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n").writerows(
        [names, *rows]
    )
    return text.getvalue()


def comma(number, form=""):
    return format(number, form).translate({ord(","): ".", ord("."): ","})


HEADER, BODY = written().split("\n", 1)
SAVINGS = {
    "clean": written(),
    "windows": written().replace("\n", "\r\n").encode("cp1252"),
    "old mac": written().replace("\n", "\r"),
    "byte-order mark": written().encode("utf-8-sig"),
    "unicode text": written("\t").encode("utf-16"),
    "gzip": gzip.compress(written().encode()),
    "decomposed accents": written().replace("é", "e\u0301"),
    "no last line feed": written().rstrip(),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "bars": written("|"),
    "semicolons and decimal commas": written(";", price=comma),
    "european thousands": written(";", price=lambda own: comma(own, ",")),
    "quoted decimal commas": written(price=comma),
    "money": written(price="${:,.2f}".format),
    "accountants' minus": written(cups=lambda own: f"({-own})" if own < 0 else str(own)),
    "separator hint": "sep=;\n" + written(";"),
    "title": "Sales, 2024\n\n" + written(),
    "padded title": "Sales,,,,\nBy day,,,,\n,,,,\n" + written(),
    "blank rows": written().replace("\n010", "\n\n,,,,\n010") + ",,,,\n\n",
    "empty columns": written().replace("\n", ",,\n"),
    "header again": written().replace("\n020", f"\n\nSecond half\n{HEADER}\n020"),
    "totals": written() + f"Total,,{CLEAN['price'].sum()},{CLEAN['cups'].sum()},\n",
    "totals, means and notes": written()
    + f"Total,,,{CLEAN['cups'].sum()},\nAverage,,,{CLEAN['cups'].mean():.1f},\n\nSource: the till,,,,\n",
    "currency codes": written(price="AUD {}".format),
    "crowns": written(";", price=lambda own: f"{comma(own)} kr.", cups="{},-".format),
    "square metres": written(cups="{} m2".format),
    "padding": written().replace(",", " , "),
    "case": written().replace("005,noir", "005,NOIR").replace("009,noir", "009,Noir "),
    **{f"blank as {word}": written(blank=word) for word in ("?", "NA", "n/a", "#N/A", "NULL", "-", " ")},
    **{
        f"dates as {form}": written(day=lambda day, form=form: day.strftime(form))
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%F %T")
    },
}


@pytest.fixture
def read(tmp_path):
    def run(contents, name="t.csv", **options):
        (path := tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return nk.read_table(path, **options)

    return run


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_clean_table(read, name):
    assert_frame_equal(read(SAVINGS[name]), CLEAN)


@pytest.mark.parametrize("name", ["clean", "windows", "unicode text", "all quoted", "blank rows", "totals"])
@pytest.mark.parametrize("size", [401, 402, 523])
def test_blocks_can_end_anywhere(read, monkeypatch, name, size):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    assert_frame_equal(read(SAVINGS[name]), CLEAN)


def test_line_numbers_count_through_blocks_and_quoted_line_breaks(read, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 101)
    text = "n,note\n" + "".join(f'{n},"a\nb, ""{n}"""\n' for n in range(50))
    assert read(text).rows() == [(n, f'a\nb, "{n}"') for n in range(50)]
    with pytest.raises(nk.TableError, match="line 102: there are 3 fields"):
        read(text + "1,2,3\n")


@given(st.lists(st.lists(st.text('a ,"', max_size=5), min_size=2, max_size=4), min_size=1, max_size=4))
def test_the_quick_parser_agrees_with_the_careful_one_or_declines(rows):
    csv.writer(quoted := io.StringIO(), lineterminator="\n").writerows(rows)
    for text in quoted.getvalue(), "".join(",".join(row) + "\n" for row in rows):
        if (quick := delimited.parse_plain(text, ",", 3)) is not None:
            careful = [
                [cell.strip() for cell in own.cells] for own in delimited.parse(text, ",", 1, False)[0]
            ]
            assert [[(cell or "").strip() for cell in row] for row in quick.rows()] == careful


def test_typed_formats(read, tmp_path):
    CLEAN.write_parquet(parquet := io.BytesIO())
    assert_frame_equal(read(parquet.getvalue(), "t.parquet"), CLEAN)
    assert_frame_equal(read(gzip.compress(CLEAN.write_ndjson().encode()), "t.jsonl.gz"), CLEAN)
    assert_frame_equal(read(CLEAN.write_json(), "t.json"), CLEAN)
    np.save(tmp_path / "t.npy", vectors := np.arange(6, dtype=">f4").reshape(3, 2))
    assert nk.read_table(tmp_path / "t.npy").to_numpy().tolist() == vectors.tolist()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_with_a_cover_sheet_a_title_and_a_margin(read):
    rows = [[None, "Sales"], [], *([None, *row] for row in [CLEAN.columns, *CLEAN.rows()])]
    book = workbook(cover=[["Read me"], ["first"]], data=rows)
    with pytest.warns(nk.TableWarning, match="read the sheet 'data'"):
        assert_frame_equal(read(book, "t.xlsx"), CLEAN)
    with pytest.raises(nk.TableError, match=r"no sheet 'Date'\. Did you mean 'data'"):
        read(book, "t.xlsx", sheet="Date")


def test_an_open_document_sheet(read):
    CLEAN.to_pandas().to_excel(file := io.BytesIO(), engine="odf", index=False)
    assert_frame_equal(read(file.getvalue(), "t.ods"), CLEAN)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("kind,kids\nRetail,1\nRetail,1\nConsumer,2\n", [("Retail", 1), ("Retail", 1), ("Consumer", 2)]),
        ("Length, cm;Weight, kg\n1,5;2,5\n3,5;4,25\n", [(1.5, 2.5), (3.5, 4.25)]),
        ('"a" "b"\n"x" 1.5 "no"\n"y" 2.5 "so"\n', [("x", 1.5, "no"), ("y", 2.5, "so")]),
        ('n,said\n1,"a \\"b\\", c"\n2,d\n', [(1, 'a "b", c'), (2, "d")]),
        (
            ",height,weight\n1,58,115\n2,59,117\n3,60,120\n4,61,123\n",
            [(1, 58, 115), (2, 59, 117), (3, 60, 120), (4, 61, 123)],
        ),
        (",2-9,20+\nOften,43,3\nNever,9,16\n", [("Often", 43, 3), ("Never", 9, 16)]),
        ("born,sales_to_date\n25/03/65,44000\n", [(dt.date(1965, 3, 25), 44000)]),
    ],
)
def test_small_tables_with_little_to_go_on(read, text, rows):
    assert read(text).rows() == rows


def test_rows_between_stray_quotes_are_pointed_out(read):
    with pytest.warns(nk.TableWarning, match="one row of lines 2 to 4"):
        read('id,note,stars\n1,"great,5\n2,fine,4\n3,screen is 27",2\n4,ok,1\n')


def test_without_a_header_no_row_is_lost(read):
    with pytest.warns(nk.TableWarning, match="no header"):
        frame = read(BODY)
    assert (frame.columns[0], frame.rows()) == ("column_1", CLEAN.rows())
    assert read("1,58,115\n2,59,117\n3,60,120\n4,61,123\n").height == 4
    assert read("1.5   2  3\n  4 5.5 6\n").rows() == [(1.5, 2, 3), (4, 5.5, 6)]


@pytest.mark.parametrize(
    ("text", "cause", "options", "settled"),
    [
        (
            "a,b\n1,03/04/2020\n2,05/06/2020\n",
            "line 2: the order.*dates='dmy'",
            {"dates": "dmy"},
            "2020-04-03",
        ),
        ("a;b\n1;1,234\n2;5,678\n", "line 2: '1,234'.*decimal=','", {"decimal": ","}, "1.234"),
        ("a,b\n1,2,3\n4,5\n6,7\n8,9\n", r"line 2: there are 3 fields.*skip=\[2\]", {"skip": [2]}, "5"),
        (
            "a,b,c\n1,2\n4,5,6\n6,7,8\n8,9,1\n",
            "line 2: there are too few.*ragged=True",
            {"ragged": True},
            "2",
        ),
        (
            "a,b\n1,oops\n" + "2,1.5\n3,2.5\n" * 9,
            "line 2: column 'b' holds numbers",
            {"missing": "oops"},
            "None",
        ),
    ],
)
def test_a_doubtful_file_is_refused_with_the_way_out(read, text, cause, options, settled):
    with pytest.raises(nk.TableError, match=cause):
        read(text)
    assert str(read(text, **options)["b"][0]) == settled


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n", "has a header, but no rows"),
        (gzip.compress(written().encode())[:-40], "cut short"),
        (b"PK\x03\x04 no workbook", "damaged or locked"),
        (b"PAR1 no table", "cut short or damaged"),
        (b'{"a": 1}\n{"a": \n', "line 2: it is not one JSON object"),
        (np.random.default_rng(0).bytes(4000), "is not a table"),
    ],
    ids=range(7),
)
def test_what_is_no_table_says_so(read, contents, cause):
    with pytest.raises(nk.TableError, match=cause):
        read(contents)


def test_words_that_only_look_like_slips_are_kept(read):
    rows = [("NA", "Aa", 12345678901234567), ("DE", "aa", 2), ("FR", "AA", 3), ("US", "Aa", 4)]
    assert read("country,gene,n\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)).rows() == rows


def test_what_is_left_out_or_suspect_is_told(read):
    with pytest.warns(nk.TableWarning, match="left out line 1, above the table"):
        read(SAVINGS["title"])
    text = "a,b\n" + "".join(f"{n},{-999 if n % 5 == 0 else n / 2}\n" for n in range(30))
    with pytest.warns(nk.TableWarning, match=r"pass missing=\[-999\]"):
        assert read(text)["b"].min() == -999
    assert read(text, missing=[-999])["b"].null_count() == 6


def test_one_row_needs_no_line_feed(read):
    assert read("a,b\n1,2").rows() == [(1, 2)]


def test_any_name_is_just_a_name(read):
    names = ["*", "^a.*$", "a", "a", ""]
    frame = read(written(names=names))
    assert (frame.columns, frame.rows()) == (["*_", "^a.*$_", "a", "a_2", "column_5"], CLEAN.rows())
    assert read(json.dumps({"*": 1, "b": "x"}), "t.jsonl").to_dicts() == [{"*_": 1, "b": "x"}]
