"""Whether a value from a file is of the type that its field declares."""

import functools
import types
import typing
from typing import Any

import numpy as np

from nearkin.runtime.jit import Floats

_NUMBERS: dict[Any, Any] = {float: (int, float)}


@functools.cache
def _hints(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def _fits(value: Any, hint: Any) -> bool:
    if hint == Floats:
        return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 1
    hint = getattr(hint, "__value__", hint)
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Any or not isinstance(origin, type):
        return True
    if not isinstance(value, _NUMBERS.get(origin, origin)):
        return False
    if origin is list and parts:
        return all(_fits(item, parts[0]) for item in {type(item): item for item in value}.values())
    if origin is dict and parts:
        return _fits(list(value), list[parts[0]]) and _fits(list(value.values()), list[parts[1]])  # type: ignore[valid-type]
    return True


def check_kind(name: str, value: Any, hint: Any) -> Any:
    if not _fits(value, hint):
        raise TypeError(f"its {name} cannot be {type(value).__name__}")
    return value


def check_kinds(record: type, values: dict[str, Any]) -> None:
    """`values` are for some of the fields of a `record`."""
    for name, hint in _hints(record).items():
        if name in values:
            check_kind(name, values[name], hint)
