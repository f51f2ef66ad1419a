"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (3), 40 % and 7 kg."""

from typing import NamedTuple

import polars as pl

from nearkin.tables.roles import FEW_VALUES

_CODES = "USD|EUR|GBP|CHF|AUD|CAD|NZD|JPY|CNY|INR|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|AED|SGD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\$|\p{{Sc}}|{_CODES}|(?:Rs|kr|Fr)\.?|Rp|RM)"
_PARTS = (
    rf"^(?<before>[-+( ]*(?<currency>{_CURRENCY})?[-+( ]*)"
    r"(?<digits>(?:\d(?:[\d.,' ]*\d)?\.?|[.,]\d+)(?:[eE][-+]?\d+)?)"
    rf"(?<gap> ?)(?:(?<money>{_CURRENCY})|(?<unit>[%‰°]|°?\p{{L}}[\p{{L}}/²³]{{0,9}}[23]?))?"
    r" ?(?<after>[-)]?)$"
)
_FOREIGN = {chr(ord(own) + 0xFEE0): own for own in "0123456789.,-+"} | {
    "\u2212": "-",
    "\u2013": "-",
    "\u2019": "'",
}
LIKE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class Numbers(NamedTuple):
    by_mark: dict[str, pl.Series]  # Under each decimal mark. A cell that is not a number is null.
    unit: str = ""


def _under(digits: pl.Series, mark: str) -> pl.Series:
    grouping = "[,' ]" if mark == "." else "[.' ]"
    # India groups by twos, after the last three.
    whole = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d*"
    fits = digits.str.contains(rf"^[-+]?(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$")
    plain = digits.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~fits.fill_null(False), None)


def read_numbers(cells: pl.Series, surely: bool) -> Numbers:
    """Of distinct cells. Unless they are `surely` numbers, a few such as 4WD are taken for words."""
    plain = cells.cast(pl.Float64, strict=False)
    by_mark = {".": _under(cells, ".").fill_null(plain), ",": _under(cells, ",")}
    if any(own.null_count() == cells.null_count() for own in by_mark.values()):
        return Numbers(by_mark)
    cells = cells.str.replace_many(_FOREIGN).str.replace(
        rf"^({_CURRENCY}) *-$", "${1}0"
    )  # Accountants' zero.
    cells = cells.str.replace(r"(\d)[.,]-+$", "${1}")  # A price with no cents.
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    money = parts["currency"].fill_null(parts["money"])
    units = parts["unit"].str.to_lowercase().str.replace("(...)s$", "$1").fill_null(money).fill_null("")
    found = units.filter(parts["digits"].is_not_null())
    unit = min(found.mode(), default="") or min(money.drop_nulls().mode(), default="")
    # Only money can go without its sign: 12 and 12k, or 0.5 and 50%, are not on one scale.
    bare = (units == "") & ((parts["digits"] == "0") | (money == unit).any())
    misfits = (units != unit) & ~bare
    if not surely and len(cells) <= FEW_VALUES:
        misfits |= parts["unit"].str.contains(r"^\p{L}") & (parts["gap"] == "")
    digits = parts["digits"].set(misfits.fill_null(False), None)
    signs = 1 - 2 * (parts["before"].str.contains("[-(]") | (parts["after"] == "-")).cast(pl.Int8)
    return Numbers({mark: (_under(digits, mark) * signs).alias(cells.name) for mark in ".,"}, unit)


def exact_integers(words: pl.Series) -> pl.Series | None:
    """The column as integers, if writing those would give back the very same text."""
    numbers = words.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(words) else None


def whole_numbers(words: pl.Series) -> pl.Series:
    """Such as 7 and 7.0. Any other cell is null, and so is 007, which is a code."""
    whole = words.str.contains(r"^(?:0|-?[1-9]\d{0,17})(?:\.0+)?$").fill_null(False)
    return words.str.replace(r"\.0+$", "").cast(pl.Int64, strict=False).set(~whole, None)
