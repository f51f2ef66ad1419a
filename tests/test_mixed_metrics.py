"""Gower's distance, and the distance over numbers and words, against plain versions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearkin as nk
from nearkin.metrics.worded import worded_metric


def mixed(rng, rows, spread=1):
    frame = pd.DataFrame(rng.normal(-5, spread, (rows, 5)).round(1), columns=list("abcde"))
    frame = frame.assign(few=rng.choice(list("uvw"), rows), many=rng.integers(0, 600, rows), same=3.0)
    return frame.assign(many="k" + frame.many.astype(str)).mask(rng.random(frame.shape) < 0.15)


def plain_gower(queries, rows):
    sums, counts = np.zeros((2, len(queries), len(rows)))
    for name in rows:
        left, right = queries[name].to_numpy()[:, None], rows[name].to_numpy()
        both = pd.notna(left) & pd.notna(right)
        span = rows[name].max() - rows[name].min() if rows[name].dtype.kind == "f" else 0
        sums += np.where(both, np.abs(left - right) / span if span else left != right, 0)
        counts += both
    return np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)


@pytest.mark.parametrize("size", [30, 3000])
def test_gower_equals_the_plain_version(rng, size):
    rows, queries = mixed(rng, size), mixed(rng, 80, spread=3)
    queries.iloc[0] = None
    queries.loc[1, "same"] = 4
    expected, index = plain_gower(queries, rows), nk.Index(rows, "gower")
    distances, indices = index.search(queries, 7)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :7], rtol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), rtol=1e-12)
    np.testing.assert_array_equal(index.search(queries[5:6], 7).distances, distances[5:6])


@pytest.mark.parametrize("column", [[-40, -3, -17.5], [0, -8, -30], [1, 89, 40]])
def test_gower_on_one_column_is_the_gap_over_the_range(column):
    X = np.array(column)[:, None]
    graph = nk.NearestNeighbors(n_neighbors=3, metric="gower").fit(X).kneighbors_graph(X, mode="distance")
    np.testing.assert_allclose(graph.toarray(), np.abs(X - X.T) / np.ptp(X))


def test_gower_tells_unseen_categories_apart():
    index = nk.Index([["a"], ["b"]], "gower")
    index.add([["c"], ["d"]])
    assert [own.tolist() for own in index.within([["d"], ["e"]], 0).indices] == [[3], []]


def test_gower_in_the_estimators(rng):
    rows, y = mixed(rng, 60), rng.normal(size=60)
    model = nk.KNeighborsRegressor(3, metric="gower").fit(rows, y)
    given = nk.KNeighborsRegressor(3, metric="precomputed").fit(plain_gower(rows, rows), y)
    np.testing.assert_allclose(
        model.kneighbors(rows[rows.columns[::-1]])[0], given.kneighbors(plain_gower(rows, rows))[0]
    )
    assert nk.kneighbors_graph(rows, 3, metric="gower").nnz == 180


@pytest.mark.parametrize("weight", [0.01, 1, 100])
def test_numbers_and_words_equal_the_plain_version(rng, weight):
    numbers, words = (
        rng.normal(size=(1050, 11)),
        weight * rng.random((1050, 60)) * (rng.random((1050, 60)) < 0.1),
    )
    numbers[1000:1010], words[1000:1010] = numbers[:10], words[:10]
    table = sparse.csr_array(np.hstack([numbers, words]))
    expected = np.abs(numbers[1000:, None] - numbers[:1000]).sum(2) + (
        (words[1000:, None] - words[:1000]) ** 2
    ).sum(2)
    found = nk.Index(table[:1000], worded_metric(11)).search(table[1000:], 6)
    np.testing.assert_array_equal(found.indices, np.argsort(expected)[:, :6])
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :6], rtol=1e-12)
