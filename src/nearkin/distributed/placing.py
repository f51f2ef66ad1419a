"""Cuts a table into shards, and builds each on a worker."""

import math
import uuid
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from distributed import Client

from nearkin.distributed.parts import Parts, joined
from nearkin.distributed.shard import Shard
from nearkin.search.engine import Recipe

_SHARD_VALUES = 2**28
_WAIT_FOR_WORKERS = "60s"


def submit(client: Client, workers: Any, function: Any, *arguments: Any) -> Any:
    """On one of the `workers`, if any is given and still alive."""
    key = f"nearkin-{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    near = {"workers": list(workers), "allow_other_workers": True} if workers else {}
    return client.submit(function, *arguments, key=key, **near)


def _build(rows: Any, targets: Any, columns: list[Any], first: int, recipe: Recipe, labelled: bool) -> Shard:
    own = None if targets is None else joined(targets, columns[1], not labelled)
    return Shard(joined(rows, columns[0]), first, recipe, own, labelled)


def _with_targets(X: Any, y: Any, client: Client) -> tuple[Parts, Parts | None, list[Any]]:
    """With the columns that X and y have in their parts, or None for all."""
    if y is None:
        return Parts.of(X, client), None, [None, None]
    if not dask.is_dask_collection(y):
        return Parts.of(X, client), Parts([y], np.array([len(y)])), [None, None]
    if not (hasattr(X, "assign") and hasattr(y, "npartitions") and hasattr(y, "index")):
        return Parts.of(X, client), Parts.of(y, client), [None, None]
    # Computed apart, two pieces of a shuffled frame could come in different orders.
    targets, width = [y] if y.ndim == 1 else [y[name] for name in y.columns], len(X.columns)
    both = Parts.of(X.assign(**{f"nearkin target {place}": own for place, own in enumerate(targets)}), client)
    return both, both, [slice(width), width if y.ndim == 1 else slice(width, None)]


def place_shards(client: Client, X: Any, y: Any, recipe: Recipe, labelled: bool) -> tuple[list[Any], int]:
    """The futures of the shards, in the order of their rows; and the number of rows."""
    client.wait_for_workers(1, _WAIT_FOR_WORKERS)
    (rows, targets, columns), workers = _with_targets(X, y, client), sorted(client.nthreads())
    if not (values := rows.size * X.shape[1]):
        raise ValueError(f"X is empty: it has {rows.size} rows and {X.shape[1]} columns.")
    if targets and targets.size != rows.size:
        raise ValueError(f"y has {targets.size} rows, but X has {rows.size}.")
    count = min(len(workers) * math.ceil(values / (_SHARD_VALUES * len(workers))), rows.size)
    shards = []
    for place, ends in enumerate(pairwise(rows.size * place // count for place in range(count + 1))):
        own = targets and targets.between(*ends)
        if own and isinstance(y, np.ndarray):  # Only its own rows are sent.
            own = [[y[slice(*ends)], 0, ends[1] - ends[0]]]
        task = _build, rows.between(*ends), own, columns, ends[0], recipe, labelled
        shards.append(submit(client, [workers[place % len(workers)]], *task))
    return shards, rows.size
