"""`ShardedIndex`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from distributed import Client

from nearkin.distributed.rounds import Shards
from nearkin.distributed.shard import Question
from nearkin.runtime.jit import Array
from nearkin.search.approximate.planner import Aim
from nearkin.search.collector import Goal
from nearkin.search.engine import Recipe
from nearkin.search.inputs import check_k, check_radii
from nearkin.search.results import Neighborhoods, Neighbors, as_ragged
from nearkin.search.sizes import (
    MAX_ANSWER,
    Budget,
    check_answer,
    check_forecast,
    forecast_sample,
    short_answer,
)
from nearkin.search.view import without_own


def check_full(sizes: Array, k: int, first: int, name: str) -> None:
    if sizes.min() < k:
        raise short_answer(f"row {first + sizes.argmin()} of {name}", int(sizes.min()), k)


class ShardedIndex:
    """Like `Index`, over rows that stay on the workers of a Dask cluster. Its answers are the same.

    Parameters
    ----------
    X : Dask array or frame of shape (rows, columns)
        Numbers. A row's id is its position. If a worker dies, its rows are computed again from this,
        which must then give them in the same order.
    metric, algorithm, recall, metric_params
        As for `Index`, but for "gower" and "precomputed". Each shard meets the `recall` by itself.
    client : distributed.Client, default=None
        None is the current one.
    """

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        algorithm: str = "auto",
        recall: float = 1.0,
        metric_params: Mapping[str, Any] | None = None,
        *,
        client: Client | None = None,
    ) -> None:
        self._shards = Shards(
            X, Recipe(metric, metric_params, algorithm, "Q", Aim(recall, eager=True)), client
        )

    def __len__(self) -> int:
        return self._shards.size

    def __repr__(self) -> str:
        shape = f"{len(self):,} rows by {self._shards.width:,} columns"
        return f"<ShardedIndex of {shape}, in {len(self._shards.censuses)} shards>"

    def _ask(
        self, blocks: Iterable[Array], own: bool, goal: Goal, radius: float | None = None
    ) -> Iterator[tuple[Array, Neighborhoods]]:
        first, budget, wider = 0, Budget(), goal._replace(k=goal.k and goal.k + own)
        for found, *_ in self._shards.ask(blocks, Question(wider), radius):
            numbers, first = first + np.arange(len(found.offsets) - 1), first + len(found.offsets) - 1
            budget.spend(len(found.rows))
            # What comes over the network is read-only.
            found = Neighborhoods(*map(np.array, found))
            yield numbers, without_own(found, numbers, goal) if own else found

    def search(self, Q: Any, k: int = 10) -> Neighbors:
        """Like `Index.search`. `Q` may be local or a Dask collection, and the answer is local."""
        k, parts = check_k(k, len(self), among_others=Q is None), []
        queries = self._shards.queries(Q, "Q")
        check_answer(queries.size, k)
        for numbers, found in self._ask(queries.blocks, Q is None, Goal(k)):
            check_full(found.sizes(), k, numbers[0], "Q")
            parts.append(found[1:])
        return Neighbors(*(np.concatenate(own).reshape(-1, k) for own in zip(*parts, strict=True)))

    def within(self, Q: Any, radius: float) -> Neighbors:
        """Like `Index.within`, with one radius for all the queries."""
        if np.ndim(radius):
            raise ValueError("radius must be one number.")
        radius, queries = (
            float(check_radii(radius, 1, self._shards.metric.signed)[0]),
            self._shards.queries(Q, "Q"),
        )

        def forecast(block: Array) -> Array:
            if queries.size * len(self) > MAX_ANSWER:
                check_forecast(
                    self._shards.sizes_within(block[forecast_sample(len(block))], radius), len(block)
                )
            return block

        return as_ragged(
            list(self._ask(map(forecast, queries.blocks), Q is None, Goal(0), radius)), queries.size
        )
