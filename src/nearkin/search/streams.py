"""Rows that come a batch at a time."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.inputs import as_matrix, column_names

_BATCH_VALUES = 2**20
_BUFFER_BYTES = 2**16  # For each column. Without a buffer, a column of a row group is read whole.


def checked_batches(batches: Iterable[Any]) -> Iterator[Array]:
    """At least one, all of one width."""
    if hasattr(batches, "shape"):
        raise TypeError("batches is one table. Pass it to Index itself.")
    width, names = None, None
    for number, batch in enumerate(batches):
        if 0 in getattr(batch, "shape", ())[:1]:
            continue
        if (own := column_names(batch)) and (names := names or own) != own:
            raise ValueError(f"batch {number} has the columns {own}, but an earlier one has {names}.")
        rows = as_matrix(batch, f"batch {number}", width)
        width = rows.shape[1]
        yield rows
    if width is None:
        raise ValueError("There are no rows to index.")


def _files(path: Path) -> list[Path]:
    """With part 2 before part 10. Names that start with a dot or an underscore are not data."""

    def order(file: Path) -> list[Any]:
        return [int(own) if place % 2 else own for place, own in enumerate(re.split(r"(\d+)", str(file)))]

    found = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    kept = (file for file in found if not any(own[0] in "._" for own in file.relative_to(path).parts))
    return sorted(kept, key=order)


def _as_block(column: Any, where: str, first: int) -> Array:
    """A column of lists, all of one length, counts as so many columns."""
    import pyarrow as pa  # Slow to import, and arrays do not need it.

    if column.null_count:
        raise ValueError(f"{where} is blank in row {first + column.is_null().index(True).as_py()}.")
    values = column
    if hasattr(column, "value_lengths"):
        sizes, values = column.value_lengths().to_numpy(), column.flatten()
        if (sizes != sizes[0]).any():
            raise ValueError(
                f"{where} has a list of another length in row {first + (sizes != sizes[0]).argmax()}."
            )
    if not any(
        test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    ):
        raise ValueError(f"{where} holds {column.type}. Name the numeric ones as `columns`.")
    return values.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _file_batches(path: Path, file: Any, names: list[str]) -> Iterator[Array]:
    if missing := [name for name in names if name not in file.schema_arrow.names]:
        raise ValueError(f"{path} has no column {missing[0]!r}. It has {str(file.schema_arrow.names)[1:-1]}.")

    def read(rows: int) -> Iterator[Array]:
        first = 0
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            yield np.hstack([_as_block(batch[name], f"Column {name!r} of {path}", first) for name in names])
            first += len(batch)

    if file.metadata.num_rows:
        yield from read(_BATCH_VALUES // max(next(read(1)).shape[1], 1) + 1)


def parquet_batches(path: str | os.PathLike[str], columns: Sequence[str] | str | None) -> Iterator[Array]:
    from pyarrow import parquet  # Slow to import, and arrays do not need it.

    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if names == []:
        raise ValueError("columns names no column. For all of them, pass None.")
    for own in _files(Path(path)):
        with parquet.ParquetFile(own, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            names = names or [name for name in file.schema_arrow.names if name not in index]
            yield from _file_batches(own, file, names)
