"""The estimators beside scikit-learn's, and with bad input."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin as nk

ESTIMATORS = ["NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor"]


@pytest.fixture
def data(rng):
    return rng.normal(size=(300, 6)), rng.integers(0, 3, (300, 2)), rng.normal(size=(80, 6))


def pair(name, **settings):
    return getattr(nk, name)(**settings), getattr(sklearn.neighbors, name)(**settings)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learns_arguments_and_defaults(name):
    ours, theirs = pair(name)
    assert theirs.get_params().items() <= ours.get_params().items()


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("outputs", [0, slice(None)])
def test_without_ties_predictions_are_scikit_learns(data, weights, metric, outputs):
    rows, labels, queries = data
    for asked in queries, None:
        ours, theirs = (
            m.fit(rows, labels[:, outputs])
            for m in pair("KNeighborsRegressor", weights=weights, metric=metric)
        )
        assert_allclose(ours.predict(asked), theirs.predict(asked), atol=1e-12, strict=True)
        ours, theirs = (
            m.fit(rows, labels[:, outputs])
            for m in pair("KNeighborsClassifier", weights=weights, metric=metric)
        )
        assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked), atol=1e-12, strict=True)
        assert_array_equal(ours.set_params(ties="first").predict(asked), theirs.predict(asked), strict=True)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_neighbours_and_graphs_are_scikit_learns(data, mode):
    rows, _, queries = data
    ours, theirs = (model.fit(rows) for model in pair("NearestNeighbors", radius=1.7))
    for asked in queries, None:
        assert_allclose(ours.kneighbors(asked, 7), theirs.kneighbors(asked, 7))
        for ours_part, their_part in zip(
            ours.radius_neighbors(asked), theirs.radius_neighbors(asked, sort_results=True), strict=True
        ):
            assert_allclose(np.concatenate(ours_part), np.concatenate(their_part))
        for method in "kneighbors_graph", "radius_neighbors_graph":
            graph, expected = (getattr(model, method)(asked, mode=mode) for model in (ours, theirs))
            assert type(graph) is type(expected)
            assert_allclose(graph.toarray(), expected.toarray())


def test_in_a_parallel_grid_search(data):
    rows, labels, _ = data
    grid = {"kneighborsregressor__n_neighbors": [1, 4, 9]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, n_jobs=2).fit(rows, labels).cv_results_
        for model in pair("KNeighborsRegressor")
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


def test_scoring_against_labels_of_another_kind_or_shape():
    model = nk.KNeighborsClassifier(1).fit([[0], [1]], [0, 1])
    for y, message in (
        (["0", "1"], "such as"),
        ([[0, 0], [1, 1]], "2 outputs"),
        ([0, 0.5], "continuous"),
    ):
        with pytest.raises(ValueError, match=message):
            model.score([[0], [1]], y)


def test_outputs_of_different_kinds():
    labels = pd.DataFrame({"number": Y, "name": list("abcabc")})
    assert nk.KNeighborsClassifier(1).fit(X, labels).score(X, labels) == 1


def test_a_zero_class_weight_cannot_reach_other_outputs():
    with pytest.raises(ValueError, match="several outputs"):
        nk.KNeighborsClassifier(class_weight=[{0: 0}, None]).fit(X, np.c_[Y, Y])


def test_sqrt(data):
    rows, labels, queries = data
    model = nk.KNeighborsRegressor("sqrt").fit(rows, labels)
    assert model.n_neighbors_ == 17
    assert model.kneighbors(queries)[1].shape == (80, 17)
    assert_array_equal(model.predict(queries), nk.KNeighborsRegressor(17).fit(rows, labels).predict(queries))


@pytest.mark.parametrize("copies", [1, 50])
def test_several_outputs_are_each_voted_alone(rng, copies):
    rows, labels = rng.integers(0, 300 // copies, (300, 1)), rng.choice(["a", "b", "c"], (300, 2))
    weights = [{"a": 2}, {"c": 3}]
    together = nk.KNeighborsClassifier(class_weight=weights).fit(rows, labels)
    for output in range(2):
        alone = nk.KNeighborsClassifier(class_weight=weights[output]).fit(rows, labels[:, output])
        assert_array_equal(together.predict(None)[:, output], alone.predict(None))
        assert_allclose(together.predict_proba(None)[output], alone.predict_proba(None))
    assert together.score(None, labels) == (together.predict(None) == labels).all(axis=1).mean()


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        np.array([4, 2], object),
        [2.0, -1.0],
        ["oak", "elm"],
        pd.Series(["oak", "elm"]),
        pd.Series(["oak", "elm"], dtype="category"),
        pl.Series(["oak", "elm"]),
        pd.Series([5, 3], dtype="Int64"),
    ],
)
def test_kinds_of_label(labels):
    model = nk.KNeighborsClassifier(1).fit([[0], [1]], labels)
    assert model.predict([[0], [1]]).tolist() == list(labels)
    assert model.classes_.tolist() == sorted(labels)
    assert model.score([[0], [1]], labels) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_must_keep_their_names(frame):
    table = frame({"a": [0, 5], "b": [1.0, 9.0]})
    model = nk.KNeighborsClassifier(1).fit(table, [0, 1])
    assert model.predict(table).tolist() == [0, 1]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(table.to_numpy())


@pytest.mark.parametrize("name", ESTIMATORS[1:])
@pytest.mark.parametrize("copies", [1, 100])
def test_a_model_owns_its_data_and_pickles(rng, name, copies):
    rows, labels = (
        rng.normal(size=(400 // copies, 3)).repeat(copies, axis=0),
        rng.integers(0, 3, 400).astype(float),
    )
    weights, queries = rng.uniform(1, 2, 400), rng.normal(size=(30, 3))
    model = getattr(nk, name)().fit(rows, labels, weights)
    before = model.predict(queries)
    for array in rows, labels, weights:
        array[:] = array[::-1] * 2
    assert_array_equal(model.predict(queries), before)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), before)


X, Y = np.arange(12.0).reshape(6, 2), np.array([0, 1, 0, 1, 0, 1])


@pytest.mark.parametrize("name", ESTIMATORS[1:])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict([[0, np.nan]]), "X contains NaN at row 0, column 1"),
        (lambda model: model.predict(np.array([[np.inf, 0]])), "X contains infinity"),
        (lambda model: model.predict(np.ma.masked_equal(X, 3)), "masked"),
        (lambda model: model.predict(np.empty((0, 2))), "0 sample"),
        (lambda model: model.predict(np.zeros((1, 3))), "3 features"),
        (lambda model: model.kneighbors(X, 7), "only 6 rows"),
        (lambda model: model.kneighbors(None, 6), "only 5 others"),
        (lambda model: model.fit(np.full((6, 5), np.nan), Y), "X contains NaN"),
        (lambda model: model.fit(pd.DataFrame({"a": [1, 2]}), Y), "inconsistent numbers"),
        (lambda model: model.fit(np.empty((0, 4)), []), "0 sample"),
        (lambda model: model.fit(X, [0, 1, 0, np.nan, 0, 1]), "NaN"),
        (lambda model: model.fit(X, [0, 1, 0, None, 0, 1]), "NaN"),
        (lambda model: model.fit(X, Y, [1, 1, -1, 1, 1, 1]), "negative at row 2"),
        (lambda model: model.fit(X, Y, [1, 1, np.nan, 1, 1, 1]), "sample_weight contains NaN"),
        (lambda model: model.fit(X, Y, Y * 1e40), "counts rows"),
        (lambda model: model.predict(pl.DataFrame({"a": [1.0], "b": [date(2020, 1, 1)]})), "'b' has dates"),
        (lambda model: model.fit(X, Y, np.zeros(6)), "zero for every row"),
    ],
)
def test_bad_input_is_named_and_the_model_stays_usable(name, call, message):
    model = getattr(nk, name)(3).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": 0}, "at least 1"),
        ({"n_neighbors": 2.5}, "whole number"),
        ({"n_neighbors": "log"}, "'sqrt'"),
        ({"n_neighbors": 7}, "only 6 rows"),
        ({"weights": "gauss"}, "'gaussian'"),
        ({"weights": lambda distances: distances[:, 0]}, "shape"),
        ({"weights": lambda distances: -distances}, "negative"),
        ({"weights": np.zeros_like}, "zero weights"),
        ({"ties": "last"}, "'fair'"),
        ({"p": 0}, "above 0"),
        ({"metric_params": {"V": [1, 2]}}, "'V'"),
        ({"class_weight": {"1": 2}}, "not a class"),
        ({"class_weight": {1: -2}}, "at least 0"),
        ({"n_neighbors": 4, "class_weight": {0: 0}}, "weights of the rows add up to 3"),
        ({"class_weight": "even"}, "'balanced'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nk.KNeighborsClassifier(**settings).fit(X, Y).predict(X)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", np.nan], "missing label"),
        (pd.Series(["a", None], dtype="string"), "missing label"),
        ([0.5, 1], "continuous"),
        (np.array(["a", 1], object), "mixes text"),
    ],
)
def test_bad_labels(labels, message):
    model = nk.KNeighborsClassifier(1)
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1]], labels)
    with pytest.raises(NotFittedError):
        model.predict([[0]])
