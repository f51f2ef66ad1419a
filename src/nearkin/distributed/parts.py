"""Dask's arrays and frames as parts on the workers, and those parts as arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, futures_of

from nearkin.runtime.jit import Array
from nearkin.search.inputs import as_matrix


class Parts(NamedTuple):
    """A table is computed once, since a shuffle may give its rows in another order each time."""

    futures: list[Any]
    ends: Array  # Of each part's rows.

    @classmethod
    def of(cls, table: Any, client: Client) -> "Parts":
        if isinstance(table, da.Array) and table.ndim > 1:
            table = table.rechunk({1: -1})
        futures = sorted(futures_of(client.persist(table)), key=lambda future: future.key[1:])
        return cls(futures, np.cumsum(client.gather(client.map(len, futures))))

    @property
    def size(self) -> int:
        return int(self.ends[-1])

    def between(self, first: int, last: int) -> list[list[Any]]:
        """The parts that hold some rows, each with where those start and stop in it."""
        starts = np.append(0, self.ends[:-1]).tolist()
        return [
            [future, max(first - start, 0), min(last, end) - start]
            for future, start, end in zip(self.futures, starts, self.ends.tolist(), strict=True)
            if max(start, first) < min(end, last)
        ]

    def fetched(self) -> Iterator[Any]:
        return (future.result() for future, *_ in self.between(0, self.size))


def as_collection(data: Any, name: str) -> Any:
    """A Dask array or frame of numbers."""
    table = data if dask.is_dask_collection(data) else da.from_array(as_matrix(data, name), -1, name=False)
    if table.ndim != 2:
        raise ValueError(f"{name} must be 2-D (rows by columns), but it is {table.ndim}-D.")
    for column, dtype in dict(getattr(table, "dtypes", {})).items():
        if dtype.kind not in "fiub":
            raise ValueError(
                f"{name} must hold numbers, but its column {column!r} does not. Encode it first."
            )
    return table


def as_numbers(part: Any) -> Array:
    """A frame with blanks or several dtypes would otherwise become an array of objects."""
    if not hasattr(part, "iloc"):
        return part
    dtypes = set(part.dtypes)
    is_plain = len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype)
    return part.to_numpy() if is_plain else part.to_numpy(np.float64, na_value=np.nan)


def joined(pieces: list[list[Any]], columns: int | slice | None = None, numeric: bool = True) -> Array:
    """From `between`, once the parts have arrived. `columns` are positions in a frame."""
    arrays = []
    for part, start, stop in pieces:
        own = part.iloc[start:stop] if hasattr(part, "iloc") else part[start:stop]
        own = own if columns is None else own.iloc[:, columns]
        arrays.append(as_numbers(own) if numeric and own.ndim == 2 else np.asarray(own))
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
