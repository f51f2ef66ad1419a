"""The rows of a model, or of an array, as points under the distance that it uses."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.models.base import TableModel
from nearkin.models.crowd import locate
from nearkin.runtime.jit import Array
from nearkin.search.engine import Engine, Recipe
from nearkin.search.inputs import as_rows
from nearkin.search.results import Neighbors
from nearkin.tables.values import plain


class Cloud(NamedTuple):
    rows: Any
    recipe: Recipe
    targets: Any
    are_classes: bool
    plane: Array | None  # The rows' own values, if they are two numbers,
    names: list[str]  # and what those are called.
    n_jobs: int | None

    def take(self, places: Array) -> "Cloud":
        targets, plane = (None if own is None else own[places] for own in (self.targets, self.plane))
        return self._replace(rows=self.rows[places], targets=targets, plane=plane)

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """With None for the `queries`, each row's among the others."""
        return Engine(self.rows, self.recipe, self.n_jobs).view().nearest(queries, k)


def sample_of(count: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def table_cloud(model: TableModel, X: Any, targets: Array | None) -> Cloud:
    asked = model._read(X)
    schema, (crowd, _, labels) = asked.fitted.model.schema, asked.fitted.voters
    flat = [field.role for field in schema.measured + schema.texts] == ["number"] * 2
    return Cloud(
        as_rows(locate(crowd.space, asked.cells, model.n_jobs).rows, "X"),
        crowd.engine.recipe,
        targets,
        labels is not None,
        asked.cells.matrix if flat else None,
        [field.name for field in schema.measured],
        model.n_jobs,
    )


def are_classes(targets: Array) -> bool:
    return targets.dtype.kind != "f" and (targets.dtype.kind not in "iu" or len(np.unique(targets)) <= 50)


def _checked(y: Any, count: int) -> Array | None:
    if y is None:
        return None
    if (targets := np.asarray(y)).shape != (count,):
        raise ValueError(f"A picture needs one target for each of {count} rows, not {targets.shape}.")
    if any(blank := [plain(own) is None for own in targets.tolist()]):
        raise ValueError(f"y is blank at position {blank.index(True)}. Leave such rows out of the picture.")
    return targets


def _plain_cloud(rows: Any, recipe: Recipe, y: Any, classes: bool, names: Any, n_jobs: int | None) -> Cloud:
    flat = rows.shape[1] == 2 and isinstance(rows, np.ndarray) and recipe.metric != "gower"
    targets, names = _checked(y, rows.shape[0]), ["", ""] if names is None else list(names)
    return Cloud(rows, recipe, targets, classes, rows if flat else None, names, n_jobs)


def cloud_of(data: Any, y: Any = None, most: int | None = None) -> Cloud:
    """Of a table model, a fitted estimator, or numbers under Euclidean distance. With `most`, of a sample."""
    if isinstance(data, TableModel):
        fitted = data._state()
        own = fitted.voters.roster.targets.values
        places = sample_of(len(own), most or len(own))
        return table_cloud(data, data._rows(places), data._named(own[places], fitted))
    if hasattr(data, "kneighbors"):
        saved, classes = data._saved(), hasattr(data, "classes_")
        cloud = _plain_cloud(
            saved["rows"], data._engine.recipe, saved.get("y"), classes, saved["names"], data.n_jobs
        )
    else:
        classes, recipe = y is not None and are_classes(np.asarray(y)), Recipe("euclidean", None, "auto", "X")
        cloud = _plain_cloud(as_rows(data, "X"), recipe, y, classes, getattr(data, "columns", None), None)
    return cloud.take(sample_of(cloud.rows.shape[0], most)) if most else cloud
