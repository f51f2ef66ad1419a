"""What one Python value means as a number, a date, a category or a blank."""

import datetime as dt
import decimal
import math
import numbers
from typing import Any

import numpy as np

# Among numbers and dates.
BLANK_WORDS = frozenset(
    [
        "",
        "?",
        "-",
        "--",
        "\u2013",
        "\u2014",
        ".",
        "..",
        "\\n",
        "na",
        "n/a",
        "n.a.",
        "<na>",
        "nan",
        "nat",
        "null",
        "none",
    ]
) | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
TRUTHS = {"true": 1.0, "false": 0.0}
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_SCALARS = (str, numbers.Real, decimal.Decimal, dt.date, dt.time, dt.timedelta)


class Nested(str):
    """The spelling of a list or the like. It can be shown, but has no distance."""


def plain(value: Any) -> Any:
    """One of Python's own types, or None for any library's blank."""
    if type(value) in (str, int, bool) or value is None:
        return value
    if type(value) is float:
        return None if math.isnan(value) else value
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple | dict | set | np.ndarray | complex):
        return Nested(value)
    if str(value == value) != "True":  # pandas' NA is not even unequal to itself.
        return None
    if isinstance(value, dt.datetime) and value.tzinfo:
        return value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, decimal.Decimal):
        return float(value)
    return value if isinstance(value, _SCALARS) else str(value)


def is_blank_word(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in BLANK_WORDS


def as_number(value: Any) -> float:
    """NaN for a blank. Durations and times of day are in seconds. Raises ValueError for anything else."""
    if isinstance(value, str):
        word = value.strip().lower()
        if "_" in word:  # Python would read 1_2 as twelve.
            raise ValueError(value)
        return math.nan if word in BLANK_WORDS else TRUTHS[word] if word in TRUTHS else float(word)
    if value is None:
        return math.nan
    if isinstance(value, dt.timedelta):
        return value // _MICROSECOND / 1e6
    if isinstance(value, dt.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, dt.date):
        raise ValueError(value)
    return float(value)


def as_seconds(value: Any) -> float:
    """Since 1970, in UTC, or NaN for a blank. Raises ValueError for all but dates and their ISO spelling."""
    if value is None or is_blank_word(value):
        return math.nan
    if isinstance(value, str):
        value = plain(dt.datetime.fromisoformat(value.strip()))
    if not isinstance(value, dt.date):
        raise ValueError(value)
    moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    return float((moment - _EPOCH) // _MICROSECOND) / 1e6


def as_word(value: Any) -> str | None:
    """A category's name, or None for a blank. 1, 1.0 and "1" are one category: a blank changes a dtype."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, dt.date) and not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    return None if value is None else str(value).strip() or None
