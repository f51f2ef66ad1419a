"""`tune` against refitting."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin as nk

KS = [1, 2, 3, 4, 6, 11]
WEIGHTS = ["uniform", "distance", "triangular", "epanechnikov", "gaussian"]


def table(shape, classifies, rows=150):
    rng = np.random.default_rng(1)
    X = {
        "smooth": rng.normal(size=(rows, 3)),
        "grid": rng.integers(0, 6, (rows, 3)) * 0.1,
        "pooled": rng.integers(0, 2, (rows, 1)) + 0.0,
    }[shape]
    return X, rng.permutation(rows) % 3 if classifies else X[:, 0] + rng.normal(size=rows)


def assert_like_grid_search(model, X, y, weights=WEIGHTS, groups=None, **options):
    ours = nk.tune(model, X, y, n_neighbors=KS, weights=weights, groups=groups, **options)
    grid = [{name: [value] for name, value in own.items()} for own in ours.cv_results_["params"]]
    theirs = GridSearchCV(model, grid, error_score="raise", **options).fit(X, y, groups=groups)
    for name in "mean_test_score", "split1_test_score":
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], rtol=1e-12, atol=1e-13)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.best_params_.items() <= ours.best_estimator_.get_params().items()


@pytest.mark.parametrize("shape", ["smooth", "grid", "pooled"])
@pytest.mark.parametrize("classifies", [True, False])
def test_folds_equal_refitting(shape, classifies):
    model = nk.KNeighborsClassifier() if classifies else nk.KNeighborsRegressor()
    assert_like_grid_search(model, *table(shape, classifies), cv=3)


@pytest.mark.parametrize("shape", ["grid", "pooled"])
@pytest.mark.parametrize("classifies", [True, False])
def test_leave_one_out_equals_refitting(shape, classifies):
    X, y = table(shape, classifies, 78)
    model, score = (
        (nk.KNeighborsClassifier(), accuracy_score) if classifies else (nk.KNeighborsRegressor(), r2_score)
    )
    results = nk.tune(model, X, y, n_neighbors=[1, 2, 4], weights=["uniform", "gaussian"]).cv_results_
    for params, ours in zip(results["params"], results["mean_test_score"], strict=True):
        refitted = cross_val_predict(clone(model).set_params(**params), X, y, cv=LeaveOneOut())
        assert ours == pytest.approx(score(y, refitted), abs=1e-12)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"scoring": "balanced_accuracy", "cv": KFold(4)}),
        ({}, {"scoring": "roc_auc_ovr", "cv": 2}),
        ({}, {"scoring": "f1_macro", "cv": TimeSeriesSplit(2)}),
        ({}, {"cv": GroupKFold(2), "groups": np.arange(150) % 7}),
        ({"class_weight": {0: 2, 1: 0.5, 2: 1}}, {"cv": 2}),
        ({"class_weight": {0: 0, 1: 1, 2: 1}}, {"cv": 2}),
        ({"ties": "first"}, {"cv": 2}),
        ({"ties": "random", "random_state": 0}, {"cv": 2}),
        ({"ties": "abstain"}, {"cv": 2}),
    ],
)
@pytest.mark.parametrize("shape", ["grid", "pooled"])
def test_other_scores_splitters_and_rules(settings, options, shape):
    assert_like_grid_search(nk.KNeighborsClassifier(**settings), *table(shape, True), WEIGHTS[:2], **options)


@pytest.mark.parametrize(
    "scoring",
    ["neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error", "neg_max_error"],
)
def test_regression_scores(scoring):
    assert_like_grid_search(
        nk.KNeighborsRegressor(), *table("grid", False), ["distance"], cv=2, scoring=scoring
    )


def test_pipelines_functions_and_precomputed_distances():
    X, y = table("smooth", False)
    assert_like_grid_search(make_pipeline(StandardScaler(), nk.KNeighborsRegressor()), X, y, [np.exp], cv=2)
    distances = np.abs(X[:, None] - X).sum(axis=2)
    assert_like_grid_search(nk.KNeighborsRegressor(metric="precomputed"), distances, y, ["uniform"], cv=2)


def test_auto_takes_the_tuned_k_and_follows_new_rows():
    X, y = table("smooth", False, 400)
    model = nk.KNeighborsRegressor("auto", weights="distance").fit(X[:60], y[:60])
    for rows in 60, 400:
        best = nk.tune(model, X[:rows], y[:rows], weights="distance")
        assert best.scores_.shape == (1, 1, rows // 10)
        assert model.n_neighbors_ == best.best_params_["n_neighbors"] == model.kneighbors(X[:1])[1].size
        np.testing.assert_array_equal(model.predict(X), best.best_estimator_.predict(X))
        model.partial_fit(X[60:], y[60:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": [150]}, "too many neighbours"),
        ({"n_neighbors": []}, "n_neighbors is empty"),
        ({"weights": ["near"]}, "weights='near'"),
        ({"groups": np.arange(150)}, "would ignore the groups"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        nk.tune(nk.KNeighborsClassifier(), *table("smooth", True), **options)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_a_scoring_function_sees_what_grid_search_would_give_it(steps):
    def scoring(model, X, y):
        return np.mean((model.predict(X) - model.predict(X + 0.5)) * X[:, 0]) + model.score(X[:10], y[:10])

    model = make_pipeline(*steps, nk.KNeighborsRegressor())
    assert_like_grid_search(model, *table("grid", False), ["distance"], cv=2, scoring=scoring)
