"""Rows of any width on a plane: all of them as a map, or those around one prediction."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from scipy import sparse

from nearkin.models.base import TableModel
from nearkin.models.scores import rounded
from nearkin.plot.clouds import Cloud, cloud_of, table_cloud
from nearkin.plot.style import INK, Palette, literal, plain_axes, set_title
from nearkin.runtime.jit import Array

_MAPPED_ROWS = 1200
_PERPLEXITY = 25
_JUDGES = 10
_AROUND, _MOST_AROUND = 4, 400


def _embedded(distances: Array, places: Array) -> Array:
    """By t-SNE, from each row's nearest others."""
    from sklearn.manifold import TSNE  # Slow to import, and only the map needs it.

    count, k = places.shape
    # It expects each row to list itself first.
    columns, values = (
        np.column_stack([np.arange(count), places]),
        np.column_stack([np.zeros(count), distances]),
    )
    values = (values - values.min()) / (np.ptp(values) or 1)
    graph = sparse.csr_matrix(
        (values.ravel(), columns.ravel(), np.arange(count + 1) * (k + 1)), (count, count)
    )
    perplexity = min(_PERPLEXITY, (k - 1) / 3)
    return TSNE(
        perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0
    ).fit_transform(graph)


def _name_axes(ax: Any, cloud: Cloud) -> None:
    if cloud.plane is not None:
        ax.set(xlabel=literal(cloud.names[0]), ylabel=literal(cloud.names[1]))


def class_map(data: Any, y: Any = None, ax: Any = None) -> Any:
    """Up to 1,200 rows, laid out so that neighbours stay together. A row among other classes is ringed.

    `data` is a table model, a fitted estimator, or numbers with their targets in `y`. The rings come from the
    true distances, not from the map. Numeric targets are shown by colour alone.
    """
    cloud = cloud_of(data, y, _MAPPED_ROWS)
    if cloud.targets is None or (count := len(cloud.targets)) < 5:
        raise ValueError("A map needs at least 5 rows, with their targets.")
    distances, places = cloud.nearest(None, min(3 * _PERPLEXITY + 1, count - 1))
    points = _embedded(distances, places) if cloud.plane is None else cloud.plane
    ax, palette = plain_axes(ax, cloud.plane is not None), Palette(cloud.targets, cloud.are_classes)
    size = np.clip(8000 / count, 10, 30)
    ax.scatter(*points.T, c=palette.of(cloud.targets), s=size, linewidth=0)
    title = f"{count:,} rows, with similar ones together"
    if cloud.are_classes:
        judges = cloud.targets[places[:, : np.clip(count // (4 * len(np.unique(cloud.targets))), 1, _JUDGES)]]
        mixed = (judges == cloud.targets[:, None]).mean(axis=1) < 0.5
        ax.scatter(*points[mixed].T, s=2.5 * size, facecolor="none", edgecolor=INK, linewidth=0.6)
        title = f"{mixed.sum():,} of {count:,} rows (ringed) lie among other classes"
    palette.explain(ax)
    _name_axes(ax, cloud)
    set_title(ax, title)
    return ax


def _around(cloud: Cloud, distances: Array) -> Array:
    """Each row at its true distance from the origin, in the direction that classical scaling gives it."""
    count = len(distances)
    found, between = (
        cloud.nearest(cloud.rows, count),
        np.empty((count, count)),
    )
    np.put_along_axis(between, found.indices, found.distances, axis=1)
    products = distances[:, None] ** 2 + distances**2 - between**2
    values, vectors = np.linalg.eigh(np.pad(products, (0, 1)))
    angles = np.arctan2(*(vectors[:-1, -2:] * np.sqrt(np.abs(values[-2:]))).T)
    return distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _of_table_model(model: TableModel, row: Any) -> tuple[Cloud, Array | None, Array, Array]:
    ids = model.ids_
    near = model.neighbors(row, min(_AROUND * max(model.n_neighbors_, 10), _MOST_AROUND, len(ids)))
    votes, found = model.explain(row, _MOST_AROUND), np.asarray(near["neighbor_id"])
    share_of = dict(zip(np.asarray(votes["neighbor_id"]), np.asarray(votes["share"]), strict=True))
    cloud = table_cloud(model, model._rows(np.searchsorted(ids, found)), np.asarray(near["target"]))
    shares = np.array([share_of.get(own, 0) for own in found])
    return cloud, table_cloud(model, row, None).plane, np.asarray(near["distance"]), shares


def _of_estimator(model: Any, row: Any) -> tuple[Cloud, Array | None, Array, Array]:
    k = len(model.kneighbors(row)[0][0])
    (distances,), (places,) = model.kneighbors(
        row, min(_AROUND * max(k, 10), _MOST_AROUND, model.n_samples_fit_)
    )
    cloud, voting = cloud_of(model).take(places), distances <= distances[:k][-1]
    return cloud, None if cloud.plane is None else np.asarray(row, float), distances, voting / voting.sum()


def neighbors(model: Any, row: Any, ax: Any = None) -> Any:
    """One `row`, as a star, joined to the training rows that vote on it.

    `model` is a table model, whose lines are as thick as the votes, or a k-neighbours classifier or
    regressor. Unless it has two columns of numbers, each row is drawn at its true distance from the star.
    """
    row = [row] if np.ndim(row) == 1 and not hasattr(row, "to_frame") else row
    if np.ndim(row) == 1 or len(predictions := model.predict(row)) != 1:
        raise ValueError("row must be one row: a list of values, or a frame such as frame.head(1).")
    cloud, star, distances, shares = (_of_table_model if isinstance(model, TableModel) else _of_estimator)(
        model, row
    )
    if star is None or np.isnan(star).any():
        cloud, star = cloud._replace(plane=None), np.zeros((1, 2))
    points = _around(cloud, distances) if cloud.plane is None else cloud.plane
    palette = Palette(
        cloud_of(model, None, _MAPPED_ROWS).targets if cloud.are_classes else cloud.targets, cloud.are_classes
    )
    ax, colours, voting = plain_axes(ax, cloud.plane is not None), palette.of(cloud.targets), shares > 0
    strengths = shares[voting] / shares.max()
    segments = [(star[0], point) for point in points[voting]]
    ax.add_collection(
        LineCollection(segments, colors=colours[voting], linewidths=0.2 + 1.8 * strengths, alpha=0.7)
    )
    ax.scatter(*points[~voting].T, c=colours[~voting], s=14, alpha=0.35, linewidth=0)
    ax.scatter(
        *points[voting].T,
        c=colours[voting],
        s=22 + 50 * strengths,
        edgecolor="white",
        linewidth=0.5,
        zorder=3,
    )
    ax.scatter(*star.T, marker="*", s=260, color=INK, edgecolor="white", zorder=4)
    if cloud.plane is None:
        ax.set_aspect("equal", "datalim")
    palette.explain(ax, cloud.targets)
    _name_axes(ax, cloud)
    verdict = literal(predictions[0]) if cloud.are_classes else rounded(predictions[0])
    set_title(ax, f"Predicted {verdict}, from {voting.sum()} neighbour{'s' * int(voting.sum() > 1)}")
    return ax
