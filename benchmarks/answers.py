"""Checks the first answers of each contender against float64 brute force, allowing for ties."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from benchmarks.datasets import Data
from benchmarks.specialists import POWERS, typical_radius

CHECKED_QUERIES = 50


def all_distances(data: Data, metric: str) -> np.ndarray:
    queries, rows = data.queries[:CHECKED_QUERIES].astype(float), data.rows
    if sparse.issparse(rows):
        return cosine_distances(queries, rows.astype(float))
    if metric == "haversine":
        return haversine_distances(queries, rows)
    name, extra = ("minkowski", {"p": POWERS[metric]}) if metric in POWERS else (metric, {})
    return np.hstack([cdist(queries, part.astype(float), name, **extra) for part in np.array_split(rows, 20)])


def _are_nearest(distances: np.ndarray, answers: Any, k: int, slack: float) -> list[bool]:
    return [
        len(set(answer)) == k
        and np.allclose(np.sort(own[answer]), np.sort(own)[:k], rtol=slack, atol=slack / 1000)
        for own, answer in zip(distances, answers[:CHECKED_QUERIES], strict=True)
    ]


def neighbours(data: Data, distances: np.ndarray, answers: Any, k: int) -> list[bool]:
    return _are_nearest(distances, answers, k, 1e-12)


def rough_neighbours(data: Data, distances: np.ndarray, answers: Any, k: int) -> list[bool]:
    """For float32 unit vectors, whose lengths are off by more than near ties differ."""
    return _are_nearest(distances, answers, k, 1e-6)


def other_rows(data: Data, distances: np.ndarray, answers: Any, k: int) -> list[bool]:
    distances = all_distances(data._replace(queries=data.rows), "euclidean")
    np.fill_diagonal(distances, np.inf)
    return neighbours(data, distances, answers, k)


def rows_in_radius(data: Data, distances: np.ndarray, answers: Any, k: int) -> list[bool]:
    radius = typical_radius(data, k)
    return [set(answers[query]) == set(np.flatnonzero(own <= radius)) for query, own in enumerate(distances)]


def labels(data: Data, distances: np.ndarray, answers: Any, k: int) -> list[bool]:
    """A label is right if some choice among the tied rows gives it the most votes."""

    def is_right(own: np.ndarray, answer: int) -> bool:
        edge, classes = np.sort(own)[k - 1], data.labels.max() + 1
        sure = np.bincount(data.labels[own < edge * (1 - 1e-12)], minlength=classes)
        possible = np.bincount(data.labels[own <= edge * (1 + 1e-12)], minlength=classes)
        return min(possible[answer], sure[answer] + k - sure.sum()) >= sure.max()

    return list(map(is_right, distances, answers))
