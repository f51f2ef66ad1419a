"""The contract: every index gives the bits of brute force, for every metric and dtype, dense or sparse."""

import naive
import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.search.collector import Goal
from nearkin.search.results import end_to_end

WIDTH = 11
WEIGHTS = [0, 1, 2, 0.5, 1, 1, 3, 1e-3, 1, 7, 1]
MIXING = np.random.default_rng(1).normal(size=(WIDTH, WIDTH))
BINARY = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
PLAIN = [
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "inner_product",
    "haversine",
]
METRICS = [
    *((name, {}) for name in [*PLAIN, "canberra", "braycurtis", "nan_euclidean", "hamming", *BINARY]),
    *(("minkowski", {"p": p}) for p in (0.5, 1.5, 3, 100)),
    *(("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 3, np.inf)),
    ("seuclidean", {"V": [0.1 + weight for weight in WEIGHTS]}),
    ("mahalanobis", {"VI": MIXING @ MIXING.T}),
]
ALGORITHMS = ["brute", "kmeans", "kd_tree", "ball_tree", "orthtree"]
every_metric = pytest.mark.parametrize(
    ("metric", "params"),
    METRICS,
    ids=[f"{name}{params.get('p', '')}{'w' * ('w' in params)}" for name, params in METRICS],
)


def sample(rng, metric, dtype, count=1500):
    """Rows and float64 queries, with zeros, ties, copies and outliers."""
    if metric == "haversine":
        table = (
            rng.integers(0, 2, (count, 2)) if dtype == "u1" else rng.uniform(-1.57, 1.57, (count, 2)) * [1, 2]
        )
    elif dtype == "u1":
        table = rng.integers(0, 4, (count, WIDTH)) ** 3
    else:
        table = rng.standard_t(2, (count, WIDTH)) * (rng.random((count, WIDTH)) < 0.6)
    table[5], table[20:30] = 0, table[40]
    rows = table.astype(dtype)
    if metric == "nan_euclidean" and dtype != "u1":
        rows[:, 1:][rng.random((count, WIDTH - 1)) < 0.2] = np.nan
    queries = rows[:24].astype(float)
    queries[12:] *= rng.uniform(0.9, 1, (12, rows.shape[1]))
    return rows, queries


def assert_holds(index, queries, distances, indices):
    """`distances` and `indices` rank all the rows."""
    for k in 1, 7, 40, 300:
        assert_array_equal(index.search(queries, k), (distances[:, :k], indices[:, :k]))
    for own, ranked, found in zip(
        distances, indices, index.within(queries, distances[:, 9]).indices, strict=True
    ):
        assert_array_equal(found, ranked[own <= own[9]])


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@every_metric
def test_every_index_gives_the_bits_of_brute_force(rng, metric, params, dtype):
    rows, queries = sample(rng, metric, dtype)
    # Asking for all the rows leaves nothing to rule out.
    distances, indices = nk.Index(rows, metric, "brute", metric_params=params).search(queries, len(rows))
    assert_array_equal(np.lexsort((indices, distances)), np.broadcast_to(range(len(rows)), indices.shape))
    for query in 0, 5, 23:
        expected = naive.distances(queries[[query]], rows[indices[query, ::25]], metric, **params)
        assert_allclose(distances[query, ::25], expected[0], rtol=1e-11, atol=1e-14)
    for algorithm in ALGORITHMS:
        index = nk.Index(rows, metric, algorithm, metric_params=params)
        assert_holds(index, queries, distances, indices)
        name = "euclidean" if params.get("p") == 2 else "manhattan" if metric == "minkowski" else metric
        prunes = name in nk.VALID_METRICS[algorithm]
        assert index.plan.algorithm == (algorithm if prunes else "brute")
        assert prunes or "cannot" in index.plan.reason


@pytest.mark.parametrize("dtype", ["u1", "f8"])
@every_metric
def test_sparse_rows_give_the_bits_of_dense_ones(rng, metric, params, dtype):
    rows, queries = sample(rng, metric, dtype)
    if metric not in nk.VALID_METRICS_SPARSE["brute"]:
        with pytest.raises(ValueError, match="not valid for sparse input"):
            nk.Index(sparse.csr_array(rows), metric, metric_params=params)
        return
    dense = nk.Index(rows, metric, "brute", metric_params=params)
    ranked = dense.search(queries, len(rows))
    assert_holds(nk.Index(sparse.csc_matrix(rows), metric, metric_params=params), queries, *ranked)
    assert_array_equal(dense.search(sparse.coo_array(queries), 5), dense.search(queries, 5))


@pytest.mark.parametrize(
    "metric", ["cosine", "euclidean", "manhattan", "inner_product", "jaccard", "hamming"]
)
@pytest.mark.parametrize("values", ["counts", "signed", "tiny", "huge"])
def test_the_inverted_index_on_rows_like_text(rng, metric, values):
    """Some columns are common and most are rare, so many queries share nothing with most rows."""
    count = 6000
    owners = rng.integers(0, count, 4 * count)
    columns = np.minimum(rng.zipf(1.3, len(owners)), 10**5) * 9973
    weights = rng.integers(1, 4, len(owners)) * 1.0
    weights *= {"signed": rng.normal(size=len(owners)), "tiny": 1e-170, "huge": 1e140}.get(values, 1)
    rows = sparse.csr_array((weights, (owners, columns)), shape=(count, 10**9))
    index, queries = nk.Index(rows[30:], metric), rows[:60]
    assert_holds(index, queries, *index.search(queries, len(index)))


@every_metric
def test_distances_agree_with_scipy(rng, metric, params):
    if metric in ("inner_product", "haversine", "nan_euclidean"):
        pytest.skip("SciPy lacks it")
    rows = rng.random((30, WIDTH)) < 0.5 if metric in BINARY else rng.integers(1, 9, (30, WIDTH)) / 4
    expected = cdist(rows, rows, {"manhattan": "cityblock"}.get(metric, metric), **params)
    found = nk.Index(rows, metric, "brute", metric_params=params).search(rows, 30)
    assert_allclose(found.distances, np.take_along_axis(expected, found.indices, axis=1), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "jaccard", "canberra"])
def test_the_k_nearest_within_a_known_bound(rng, metric):
    """As a shard searches, once another has given it a bound."""
    rows, queries = sample(rng, metric, "u1")
    distances, indices = nk.Index(rows, metric).search(queries, 20)
    bounds = np.nextafter(distances[np.arange(24), np.arange(24) % 20], np.inf)
    wanted, parts = distances[:, :9] <= bounds[:, None], []
    for form, algorithm in (sparse.csr_array, "auto"), *((np.asarray, own) for own in ALGORITHMS):
        engine, parts[:] = nk.Index(form(rows), metric, algorithm)._engine, []
        goal = Goal(9, radii=bounds)
        engine.view().visit(engine.checked(queries, "Q"), np.arange(24), goal, lambda *own: parts.append(own))
        assert_array_equal(end_to_end(parts, 24).rows, indices[:, :9][wanted])


def test_every_name_of_scikit_learns_is_known():
    assert set().union(*sklearn.neighbors.VALID_METRICS.values()) <= set(nk.VALID_METRICS["brute"])


@pytest.mark.parametrize(
    ("metric", "params"), [row for row in METRICS if row[0] not in ("haversine", *BINARY)]
)
@pytest.mark.parametrize(("scale", "offset"), [(1e-160, 0), (1e130, 0), (1, 1e9), (1e-3, 1e12)])
def test_far_from_unit_size(rng, metric, params, scale, offset):
    rows, queries = (part * scale + offset for part in sample(rng, metric, "f8", 700))
    ranked = nk.Index(rows, metric, "brute", metric_params=params).search(queries, len(rows))
    if scale > 1e-100 or metric not in (
        "sqeuclidean",
        "inner_product",
        "mahalanobis",
    ):  # Their oracles underflow.
        expected = naive.distances(queries[[23]], rows[ranked.indices[23, :9]], metric, **params)
        assert_allclose(
            ranked.distances[23, :9],
            expected[0],
            rtol=1e-11 if metric != "cosine" else 0.1,
            atol=1e-30 * scale,
        )
    for algorithm in ALGORITHMS:
        assert_holds(nk.Index(rows, metric, algorithm, metric_params=params), queries, *ranked)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("row_size", "query_size"), [(1e40, 1e-323), (5e-324, 1e100)])
def test_inner_products_with_subnormal_values(rng, form, row_size, query_size):
    rows, queries = rng.normal(0, 9, (1000, 2)) * row_size, rng.normal(0, 9, (9, 2)) * query_size
    for algorithm in "brute", "kd_tree":
        index = nk.Index(form(rows), "inner_product", algorithm)
        assert_holds(index, queries, *index.search(queries, 1000))


def test_any_power_on_very_wide_sparse_rows():
    rows = sparse.csr_array(([3.0, 4.0, 5.0], [0, 10**9, 2 * 10**9], [0, 0, 3]), shape=(2, 2**31 - 2))
    assert_allclose(nk.Index(rows, "minkowski", metric_params={"p": 3}).search(None, 1).distances, 6)
