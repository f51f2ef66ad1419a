"""The state of a fitted model, and the part of it that a file holds."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.estimators.growing import Growing
from nearkin.learning.spaces import Space
from nearkin.models.crowd import Crowd
from nearkin.models.flags import Lookout
from nearkin.models.polls import Rule
from nearkin.models.repeats import Pools
from nearkin.models.report import Report
from nearkin.models.roster import Roster
from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array
from nearkin.tables.schema import Schema


class Model(NamedTuple):
    """What `fit` freezes."""

    schema: Schema
    rule: Rule
    lookout: Lookout
    trust: Any  # A `Calibration` or `Intervals`.
    report: Report


class Voters(NamedTuple):
    """What `add` and `remove` change."""

    crowd: Crowd[Space]
    roster: Roster
    labels: Array | None  # Of each class number.


class Fitted(NamedTuple):
    model: Model
    voters: Voters


def saved_voters(voters: Voters) -> dict[str, Any]:
    crowd, roster, labels = voters
    return {
        "space": crowd.space,
        "leanings": crowd.leanings,
        "labels": labels,
        "columns": [column.compact() for column in roster.columns],
        "ids": roster.ids.values,
        "targets": roster.targets.values,
        "pools": roster.pools.values,
        "next_id": roster.next_id,
    }


def restore_voters(saved: dict[str, Any], schema: Schema, n_jobs: int | None) -> Voters:
    """The pools keep their order, so every sum is made as it was before."""
    columns, targets = saved["columns"], saved["targets"].copy()
    labels, size = saved["labels"], len(targets)
    expect(
        targets,
        np.float64 if labels is None else np.int64,
        (size,),
        None if labels is None else range(len(labels)),
    )
    expect(saved["ids"], np.int64, (size,), range(saved["next_id"]))
    expect(saved["pools"], np.result_type(saved["pools"].dtype, np.int32), (size,))
    expect(saved["leanings"], np.float64, (len(saved["leanings"]) and len(labels), 2))
    saved["space"].check(schema)
    schema.check_columns(columns, size)
    cells = schema.read(schema.by_name(columns), size)
    pools = Pools.numbered(saved["pools"], targets)
    crowd = Crowd.of(schema, saved["space"], saved["leanings"], cells, pools, n_jobs)
    ids, own_targets, numbers = map(Growing.of, (saved["ids"].copy(), targets, pools.groups.of_item))
    return Voters(crowd, Roster((columns,), ids, own_targets, numbers, saved["next_id"]), labels)
