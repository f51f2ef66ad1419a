"""Distances that come from the user: a function, or a precomputed matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array


class RowFunction(NamedTuple):
    """Turns a function of two rows into a function of two matrices."""

    function: Callable[..., Any]
    keywords: dict[str, Any]

    def __call__(self, queries: Any, rows: Any) -> Array:
        others = _each_row(rows)
        answers = [[self.function(a, b, **self.keywords) for b in others] for a in _each_row(queries)]
        table = np.array(answers)
        if table.dtype.kind not in "fiub" or table.size != len(answers) * len(others):
            raise TypeError(f"A metric function must return one number, but it returned {answers[0][0]!r}.")
        return table.reshape(len(answers), len(others))


def _each_row(matrix: Any) -> list[Any]:
    """Float64 rows that a function cannot use to change the matrix. A sparse row is a matrix of one row."""
    copy = matrix.astype(np.float64)
    if isinstance(copy, np.ndarray):
        copy.flags.writeable = False
        return list(copy)
    return [copy[row : row + 1] for row in range(copy.shape[0])]


def check_distances(matrix: Any, name: str) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data  # SciPy's `min` sorts in place.
    if (least := values.min(initial=0)) < 0:
        raise ValueError(
            f"Negative values in data passed to precomputed distance matrix: {name} holds {least}."
        )
