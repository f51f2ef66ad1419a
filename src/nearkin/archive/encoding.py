"""Python values as JSON, with their arrays set aside. docs/saving.md describes the result."""

import dataclasses
import datetime as dt
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from nearkin.archive.kinds import check_kinds
from nearkin.runtime.arrays import check_csr
from nearkin.runtime.jit import Array

# The only classes that a file can name, and where they live today. Their fields are part of the format.
RECORDS = {
    "Calibration": "voting.calibration",
    "Channels": "learning.channels",
    "Choice": "recommending.tuning",
    "Column": "tables.frames",
    "ColumnReport": "models.report",
    "Encoder": "models.encoder",
    "Field": "tables.schema",
    "Filling": "models.imputing.audition",
    "GowerSpace": "learning.spaces",
    "Guide": "models.imputing.guide",
    "Intervals": "voting.intervals",
    "Lens": "models.imputing.guide",
    "LineSpace": "learning.spaces",
    "Lookout": "models.flags",
    "Origin": "tables.origin",
    "Report": "models.report",
    "Rule": "models.polls",
    "Schema": "tables.schema",
    "Vocabulary": "tables.text",
}
_TIMES: dict[str, Any] = {"datetime": dt.datetime, "date": dt.date, "time": dt.time}
_MICROSECOND = dt.timedelta(microseconds=1)


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._records: dict[int, int] = {}  # One that is met again is written as its number.

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT":
                return {"objects": self.encode(value.ravel().tolist()), "shape": value.shape}
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if RECORDS.get(type(value).__name__) == type(value).__module__.removeprefix("nearkin."):
            return self._record(value)
        if isinstance(value, list):
            return [item if type(item) is str else self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if getattr(value, "format", None) == "csr":
            return {
                "csr": self.encode([value.data, value.indices, value.indptr]),
                "shape": list(map(int, value.shape)),
            }
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if hasattr(value, "to_numpy") and np.ndim(value):
            return self.encode(value.to_numpy())
        if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
            raise TypeError(
                f"A model file holds times to the microsecond, and {value!r} is finer. Use pickle."
            )
        if isinstance(value, dt.timedelta):
            return {"microseconds": value // _MICROSECOND}
        for tag, kind in _TIMES.items():
            if isinstance(value, kind):
                return {tag: value.isoformat()}
        raise TypeError(f"A model file holds only data, and {value!r} is not. For that, use pickle.")

    def _record(self, value: Any) -> Any:
        if id(value) in self._records:
            return {"again": self._records[id(value)]}
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        fields = {name: self.encode(getattr(value, name)) for name in names}
        self._records[id(value)] = len(self._records)
        return {"record": type(value).__name__, "fields": fields}


class Decoder:
    def __init__(self, read_array: Callable[[int], Array]) -> None:
        self._read_array = read_array
        self._arrays_read: set[int] = set()
        self._records: list[Any] = []

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [item if type(item) is str else self.decode(item) for item in value]
            case {"float": str(text)}:
                return float(text)
            case {"bytes": str(text)}:
                return bytes.fromhex(text)
            case {"array": int(number)}:
                if number in self._arrays_read:  # Or a small file could fill any memory.
                    raise ValueError(f"array {number} is used twice")
                self._arrays_read.add(number)
                return self._read_array(number)
            case {"objects": list(items), "shape": list(shape)}:
                return np.fromiter(self.decode(items), object).reshape(shape)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"csr": list(parts), "shape": list(shape)}:
                from scipy import sparse  # Slow to import, and few files need it.

                matrix = sparse.csr_array(tuple(self.decode(parts)), tuple(shape))
                check_csr(matrix)
                if matrix.dtype.kind not in "fiub":
                    raise TypeError(f"a sparse matrix cannot hold {matrix.dtype}")
                return matrix
            case {"microseconds": int(count)}:
                return count * _MICROSECOND
            case {"again": int(number)}:
                return self._records[number]
            case {"record": str(name), "fields": dict(fields)}:
                kind = getattr(import_module(f"nearkin.{RECORDS[name]}"), name)
                values = {key: self.decode(item) for key, item in fields.items()}
                check_kinds(kind, values)
                record = kind(**values)
                self._records.append(record)
                return record
            case dict():
                ((tag, text),) = value.items()
                return _TIMES[tag].fromisoformat(text)
        return value
