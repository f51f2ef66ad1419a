"""Ways in which neighbour searches are known to go wrong, under every algorithm."""

import tracemalloc

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearkin as nk

pytestmark = pytest.mark.parametrize(
    "algorithm", ["auto", "brute", "kmeans", "kd_tree", "ball_tree", "orthtree"]
)

SEARCHES = {
    "a column of Unix seconds": lambda rng: (
        rng.normal(size=(400, 20)) + np.eye(20)[0] * 1.7e9,
        "euclidean",
        {},
    ),
    "an offset in float32": lambda rng: ((rng.normal(size=(400, 20)) + 1e4).astype("f4"), "euclidean", {}),
    "powers that overflow": lambda rng: (rng.uniform(0, 1e5, (400, 4)), "minkowski", {"p": 100}),
    "powers that underflow": lambda rng: (rng.uniform(0, 1e-5, (400, 4)), "minkowski", {"p": 3000}),
    "no triangle inequality at p < 1": lambda rng: (rng.normal(size=(200, 4)), "minkowski", {"p": 0.5}),
    "nor for Bray-Curtis": lambda rng: (rng.exponential(size=(2000, 3)) ** 3, "braycurtis", {}),
    "zero vectors": lambda rng: (rng.normal(size=(400, 3)) * (np.arange(400) % 5 > 0)[:, None], "cosine", {}),
    "a tree of wide rows": lambda rng: (rng.normal(size=(300, 200)), "euclidean", {}),
    "poles and the date line": lambda rng: (
        rng.choice([-1, 1], (400, 2)) * ([np.pi / 2, np.pi] - rng.random((400, 2)) ** 4 / 9),
        "haversine",
        {},
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_the_float64_oracle(rng, name, algorithm):
    table, metric, params = SEARCHES[name](rng)
    rows, queries = table[6:], table[:6]
    index = nk.Index(rows, metric, algorithm, metric_params=params)
    found, expected = (
        index.search(queries, 5),
        naive.nearest(naive.distances(queries, rows, metric, **params), 5),
    )
    assert_array_equal(found.indices, expected[1])
    assert_allclose(found.distances, expected[0], rtol=1e-9)
    assert_array_equal(index.search(np.tile(queries, (200, 1)), 5).distances[-6:], found.distances)


def test_a_row_is_at_zero_from_itself(rng, algorithm):
    X, y = rng.normal(50, 10, (300, 20)), rng.normal(size=300)
    assert_array_equal(
        nk.KNeighborsRegressor(weights="distance", algorithm=algorithm).fit(X, y).predict(X), y
    )


@pytest.mark.parametrize("model", [nk.KNeighborsClassifier(4), nk.RadiusNeighborsClassifier(1.5)], ids=repr)
def test_row_order_and_class_names_have_no_say(rng, model, algorithm):
    X, y, order = rng.integers(0, 4, (600, 4)) * 1.0, rng.integers(0, 2, 600), rng.permutation(600)
    model.set_params(algorithm=algorithm)
    assert_array_equal(
        model.fit(X, y).predict(X + 0.5), 1 - model.fit(X[order], 1 - y[order]).predict(X + 0.5)
    )


def test_a_row_among_its_copies_is_left_out_by_number(rng, algorithm):
    rows = np.repeat(rng.normal(size=(40, 3)), 8, axis=0)
    assert_array_equal(
        nk.Index(rows, algorithm=algorithm).search(None, 3), naive.nearest(naive.distances(None, rows), 3)
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_copies_are_searched_once(rng, algorithm, form):
    rows = rng.integers(0, 2, (50_000, 2)) * 1.0
    index = nk.Index(form(rows), algorithm=algorithm)
    assert index._engine.view().segments[0].store.size == 4
    assert_array_equal(
        index.search(rows[:5], 5), naive.nearest(naive.whole_number_distances(rows[:5], rows), 5)
    )


@pytest.mark.parametrize("copies", [30, 3000])
def test_copies_do_not_hide_outliers(rng, algorithm, copies):
    X = np.vstack([np.zeros((copies, 2)), rng.normal(size=(200, 2)), [[30, 0], [0, 40], [-50, 0]]])
    scores = nk.LocalOutlierFactor(algorithm=algorithm).fit(X).negative_outlier_factor_
    assert set(np.argsort(scores)[:3]) == {len(X) - 3, len(X) - 2, len(X) - 1}
    assert np.sort(scores)[3] > -5


def test_an_empty_radius_predicts_nan_even_for_whole_targets(algorithm):
    model = nk.RadiusNeighborsRegressor(1, algorithm=algorithm).fit([[0.0], [1.0]], [10, 20])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[0.5], [2], [50]]), [15, 20, np.nan])


@pytest.mark.parametrize(
    ("rows", "queries", "k", "metric", "message"),
    [
        ([[0, 0]], [[1, 1]], 2, "euclidean", "only 1 rows"),
        ([[0, np.nan]], [[1, 1]], 1, "euclidean", "X contains NaN"),
        ([[0, 0]], [[1, np.nan]], 1, "manhattan", "Q contains NaN"),
        ([[0, np.nan]], [[np.nan, 1]], 1, "nan_euclidean", "no column in common"),
        ([[40.7, -74.0]], [[0, 0]], 1, "haversine", "latitude 40.7 at row 0.*radians"),
        ([[0.7, -1.3]], [[-2.1, 0.6]], 1, "haversine", "Q has the impossible latitude"),
        ([[0.3, 32.6]], [[0, 0]], 1, "haversine", "longitude 32.6"),
    ],
)
def test_an_error_in_place_of_a_placeholder(rows, queries, k, metric, message, algorithm):
    with pytest.raises(ValueError, match=message):
        nk.Index(np.array(rows, float), metric, algorithm).search(queries, k)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_editing_the_rows_afterwards_changes_nothing(rng, algorithm, form):
    rows = rng.normal(size=(500, 3))
    given, weights = form(rows), np.ones(3)
    index = nk.Index(given, "minkowski", algorithm, metric_params={"w": weights})
    given *= -1
    weights *= 0
    assert_array_equal(index.search(rows, 2).indices, naive.nearest(naive.distances(rows, rows), 2)[1])


def test_scratch_is_tens_of_megabytes(rng, algorithm):
    rows = rng.normal(size=(12_000, 8))
    index = nk.Index(rows[:6000], "cosine", algorithm, n_jobs=2)
    index.search(rows[6000:], 5)
    tracemalloc.start()
    index.search(rows[6000:], 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
