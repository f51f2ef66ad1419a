"""Finds the nearest rows to those of a file, among a model's, an index's or another file's."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.batch import made_up_name
from nearkin.files.names import listing
from nearkin.files.options import Reading
from nearkin.files.source import vectors
from nearkin.files.typed import BATCH_CELLS
from nearkin.models.base import TableModel
from nearkin.models.encoder import Encoder
from nearkin.search.index import Index
from nearkin.search.results import ranks_within
from nearkin.tables.frames import as_table, with_free_names
from nearkin.tables.origin import Origin
from nearkin.tables.roles import BLANK, ID_LIKE
from nearkin.tables.schema import Field, Schema
from nearkin.tasks.feeding import Feed
from nearkin.tasks.training import read_whole


class _OneUse(Index):
    _is_for_one_use = True


@dataclasses.dataclass(frozen=True)
class Searched:
    """An index, with the way to read more rows for it."""

    index: Index
    schema: Schema
    origin: Origin = dataclasses.field(default_factory=Origin)
    written: pl.DataFrame | None = None  # Its rows, if they came from a table.
    encoder: Encoder | None = None

    @classmethod
    def of(cls, index: Index) -> "Searched":
        fields = [Field(made_up_name(place), "number") for place in range(index._engine.width)]
        return cls(index, index._schema or Schema(fields, False))

    def rows_of(self, path: str, reading: Reading) -> Iterator[Any]:
        """Batches of a file's rows, as the index takes them."""
        if not self.encoder and (array := vectors(path, reading)) is not None:
            step = BATCH_CELLS // array.shape[1] + 1
            yield from (array[first : first + step] for first in range(0, len(array), step))
            return
        used = [field.name for field in self.schema.measured]
        for (_, lines), X, *_ in Feed(path, reading, self.schema, self.origin):
            if self.encoder:
                yield self.encoder.points(self.encoder.cells(X), None)
            elif self.index._schema:
                yield X
            else:
                yield _as_numbers(X[used], lines, reading)


def _as_numbers(frame: pl.DataFrame, lines: pl.Series, reading: Reading) -> Any:
    for column in frame:
        if column.has_nulls():
            found = lines.filter(column.is_null()).to_list()
            cause = f"column {column.name!r} is blank, and this metric needs a number."
            raise reading.refusal(
                f"{cause} Pass {reading.flag('metric', 'scaled')}, or {reading.skipping(found)}.", found
            )
    return frame.to_numpy()


def index_file(path: str, reading: Reading, metric: str | None, **settings: Any) -> Searched:
    """With no `metric`, it is Euclidean for numbers without blanks, and else "scaled", as in a model."""
    if metric != "scaled" and (array := vectors(path, reading)) is not None:
        return Searched.of(_OneUse(array, metric or "euclidean", **settings))
    batch, frame, roles, origin = read_whole(path, reading)
    table = as_table(frame)
    inferred = Schema.of(table, roles).fields
    if passed := [field.name for field in inferred if field.note in (ID_LIKE.note, BLANK.note)]:
        reading.tell(
            f"the distance leaves out {listing(passed)}, as ids or blank. To use one, give it a role."
        )
    roles |= dict.fromkeys(passed, "ignore")
    used = frame[[own for own in frame.columns if roles.get(own) != "ignore"]]
    words = [
        field.name
        for field in inferred
        if field.name in used and not (used[field.name].dtype.is_numeric() and field.role != "category")
    ]
    if not metric:
        metric = "scaled" if words or any(own.has_nulls() for own in used) else "euclidean"
        otherwise = f", on the numbers as they are. To scale them, pass {reading.flag('metric', 'scaled')}"
        reading.tell(f"the metric is {metric}{otherwise * (metric == 'euclidean')}.")
    if metric == "scaled":
        encoder, cells, _ = Encoder.of(table, roles)
        index = _OneUse(encoder.points(cells, settings["n_jobs"]), encoder.recipe.metric, **settings)
        return Searched(index, encoder.schema, origin, batch.frame, encoder)
    if metric == "gower":
        index = _OneUse(frame, metric, metric_params={"roles": roles}, **settings)
    elif words:
        raise reading.refusal(
            f"has more than numbers in {listing(words)}. Pass {reading.flag('metric', 'scaled')}, or "
            f"{reading.flag('ignore', words[0])}."
        )
    else:
        index = _OneUse(_as_numbers(used, batch.lines, reading), metric, **settings)
    return Searched(index, Schema.of(table, roles, may_ignore=False), origin, batch.frame)


def _lines(searched: Searched, queries: Any, first: int, k: int, radius: float | None) -> pl.DataFrame:
    index = searched.index
    distances, ids = index.search(queries, k) if radius is None else index.within(queries, radius)
    sizes = np.array(list(map(len, ids))) if radius is not None else np.full(len(ids), k)
    numbers = index.ids if queries is None else first + np.arange(len(sizes))
    distances, ids = (own.ravel() if radius is None else np.concatenate(own) for own in (distances, ids))
    ranks = ranks_within(sizes) + 1
    fixed = {"query": numbers.repeat(sizes), "rank": ranks, "neighbor_id": ids, "distance": distances}
    written = searched.written
    return pl.DataFrame(
        fixed if written is None else with_free_names(fixed, ((own.name, own.gather(ids)) for own in written))
    )


def search_index(
    searched: Searched, path: str | None, reading: Reading, k: int | None, radius: float | None
) -> Iterator[pl.DataFrame]:
    """Without a `path`, each row's neighbours among the others."""
    k, first = k or max(min(10, len(searched.index) - (path is None)), 1), 0
    if path is None:
        yield _lines(searched, None, 0, k, radius)
        return
    step = BATCH_CELLS // (k * len(searched.schema.fields) if searched.written is not None else k) + 1
    for rows in searched.rows_of(path, reading):
        for start in range(0, rows.shape[0], step):
            yield _lines(searched, rows[start : start + step], first + start, k, radius)
        first += rows.shape[0]


def search_model(model: TableModel, path: str, reading: Reading, k: int | None) -> Iterator[pl.DataFrame]:
    k, first = k or min(10, len(model.ids_)), 0
    step = BATCH_CELLS // (k * model.n_features_in_) + 1
    for _, X, *_ in Feed.of(model, path, reading):
        for start in range(0, X.height, step):
            lines = model.neighbors(X.slice(start, step), k)
            fixed = {"query": lines["query"] + first + start, "rank": np.arange(lines.height) % k + 1}
            own = lines.get_columns()[1 : 4 + model.n_features_in_]
            yield pl.DataFrame(with_free_names(fixed, ((column.name, column) for column in own)))
        first += X.height
