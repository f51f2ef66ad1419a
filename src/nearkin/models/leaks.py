"""Finds the columns that give the target away."""

import numpy as np

from nearkin.models.sample import Sample
from nearkin.runtime.jit import Array

_ROWS = 4000
_LEAST_PAIRS = 10
_LEFT_OVER = 0.02


def leaking_columns(sample: Sample) -> list[str]:
    """Sorted by such a column, each row has nearly the target of the one before."""
    rows, names = sample.originals[:_ROWS], []
    targets = sample.targets[rows]

    def changes(ordered: Array) -> Array:
        return np.diff(ordered) != 0 if sample.classes else np.abs(np.diff(ordered))

    usual = changes(targets).mean() if len(rows) > 1 else 0
    for field, column in zip(sample.schema.measured, sample.cells.matrix[rows].T, strict=True):
        order = np.argsort(column, kind="stable")
        steps = changes(targets[order])
        if field.role == "category":
            steps = steps[~(np.diff(column[order]) > 0)]
            forced = 0.0
        else:  # Even a copy of the target has to pass through all its values.
            forced = changes(np.sort(targets)).sum()
        chance = usual * len(steps) - forced
        telling = len(steps) >= max(len(rows) / 2, _LEAST_PAIRS) and chance > forced + _LEAST_PAIRS * bool(
            sample.classes
        )
        if telling and steps.sum() - forced < _LEFT_OVER * chance:
            names.append(field.name)
    return names
