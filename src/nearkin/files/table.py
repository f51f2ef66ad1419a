"""`read_table`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from nearkin.files.batch import Batch
from nearkin.files.columns import Converter
from nearkin.files.names import find_column
from nearkin.files.options import Options, Reading
from nearkin.files.source import whole
from nearkin.files.suspects import point_out_blank_codes
from nearkin.tables.roles import ROLES


def given_roles(batch: Batch, reading: Reading) -> dict[str, Any]:
    """The user's roles, under the file's own names."""
    roles = {}
    for name, role in reading.options.roles.items():
        if not isinstance(role, list | tuple) and role not in ROLES:
            raise ValueError(f"The role {role!r} for {name!r} is not a list, or one of {', '.join(ROLES)}.")
        own = role if isinstance(role, str) else list(map(str, role))
        roles[find_column(str(name), batch.frame.columns, reading)] = own
    return roles


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    skip: Iterable[int] = (),
    ragged: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Iterable[str | float] = (),
    keep_case: bool = False,
    roles: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, workbook, Parquet, JSON Lines or .npy file, gzipped or not, as a polars frame.

    Whatever is left at None is found from the file.

    Parameters
    ----------
    path : path
        "-" is standard input.
    separator : str
        One character. A space stands for any run of spaces and tabs.
    encoding, sheet : str
    header_line : int
        The line that names the columns, counting from 1, or 0 if none does.
    skip : iterable of int
        Lines to leave out, counting from 1.
    ragged : bool
        Whether a row with too few fields ends in blanks.
    decimal : {".", ","}
    dates : {"dmy", "mdy", "ymd"}
        The order of the parts in a date such as 03/04/2020.
    missing : iterable of str or float
        More values that mean a blank.
    keep_case : bool
        Whether words that differ only by case or a full stop stay apart.
    roles : dict
        What some columns hold, as for `AutoClassifier`. With "ignore", a column stays just as it was written.

    Raises
    ------
    TableError
        A `ValueError` that names the line, the cause and the argument that settles it.

    Warns
    -----
    TableWarning
        For each thing that was left out, such as a title, or presumed, such as an encoding.
    """
    blanks = [str(own) for own in ([missing] if isinstance(missing, str | int | float) else missing)]
    lines = frozenset([skip] if isinstance(skip, int) else skip)
    options = Options(
        separator, encoding, sheet, header_line, lines, ragged, decimal, dates, blanks, keep_case, roles or {}
    )
    reading = Reading(os.fspath(path), options)
    batch = whole(path, reading)
    frame = Converter(reading).convert(batch, given_roles(batch, reading))
    point_out_blank_codes(frame, reading)
    return frame
