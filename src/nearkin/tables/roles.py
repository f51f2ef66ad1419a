"""Decides what each column is for. Only the values and how often they occur count, never their order."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.tables.frames import Column
from nearkin.tables.text import words_of
from nearkin.tables.values import as_number, as_seconds, as_word, is_blank_word

ROLES = ("number", "boolean", "date", "category", "ordered", "text", "ignore")

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|key|row|rownames?|unnamed: \d+)$)|[a-z]I[dD]$")
_SAVED_INDEX = re.compile(r"__index_level_\d+__")
_DATE_LIKE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_FORMATTED = re.compile(
    r"\s*(-?[$€£¥] ?-?\d[\d,.]*|-?\d[\d,.]* ?[%€]|-?\d[\d.]*(,\d+)+(\.\d+)?"  # Money, shares and commas,
    r"|(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?)( [\d:]+( ?[AP]M)?)?)\s*"  # and dates.
)
_CODE_LIKE = re.compile(r"\s*0\d+\s*$")
_ROWS_TO_TELL_IDS = 20
_NEARLY_ALL = 0.9
_SURPRISING_COLLISIONS = 7  # Where chance would repeat so many values, none repeats once in 1,000 times.
FEW_VALUES = 10


class Verdict(NamedTuple):
    role: str
    note: str = ""


ID_LIKE = Verdict("ignore", "it looks like an id")
CONSTANT = Verdict("ignore", "it is constant")
BLANK = Verdict("ignore", "it is all blank")


def infer_role(name: str, column: Column, may_ignore: bool) -> Verdict:
    """Without `may_ignore`, every column is a number, a date or some kind of category."""
    if _SAVED_INDEX.fullmatch(name):
        return Verdict("ignore", "it is a saved pandas index")
    if column.codes is None:
        return _of_array(name, column.values, may_ignore)
    counts: Counter[Any] = Counter()
    for value, count in zip(column.values, np.bincount(column.codes).tolist(), strict=False):
        if count and as_word(value) is not None:
            counts[value] += count
    blanks = len(column.codes) - counts.total()
    if may_ignore and len(counts) + bool(blanks) <= 1:
        return CONSTANT if counts else BLANK
    if column.ordered is not None:
        return Verdict("ordered" if column.ordered else "category")
    if (verdict := _of_numbers_or_dates(name, column, counts, may_ignore)) is not None:
        return verdict
    return _of_words(counts) if may_ignore else Verdict("category")


def _of_array(name: str, values: Array, may_ignore: bool) -> Verdict:
    kind = values.dtype.kind
    role = {"M": "date", "b": "boolean"}.get(kind, "number")
    if not may_ignore:
        return Verdict(role)
    if kind == "f" and len({own for own in values[:8].tolist() if own % 1 > 0}) > 1:
        return Verdict(role)  # As for most columns of measurements.
    present = values[~np.isnan(values)] if kind in "fMm" else values
    if not len(present):
        return BLANK
    if len(present) == len(values) and present.min() == present.max():
        return CONSTANT
    if kind in "Mmb" or (kind == "f" and (present != np.floor(present)).any()):
        return Verdict(role)
    ascending = np.sort(present)
    count, distinct = len(present), 1 + np.count_nonzero(ascending[1:] != ascending[:-1])
    if ID_NAME.search(name):
        return ID_LIKE if distinct >= _NEARLY_ALL * count else Verdict("category", "it is named like an id")
    # Measurements would repeat by chance. The middle half is judged, since a long tail spreads them thin.
    span = float(ascending[3 * count // 4]) - float(ascending[count // 4]) + 1
    serial = distinct == count >= _ROWS_TO_TELL_IDS and count**2 / (4 * span) > _SURPRISING_COLLISIONS
    return ID_LIKE if serial else Verdict(role)


def _converted(convert: Callable[[Any], float], value: Any) -> float | None:
    try:
        return convert(value)
    except (ValueError, OverflowError):
        return None


def are_strays(name: str, values: int, rows: int, filled_rows: int) -> bool:
    """Whether so many other values, in so many rows, are mistakes in a column of numbers or dates."""
    return (values <= 2 or rows <= (1 - _NEARLY_ALL) * filled_rows) and not ID_NAME.search(name)


def _of_numbers_or_dates(name: str, column: Column, counts: Counter[Any], may_ignore: bool) -> Verdict | None:
    """Numbers and dates can come as text, or as Python objects."""
    filled = {value: count for value, count in counts.items() if not is_blank_word(value)}
    texts = [value for value in filled if isinstance(value, str)]
    if not filled or (any(map(_CODE_LIKE.match, texts)) and not any("." in text for text in texts)):
        return None
    if all(str(value).strip().lower() in ("true", "false") for value in filled):
        return Verdict("boolean")
    dated = any(isinstance(v, dt.date) or (isinstance(v, str) and _DATE_LIKE.match(v)) for v in filled)
    convert, kind = (as_seconds, "dates") if dated else (as_number, "numbers")
    strays = [value for value in filled if _converted(convert, value) is None]
    if not strays:
        if dated:
            return Verdict("date")
        numbers = np.array([_converted(convert, value) for value in column.values], np.float64)
        return _of_array(name, numbers[column.codes], may_ignore)
    if len(strays) > FEW_VALUES and all(_FORMATTED.fullmatch(str(value)) for value in strays):
        raise ValueError(
            f"Column {name!r} holds numbers or dates in a local format, such as {min(strays, key=str)!r}. "
            f"Convert it, or pass roles={{{name!r}: 'ignore'}} or 'category'."
        )
    typed = len(texts) < len(filled)
    rows = sum(filled[value] for value in strays), sum(filled.values())
    if are_strays(name, len(strays), *rows) and len(filled) - len(strays) > (0 if typed else FEW_VALUES):
        raise ValueError(
            f"Column {name!r} holds {kind}, but also {min(strays, key=str)!r}. Correct or blank that value, "
            f"or pass roles={{{name!r}: 'category'}}."
        )
    return None


def _of_words(counts: Counter[Any]) -> Verdict:
    count, texts = counts.total(), sorted(map(str, counts))
    sample = texts[:: len(texts) // 1000 + 1]
    # Parts joined by hyphens, as in a UUID, do not make a phrase.
    length = np.mean(
        [len(words_of(text)) if " " in text.strip() or not text.isascii() else 1 for text in sample]
    )
    if (length >= 2 and len(texts) > max(count / 2, FEW_VALUES)) or (length >= 4 and len(texts) > count / 50):
        return Verdict("text")
    return ID_LIKE if len(texts) >= _NEARLY_ALL * count and count >= FEW_VALUES else Verdict("category")
