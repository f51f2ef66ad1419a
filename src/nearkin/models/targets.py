"""Reads the one column of targets that a table model takes."""

from typing import Any

import numpy as np

from nearkin.estimators import targets
from nearkin.runtime.jit import Array
from nearkin.tables.frames import as_column
from nearkin.tables.schema import Field

MAX_TARGET = 1e100  # Squared errors must add up without overflow.


def _one_column(y: Any, rows: int) -> tuple[Array, str]:
    """With the name that errors should call it."""
    name = getattr(y, "name", None)
    columns = targets.label_columns(targets.as_targets(y, rows))
    if len(columns) > 1:
        raise ValueError(f"y has {len(columns)} columns, but this model predicts one. Fit a model for each.")
    return columns[0], name if isinstance(name, str) and name else "y"


def _refuse_blanks(blank: Array, name: str) -> None:
    if blank.any():
        raise ValueError(
            f"The target {name!r} is missing (NaN or blank) in {blank.sum():,} of the rows, first at "
            f"position {blank.argmax()}. Drop those rows."
        )


def read_numbers(y: Any, rows: int) -> Array:
    column, name = _one_column(y, rows)
    numbers = Field(name, "number").read(as_column(column)) + 0.0
    _refuse_blanks(np.isnan(numbers), name)
    if (largest := np.abs(numbers).max()) > MAX_TARGET:
        raise ValueError(f"The target {name!r} reaches {largest:g}, but the limit is {MAX_TARGET:g}.")
    return numbers


def read_labels(y: Any, hashes: Array, known: Array | None) -> tuple[Array, Array]:
    """Each row's class number, and the label of each number.

    New classes are numbered by size and then by the `hashes` of their rows, so that their names have no say.
    """
    column, name = _one_column(y, len(hashes))
    if column.dtype.kind == "f" and np.isinf(column).any():
        raise ValueError(f"The target {name!r} contains infinity, which is not a class.")
    try:
        classes, positions = targets.encode_labels(column)
    except ValueError:
        _refuse_blanks(np.isnan(Field(name, "category").read(as_column(column))), name)
        raise
    _refuse_blanks(
        np.array([isinstance(own, str) and not own.strip() for own in classes.tolist()])[positions], name
    )
    fingerprints = np.zeros(len(classes), np.uint64)
    np.add.at(fingerprints, positions, hashes)
    labels = classes[np.lexsort((fingerprints, -np.bincount(positions)))]
    if known is not None:
        new = (
            labels[~np.isin(labels, known)]
            if targets.join_classes(known, classes) is not known
            else known[:0]
        )
        labels = np.concatenate([known, new])
    numbers = {label: number for number, label in enumerate(labels.tolist())}
    return np.array([numbers[label] for label in classes.tolist()], np.int64)[positions], labels
