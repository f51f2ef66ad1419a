"""Sentences and small tables, as text for a terminal and as HTML for a notebook."""

import dataclasses
import html
from collections.abc import Iterator
from typing import Any, NamedTuple

_CELL_LENGTH = 48


class Section(NamedTuple):
    title: str
    rows: list[list[str]]  # The first is the header.


def printable(value: object, length: int = _CELL_LENGTH) -> str:
    """Users' text must not move the cursor or break a table."""
    text = "".join(own if own.isprintable() else repr(own)[1:-1] for own in str(value)[: length + 1])
    return text if len(text) <= length else text[: length - 1] + "…"


def _as_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items() if item is not None}
    return value.tolist() if hasattr(value, "tolist") else value


class Displayed:
    def summary(self) -> list[str]:
        raise NotImplementedError

    def sections(self) -> Iterator[Section]:
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        """Its attributes, as plain Python values."""
        return _as_data(self)

    def __repr__(self) -> str:
        lines = self.summary()
        for title, rows in self.sections():
            cells = [list(map(printable, row)) for row in rows]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["", title]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:left">{html.escape(own)}</{tag}>' for own in cells)
                + "</tr>"
            )

        parts = [f"<p>{html.escape(line)}</p>" for line in self.summary()]
        for title, (header, *rows) in self.sections():
            body = "".join(row(cells, "td") for cells in rows)
            parts.append(
                f"<h4>{title}</h4><table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>"
            )
        # The classes stop a notebook from reading the dollar signs in users' text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
