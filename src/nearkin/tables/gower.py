"""A table as Gower's distance takes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.tables.frames import as_table
from nearkin.tables.schema import Field, Schema


class GowerTable(NamedTuple):
    schema: Schema
    rows: Array


def as_gower_table(data: Any, params: Mapping[str, Any] | None) -> GowerTable:
    """Every column counts, unless the `roles` among the metric's `params` say otherwise."""
    if isinstance(data, GowerTable):
        return data
    if unused := [name for name in params or {} if name != "roles"]:
        raise ValueError(f"metric_params has {unused[0]!r}, which metric='gower' does not take.")
    table = as_table(data)
    schema = Schema.of(table, (params or {}).get("roles"), may_ignore=False)
    # Every category then gets a hash, as unseen ones do, and no removed row's name stays in a saved index.
    fields = [Field(own.name, own.role) if own.role == "category" else own for own in schema.fields]
    schema = Schema(fields, schema.named)
    return GowerTable(schema, read_more(schema, table, "Gower's distance", "X"))


def gower_ranges(schema: Schema) -> Array:
    """0 for a category, and for a number that was constant: either is the same or it is not."""
    if schema.texts:
        raise ValueError(
            f"Gower's distance has no term for free text, which column {schema.texts[0].name!r} is. "
            "Give it the role 'category' or 'ignore', or use another metric."
        )
    return np.array(
        [max(field.high - field.low, 0) * (field.role != "category") for field in schema.measured], float
    )


def gower_rows(schema: Schema, matrix: Array) -> Array:
    """An unseen value has no place in an order, so there it is a blank."""
    ordered = [field.role == "ordered" for field in schema.measured]
    return np.where((matrix < 0) & ordered, np.nan, matrix) if any(ordered) else matrix


def read_more(schema: Schema, data: Any, reader: str, name: str) -> Array:
    if isinstance(data, GowerTable):
        if data.schema != schema:
            raise ValueError(
                f"{name} is an estimator that was fitted on another table. Pass its rows instead."
            )
        return data.rows
    table = as_table(data, name, quickly=True)
    return gower_rows(schema, schema.read(schema.match(table, reader, name), table.size).matrix)
