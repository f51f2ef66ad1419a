"""Writes values into the blanks of a frame or an array, and leaves all else as it was."""

import datetime as dt
import decimal
from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as narwhals
import numpy as np

from nearkin.runtime.jit import Array
from nearkin.tables.frames import unbatched
from nearkin.tables.values import as_word, is_blank_word, plain


class Fill(NamedTuple):
    rows: Array
    values: Array  # Floats, datetimes in UTC, durations, or `plain` objects.
    whole: bool = False  # The training values were all whole numbers.


def spelled(value: Any) -> str:
    if isinstance(value, float):
        value = float(f"{value:.12g}")
    return str(as_word(value)).removesuffix(" 00:00:00")


def _like_cells(values: Array, cells: list[Any]) -> Array:
    """For a column of Python objects: one of its own `cells` where that is meant, and else of their type."""
    known = {as_word(plain(own)): own for own in cells if plain(own) is not None and not is_blank_word(own)}
    kinds = set(map(type, known.values()))
    convert: Any = {
        frozenset([str]): spelled,
        frozenset([decimal.Decimal]): lambda own: decimal.Decimal(spelled(own)),
        frozenset([dt.date]): lambda own: own.date() if isinstance(own, dt.datetime) else own,
    }.get(frozenset(kinds), lambda own: own)
    return np.fromiter(
        (known[word] if (word := as_word(own)) in known else convert(own) for own in values.tolist()), object
    )


def _in_kind(fill: Fill, dtype: Any) -> Array:
    if dtype.is_integer() and fill.values.dtype.kind not in "iu":
        return np.array([round(float(own)) for own in fill.values.tolist()], object)
    if dtype.is_float():
        return fill.values.astype(np.float64)
    return (
        np.array(list(map(spelled, fill.values.tolist())), object)
        if dtype == narwhals.String
        else fill.values
    )


def _needs_other_type(series: Any, fill: Fill) -> bool:
    """Where a column has no value, or only whole ones, its reader could only guess its type."""
    if series.dtype.is_numeric() and len(fill.rows) == len(series):
        first = fill.values[:1].tolist()[0]
        if isinstance(first, bool) or not isinstance(first, int | float):
            return True
    return bool(series.dtype == narwhals.Unknown and len(fill.rows) == len(series))


def _filled_pandas(series: Any, fill: Fill) -> Any:
    dtype, native = series.dtype, series.to_native()
    native = native.astype(object) if _needs_other_type(series, fill) else native.copy()
    if dtype in (narwhals.Categorical, narwhals.Enum):
        values = _like_cells(fill.values, list(native.cat.categories))
        if new := [own for own in dict.fromkeys(values) if own not in native.cat.categories]:
            native = native.cat.add_categories(new)
    elif native.dtype == object or dtype == narwhals.Unknown:
        values = _like_cells(fill.values, list(native.dropna().unique()))
    else:
        values = _in_kind(fill, dtype)
    new = type(native)(values, dtype=values.dtype)
    if dtype == narwhals.Datetime:
        new = new.astype("M8[us]").dt.tz_localize("UTC" if dtype.time_zone else None)
    marks, places = _places(fill, len(native))
    return native.mask(marks, new.astype(native.dtype).array[places])


def _places(fill: Fill, size: int) -> tuple[Array, Array]:
    """For each row, whether it is filled, and with which of the values."""
    marks, places = np.zeros(size, bool), np.zeros(size, np.int64)
    marks[fill.rows], places[fill.rows] = True, np.arange(len(fill.rows))
    return marks, places


def _filled_categories(series: Any, fill: Fill) -> Any:
    cells = np.array(series.to_list(), object)
    levels = series.cat.get_categories().to_list() if narwhals.is_ordered_categorical(series) else []
    cells[fill.rows] = _like_cells(fill.values, [*levels, *dict.fromkeys(cells)])
    native = series.to_native()
    if not series.implementation.is_pyarrow():
        return type(native)(series.name, cells.tolist(), native.dtype)
    arrow = series.implementation.to_native_namespace()
    levels = [own for own in dict.fromkeys([*levels, *cells]) if own is not None]
    codes = arrow.array(
        map({own: place for place, own in enumerate(levels)}.get, cells), native.type.index_type
    )
    words = arrow.array(levels, native.type.value_type)
    return arrow.chunked_array([arrow.DictionaryArray.from_arrays(codes, words, ordered=native.type.ordered)])


def _filled_series(series: Any, fill: Fill) -> Any:
    """Of polars or Arrow."""
    dtype, backend = series.dtype, series.implementation
    if _needs_other_type(series, fill):
        return narwhals.new_series(series.name, fill.values.tolist(), backend=backend).to_native()
    if dtype in (narwhals.Categorical, narwhals.Enum):
        return _filled_categories(series, fill)
    (marks, places), values = _places(fill, len(series)), _in_kind(fill, dtype)
    new = narwhals.new_series(
        series.name,
        values.tolist() if values.dtype == object else values,
        dtype if dtype.is_integer() else None,
        backend=backend,
    )
    if dtype == narwhals.Datetime and dtype.time_zone:
        new = new.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    filled = new.cast(dtype)[places].zip_with(
        narwhals.new_series("", marks, backend=backend), series.cast(dtype)
    )
    if not backend.is_pyarrow():
        return filled.to_native()
    # Arrow has several types for what is one elsewhere, such as text.
    arrow, kind = backend.to_native_namespace(), series.to_native().type
    if kind == arrow.string_view():  # Older releases cast to views that crash whoever imports them.
        return arrow.chunked_array([filled.to_list()], kind)
    return filled.to_native().cast(kind)


def filled_column(native: Any, name: Any, fill: Fill) -> Any:
    series = narwhals.from_native(native, series_only=True)
    is_pandas = series.implementation.is_pandas_like()
    if series.dtype.is_integer() and fill.values.dtype.kind == "f" and not fill.whole:
        series = series.cast(narwhals.Float64)
    try:
        return (_filled_pandas if is_pandas else _filled_series)(series, fill)
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own for a value that does not fit.
        raise ValueError(
            f"Column {name!r} is of type {series.dtype}, which cannot hold what it would be filled with, "
            f"such as {spelled(fill.values[:1].tolist()[0])}. Give it the type that it had at fit."
        ) from error


def with_fills(data: Any, fills: Mapping[int, Fill]) -> Any:
    """A copy of `data`, with a `Fill` for the columns at some places in its `Table`."""
    if (table := unbatched(data)) is not data:
        return with_fills(table, fills).combine_chunks().to_batches()[0]
    frame = data if type(data) is np.ndarray else narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        array = np.array(data.tolist(), object) if isinstance(data, np.ma.MaskedArray) else np.array(data)
        array = np.array(data, object) if array.dtype.kind in "US" else array
        for place, fill in fills.items():
            array[fill.rows, place] = fill.values.tolist() if array.dtype == object else fill.values
        return array
    labels: list[Any] = frame.columns
    labels = sorted(labels) if set(labels) == set(range(len(labels))) else labels
    columns = {
        labels[place]: filled_column(frame.get_column(labels[place]).to_native(), labels[place], own)
        for place, own in fills.items()
    }
    if not frame.implementation.is_pandas_like():
        named = [narwhals.from_native(own, series_only=True).alias(name) for name, own in columns.items()]
        return frame.with_columns(named).to_native()
    copy = data.copy()
    for label, column in columns.items():
        copy[label] = column
    return copy
