"""What a user can say about a file, and how the reader answers."""

import dataclasses
import shlex
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

_LISTED_LINES = 8


class TableError(ValueError):
    """A file that cannot be read as a table, or that could be read in two ways."""


class TableWarning(UserWarning):
    """Something that the reader left out of a table, or changed in it."""


@dataclasses.dataclass(frozen=True)
class Options:
    """As for `read_table`."""

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    skip: Collection[int] = frozenset()
    ragged: bool = False
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()
    keep_case: bool = False
    roles: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in (("decimal", (".", ",")), ("dates", ("dmy", "mdy", "ymd"))):
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, but it is {value!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator must be one ASCII character, but it is {self.separator!r}.")
        if (self.header_line or 0) < 0:
            raise ValueError(f"Lines count from 1, so the header cannot be line {self.header_line}.")


@dataclasses.dataclass
class Reading:
    """One file being read. With `on_note`, it is for the command line, where options are flags."""

    name: str
    options: Options
    on_note: Callable[[str], None] | None = None
    expected: Sequence[str] = ()  # Column names that the caller will look for, which help to find the header.
    unit: str = "line"
    headed: bool = True
    separator: str | None = None
    _told: set[str] = dataclasses.field(default_factory=set)

    def flag(self, name: str, value: Any = True) -> str:
        if not self.on_note:
            return f"{name}={value!r}"
        if isinstance(value, dict):
            name, value = "role", "=".join(*value.items())
        elif isinstance(value, list):
            value = ",".join(map(str, value))
        return f"--{name.replace('_', '-')}" + (
            "" if value is True else f" {shlex.quote(repr(str(value))[1:-1])}"
        )

    def lines(self, numbers: Sequence[int]) -> str:
        more = f" and {len(numbers) - _LISTED_LINES:,} more" * (len(numbers) > _LISTED_LINES)
        return f"{self.unit}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_LISTED_LINES]))}{more}"

    def skipping(self, numbers: Sequence[int]) -> str:
        """The way to go on without these lines."""
        listed = sorted({*self.options.skip, *map(int, numbers[:_LISTED_LINES])})
        return f"{self.flag('skip', listed)} to leave {'them' if numbers[1:] else 'it'} out"

    def refusal(self, cause: str, numbers: Sequence[int] = ()) -> TableError:
        return TableError(
            f"{self.name}, {self.lines(numbers)}: {cause}" if numbers else f"{self.name} {cause}"
        )

    def tell(self, note: str, topic: str | None = None) -> None:
        """Once for each `topic`, however many batches there are."""
        if (topic or note) in self._told:
            return
        self._told.add(topic or note)
        if self.on_note:
            self.on_note(f"{self.name}: {note}")
        else:
            warnings.warn_explicit(f"{self.name}: {note}", TableWarning, Path(self.name).name, 0)
