"""The jobs that have peers of their own: low dimensions, other metrics, bits and sparse text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import nearkin as nk
from benchmarks.contenders import ESTIMATORS, Calls, search
from benchmarks.datasets import Data
from benchmarks.report import OURS
from nearkin.runtime.cpu import thread_count

THREADS = thread_count(None)
POWERS = {"manhattan": 1, "chebyshev": np.inf, "minkowski": 3}

TREES: dict[str, Callable[[np.ndarray], Any]] = {
    "pykdtree": pykdtree.kdtree.KDTree,
    # Sliding midpoints build in half the time, and query as fast.
    "SciPy": partial(scipy.spatial.cKDTree, balanced_tree=False, compact_nodes=False),
    "napf": partial(napf.KDT, metric=2, nthread=THREADS),
}


def _tree_peers(rows: np.ndarray, queries: np.ndarray, k: int) -> Calls:
    return {
        "pykdtree": lambda: TREES["pykdtree"](rows).query(queries, k)[1].reshape(-1, k),
        "SciPy": lambda: TREES["SciPy"](rows).query(queries, k, workers=THREADS)[1].reshape(-1, k),
        "napf": lambda: TREES["napf"](rows).knn_search(queries, k, THREADS)[1],
    }


def tree_search(data: Data, k: int, metric: str) -> Calls:
    return {OURS: lambda: nk.Index(data.rows).search(data.queries, k).indices} | _tree_peers(
        data.rows, data.queries, k
    )


def search_beside_all(data: Data, k: int, metric: str) -> Calls:
    """The usual peers and, for narrow rows, the trees too."""
    return search(data, k, metric) | (
        _tree_peers(data.rows, data.queries, k) if data.rows.shape[1] <= 32 else {}
    )


def self_search(data: Data, k: int, metric: str) -> Calls:
    peers = {
        name: lambda call=call: call()[:, 1:]
        for name, call in _tree_peers(data.rows, data.rows, k + 1).items()
    }
    return {OURS: lambda: nk.Index(data.rows).search(None, k).indices} | peers


def typical_radius(data: Data, k: int) -> float:
    """The radius that holds about k rows."""
    return float(np.median(TREES["SciPy"](data.rows).query(data.queries[:200], [k])[0]))


def radius_search(data: Data, k: int, metric: str) -> Calls:
    """pykdtree has none. The peers are spared the sorting that nearkin does."""
    rows, queries, radius = data.rows, data.queries, typical_radius(data, k)
    return {
        OURS: lambda: nk.Index(rows).within(queries, radius).indices,
        "SciPy": lambda: TREES["SciPy"](rows).query_ball_point(
            queries, radius, workers=THREADS, return_sorted=False
        ),
        "napf": lambda: TREES["napf"](rows).radius_search(queries, radius**2, False, THREADS)[0],
    }


def tree_build(data: Data, k: int, metric: str) -> Calls:
    builders = {OURS: partial(nk.Index, algorithm="kd_tree")} | TREES
    return {name: partial(build, data.rows) for name, build in builders.items()}


def minkowski_search(data: Data, k: int, metric: str) -> Calls:
    rows, queries, p = data.rows, data.queries, POWERS[metric]

    def with_faiss() -> np.ndarray:
        index = faiss.IndexFlat(
            rows.shape[1], {1: faiss.METRIC_L1, np.inf: faiss.METRIC_Linf}.get(p, faiss.METRIC_Lp)
        )
        index.metric_arg = p
        index.add(rows)
        return index.search(queries, k)[1]

    def with_estimator(module: Any) -> np.ndarray:
        settings = {"p": p} if metric == "minkowski" else {"metric": metric}
        model = module.NearestNeighbors(algorithm="brute", n_jobs=-1, **settings)
        return model.fit(rows).kneighbors(queries, k, return_distance=False)

    ours = {OURS: lambda: nk.Index(rows, "minkowski", metric_params={"p": p}).search(queries, k).indices}
    # Left out as ten times behind or more: scikit-learn, and intelex at p = 3.
    fastest = list(ESTIMATORS.items())[-1:] if p != 3 else []
    peers = {name: partial(with_estimator, module) for name, module in fastest}
    return ours | peers | {"FAISS": with_faiss}


def hamming_search(data: Data, k: int, metric: str) -> Calls:
    """On built indexes. FAISS is given its queries packed already."""
    ours, theirs = nk.Index(data.rows, "hamming"), faiss.IndexBinaryFlat(data.rows.shape[1])
    theirs.add(np.packbits(data.rows, axis=1))
    packed = np.packbits(data.queries, axis=1)
    return {OURS: lambda: ours.search(data.queries, k).indices, "FAISS": lambda: theirs.search(packed, k)[1]}


def sparse_search(data: Data, k: int, metric: str) -> Calls:
    rows, queries = normalize(data.rows), normalize(data.queries)

    def with_topn() -> list[np.ndarray]:
        best = sp_matmul_topn(queries, rows.T.tocsr(), k, sort=True, n_threads=THREADS)
        return np.split(best.indices, best.indptr[1 : 50 + 1])

    return {OURS: lambda: nk.Index(rows, "cosine").search(queries, k).indices, "sparse-dot-topn": with_topn}


def haversine_search(data: Data, k: int, metric: str) -> Calls:
    def with_estimator(module: Any) -> np.ndarray:
        model = module.NearestNeighbors(metric="haversine", n_jobs=-1)
        return model.fit(data.rows).kneighbors(data.queries, k, return_distance=False)

    return {OURS: partial(with_estimator, nk), "scikit-learn": partial(with_estimator, sklearn.neighbors)}
