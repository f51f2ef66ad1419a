"""Takes batches of queries through the shards.

Each step is a task whose inputs Dask can make again. So when a worker dies, its shards are rebuilt from the
source on another, and the search goes on.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, default_client

from nearkin.distributed.findings import Findings, join_shards
from nearkin.distributed.parts import Parts, as_collection, as_numbers
from nearkin.distributed.placing import place_shards, submit
from nearkin.distributed.shard import Question, Shard, counting_from
from nearkin.metrics import make_metric
from nearkin.runtime.jit import Array
from nearkin.search.engine import Recipe, is_gower, is_precomputed
from nearkin.search.inputs import as_matrix, check_for, column_names

_BATCH_BYTES = 2**22  # Of queries, or of one shard's answer.
_LEAST_BATCH = 480  # A smaller one would read the rows for too few queries.
_BATCHES_PER_WORKER = 3  # Under way at once.
_FAN_IN = 16


class Queries(NamedTuple):
    size: int
    blocks: Iterable[Array]  # In the client's memory, one at a time.


def _current_client() -> Client:
    try:
        return default_client()
    except ValueError:
        raise ValueError("There is no Dask client. Start one first, as in distributed.Client().") from None


def _itself(queries: Array) -> Array:
    return queries


class Shards:
    """`y` has a target for each row. They are class labels if `labelled`."""

    def __init__(
        self, X: Any, recipe: Recipe, client: Client | None, y: Any = None, labelled: bool = False
    ) -> None:
        if is_gower(recipe.metric) or is_precomputed(recipe.metric):
            raise ValueError(f"metric={recipe.metric!r} needs all the rows at once, so it cannot be sharded.")
        self.client, self.names, X = client or _current_client(), column_names(X), as_collection(X, "X")
        self.width = int(X.shape[1])
        self.metric = make_metric(recipe.metric, recipe.metric_params, self.width)
        self._shards, self.size = place_shards(self.client, X, y, recipe, labelled)
        self._workers = len(self.client.nthreads())
        try:
            self.censuses = self._from_each(Shard.census)
        except BaseException:
            self.client.cancel(self._shards)
            raise

    def __reduce__(self) -> Any:
        raise TypeError("Shards live on their cluster, and cannot be pickled or copied. Build them again.")

    def _places(self) -> list[Any]:
        holders = self.client.who_has(self._shards)
        return [holders.get(shard.key) for shard in self._shards]

    def _from_each(self, method: Any, *arguments: Any) -> list[Any]:
        pairs = zip(self._places(), self._shards, strict=True)
        return self.client.gather(
            [submit(self.client, place, method, shard, *arguments) for place, shard in pairs]
        )

    def _start(self, queries: Array, question: Question, home: int) -> Any:
        places = self._places()
        sent = submit(self.client, places[home], _itself, queries)
        first = submit(self.client, places[home], Shard.search, self._shards[home], sent, question)
        earlier = first if question.goal.k else None
        parts = [
            first
            if place == home
            else submit(self.client, places[place], Shard.search, shard, sent, question, earlier)
            for place, shard in enumerate(self._shards)
        ]
        while len(parts) > 1:
            groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
            parts = [submit(self.client, None, join_shards, question.goal, *group) for group in groups]
        return parts[0]

    def queries(self, Q: Any, name: str) -> Queries:
        """None stands for the rows themselves. A frame's columns are matched by name."""
        if Q is None:
            pairs = zip(self._places(), self._shards, strict=True)
            return Queries(
                self.size, (submit(self.client, place, Shard.rows, own).result() for place, own in pairs)
            )
        if self.names and (names := column_names(Q)):
            if missing := [column for column in self.names if column not in names]:
                raise ValueError(f"{name} has no column {missing[0]!r}, which the indexed rows have.")
            Q = Q.select(self.names) if hasattr(Q, "column_names") else Q[self.names]
        if not dask.is_dask_collection(Q):
            return Queries(len(matrix := as_matrix(Q, name)), self._checked([matrix], name))
        if not (parts := Parts.of(as_collection(Q, name), self.client)).size:
            raise ValueError(f"{name} has no rows.")
        return Queries(parts.size, self._checked(map(as_numbers, parts.fetched()), name))

    def _checked(self, blocks: Iterable[Array], name: str) -> Iterator[Array]:
        first = 0
        for block in blocks:
            with counting_from(first):
                check_for(self.metric, block := as_matrix(block, name, self.width), name)
            yield block
            first += len(block)

    def sizes_within(self, queries: Array, radius: float) -> Array:
        return np.sum(self._from_each(Shard.sizes_within, queries, radius), axis=0)

    def _batches(self, blocks: Iterable[Array], k: int) -> Iterator[Array]:
        for block in blocks:
            most = max(_BATCH_BYTES // max(block[0].nbytes, 16 * k, 256), 1)
            count = self._workers * math.ceil(len(block) / (most * self._workers))
            yield from np.array_split(block, max(min(count, len(block) // min(most, _LEAST_BATCH)), 1))

    def ask(
        self, blocks: Iterable[Array], question: Question, radius: float | None = None
    ) -> Iterator[Findings]:
        """For each batch of the queries, in order."""
        under_way: deque[Any] = deque()
        for number, batch in enumerate(self._batches(blocks, question.goal.k)):
            if radius is not None:
                question = question._replace(goal=question.goal._replace(radii=np.full(len(batch), radius)))
            under_way.append(self._start(batch, question, number % len(self._shards)))
            if len(under_way) > _BATCHES_PER_WORKER * self._workers:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
