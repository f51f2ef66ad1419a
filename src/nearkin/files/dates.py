"""Dates and times as people write them."""

import polars as pl

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) ?"
    r"(?<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(?<third>\d{1,4})\.?(?:[T, ]+(?<time>.+))?$"
)
_TIME = (
    r"(?i)^(?<hour>[01]?\d|2[0-3])(?:[:.](?<minute>[0-5]\d)(?:[:.](?<second>[0-5]\d(?:\.\d+)?))?)"
    r" ?(?<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
)
_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}
_MOMENT = pl.Datetime("us")
_SERIAL_OF_1970 = 25569
_SERIALS = (18264, 65746)  # From 1950 to 2080.


def read_iso(cells: pl.Series) -> pl.Series | None:
    """The quick way, if all the cells are in one of the commonest forms."""
    first = cells.drop_nulls().first()
    if not isinstance(first, str) or len(first) not in _ISO_FORMATS or not first[:4].isdigit():
        return None
    pattern = _ISO_FORMATS[len(first)].replace(" ", "T" if "T" in first else " ")
    moments = cells.str.to_datetime(pattern, time_unit="us", strict=False)
    regular = moments.null_count() == cells.null_count() and (cells.str.len_bytes() == len(first)).all()
    return moments if regular else None


def _microseconds(times: pl.Expr) -> pl.Expr:
    """Since midnight in UTC."""
    parts = times.str.extract_groups(_TIME).struct

    def number(name: str) -> pl.Expr:
        return parts[name].cast(pl.Float64, strict=False).fill_null(0)

    hour, half = parts["hour"].cast(pl.Float64, strict=False), parts["half"].str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (number("hours") * 60 + number("minutes")) * pl.when(parts["sign"] == "-").then(-1).otherwise(1)
    return (((hour * 60 + number("minute") - offset) * 60 + number("second")) * 1e6).round().cast(pl.Int64)


def read_times(cells: pl.Series) -> pl.Series:
    """Times of day. A cell that is not one is null."""
    return pl.select((_microseconds(pl.lit(cells)) % 86_400_000_000 * 1000).cast(pl.Time)).to_series()


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    names = (
        month.str.to_lowercase()
        .str.head(3)
        .replace_strict(_MONTHS, list(map(str, range(1, 13))), default=month)
    )
    century = pl.when(year < "50").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(year.str.len_bytes() == 4).then(year).when(year.str.len_bytes() == 2).then(century + year)
    text = pl.concat_str([year, names, day], separator="-")
    return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def read_dates(cells: pl.Series) -> dict[str, pl.Series]:
    """Under each order of day, month and year. A cell that is not a date is null."""
    parts = cells.str.extract_groups(_DATE).struct.unnest()
    if parts["first"].null_count() == len(cells):
        return {"ymd": pl.repeat(None, len(cells), dtype=_MOMENT, eager=True)}
    first, second, third, mark, time = map(pl.col, ("first", "second", "third", "mark", "time"))
    parts = parts.with_columns(
        dmy=_day(third, second, first),
        mdy=_day(third, first, second),
        ymd=_day(first, second, third),
        time=pl.when(time.is_null()).then(0).otherwise(_microseconds(time)).cast(pl.Duration("us")),
    )
    lengths = [own.str.len_bytes() for own in (first, second, third)]
    # The version 1.2.10 is no date, and nor are three numbers in a row.
    numeric = ~((mark == " ") | ((mark == ".") & (lengths[0] + lengths[1] + lengths[2] < 6)))
    plausible = {"dmy": numeric, "mdy": numeric & (mark != "."), "ymd": numeric & (mark == "-")}
    settled = pl.when(first.str.contains(r"^\D")).then("mdy").when(numeric & (lengths[0] == 4)).then("ymd")
    named = settled.when(second.str.contains(r"^\D")).then(
        pl.when(lengths[0] == 4).then("ymd").otherwise("dmy")
    )
    readings = parts.select(
        (named.when(own).then(order) + time).alias(order) for order, own in plausible.items()
    )
    return readings.to_dict()


def from_counts(numbers: pl.Series, surely: bool) -> pl.Series | None:
    """From a spreadsheet's day numbers. If they are `surely` dates, also from 20240131 and Unix times."""
    if numbers.is_between(*_SERIALS).all():
        seconds = (numbers.cast(pl.Float64) - _SERIAL_OF_1970) * 86400
        return (seconds.round().cast(pl.Int64) * 10**6).cast(_MOMENT)
    if surely and numbers.is_between(1e7, 3e7).all():
        days = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
        return days if days.count() == numbers.count() else None
    for per_second in (1, 1000) if surely else ():
        if numbers.is_between(1e8 * per_second, 4e9 * per_second).all():
            return (numbers * (10**6 // per_second)).cast(pl.Int64).cast(_MOMENT)
    return None


def as_days(column: pl.Series) -> pl.Series:
    """Moments that are all at midnight, as dates. Any other column stays as it is."""
    whole = column.dtype == _MOMENT and column.dtype.time_zone is None  # type: ignore[attr-defined]
    return column.cast(pl.Date) if whole and (column.to_physical() % (86400 * 10**6) == 0).all() else column
