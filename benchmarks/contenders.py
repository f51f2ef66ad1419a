"""Each library's way of doing each job, set up to give it its best showing.

A job maps contenders' names to calls. Work done outside the call is not timed.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np
import sklearn.neighbors

import nearkin as nk
from benchmarks.datasets import Data
from benchmarks.report import OURS

Calls = dict[str, Callable[[], np.ndarray]]
SINGLE_QUERIES = 200

ESTIMATORS: dict[str, Any] = {"scikit-learn": sklearn.neighbors}
with contextlib.suppress(ImportError):  # It exists only for x86.
    import sklearnex.neighbors

    ESTIMATORS["intelex"] = sklearnex.neighbors


def _single(data: Data) -> Data:
    """Peers are always given float32, their fastest input."""
    return Data(
        data.rows.astype(np.float32, copy=False), data.queries.astype(np.float32, copy=False), data.labels
    )


def _faiss_index(rows: np.ndarray, metric: str, batched: bool) -> Callable[[np.ndarray, int], np.ndarray]:
    def prepare(vectors: np.ndarray) -> np.ndarray:
        if metric == "cosine":
            faiss.normalize_L2(vectors := vectors.copy())
        return vectors

    faiss.cvar.distance_compute_blas_threshold = 1 if batched else 2**30
    index = (faiss.IndexFlatIP if metric == "cosine" else faiss.IndexFlatL2)(rows.shape[1])
    index.add(prepare(rows))
    return lambda queries, k: index.search(prepare(queries), k)[1]


def _searchers(data: Data, metric: str, batched: bool) -> dict[str, tuple[np.ndarray, Callable[[], Any]]]:
    """For each contender, its queries and a call that builds its search function."""

    def ours() -> Any:
        index = nk.Index(data.rows, metric)
        return lambda queries, k: index.search(queries, k).indices

    def estimator(module: Any) -> Any:
        return partial(
            module.NearestNeighbors(metric=metric, n_jobs=-1).fit(rows).kneighbors, return_distance=False
        )

    rows, queries, _ = _single(data)
    peers = {name: partial(estimator, module) for name, module in ESTIMATORS.items()}
    peers["FAISS"] = partial(_faiss_index, rows, metric, batched)
    return {OURS: (data.queries, ours)} | {name: (queries, build) for name, build in peers.items()}


def search(data: Data, k: int, metric: str) -> Calls:
    """Build an index, then search for all the queries."""
    searchers = _searchers(data, metric, batched=True)
    return {
        name: lambda q=queries, build=build: build()(q, k) for name, (queries, build) in searchers.items()
    }


def _one_by_one(answer: Callable[..., np.ndarray], queries: np.ndarray, *arguments: int) -> np.ndarray:
    return np.concatenate([answer(queries[row : row + 1], *arguments) for row in range(SINGLE_QUERIES)])


def search_singly(data: Data, k: int, metric: str) -> Calls:
    """Search a built index, one query to a call."""
    searchers = _searchers(data, metric, batched=False)
    return {name: partial(_one_by_one, build(), queries, k) for name, (queries, build) in searchers.items()}


def _classifiers(data: Data, k: int, metric: str) -> dict[str, tuple[Data, Any]]:
    peers = {name: (_single(data), module) for name, module in ESTIMATORS.items()}
    modules = {OURS: (data, nk)} | peers
    return {
        name: (given, module.KNeighborsClassifier(k, metric=metric))
        for name, (given, module) in modules.items()
    }


def classify(data: Data, k: int, metric: str) -> Calls:
    """Fit a classifier, then predict all the queries."""
    rows, queries, labels = _single(data)

    def with_faiss() -> np.ndarray:
        votes = np.zeros((len(queries), labels.max() + 1), np.int32)
        for column in labels[_faiss_index(rows, metric, batched=True)(queries, k)].T:
            votes[np.arange(len(queries)), column] += 1
        return votes.argmax(axis=1)

    calls: Calls = {
        name: lambda given=given, model=model: model.fit(given.rows, labels).predict(given.queries)
        for name, (given, model) in _classifiers(data, k, metric).items()
    }
    return calls | {"FAISS": with_faiss}


def classify_singly(data: Data, k: int, metric: str) -> Calls:
    """Predict with a fitted classifier, one row to a call."""
    return {
        name: partial(_one_by_one, model.fit(given.rows, given.labels).predict, given.queries)
        for name, (given, model) in _classifiers(data, k, metric).items()
    }
