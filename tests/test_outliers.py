import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import bands, houses, notes
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor

import nearkin as nk

METHODS = ["samples", "kth", "mean", "lof"]


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize(("metric", "name"), [("euclidean", "euclidean"), ("manhattan", "cityblock")])
def test_scores_are_those_of_the_definitions_on_scaled_columns(rng, metric, name):
    X = rng.normal(size=(60, 3)) * [1, 1000, 0.01] + [0, 1e9, 0]
    others = np.sort(cdist(standardised(X), standardised(X), name), axis=1)[:, 1:]
    factors = -LocalOutlierFactor(4, metric=metric).fit(standardised(X)).negative_outlier_factor_
    for method, expected in {"kth": others[:, 3], "mean": others[:, :4].mean(axis=1), "lof": factors}.items():
        scores = nk.OutlierDetector(method, n_neighbors=4, metric=metric).fit(X).scores_
        np.testing.assert_allclose(scores, expected, rtol=1e-7)


def test_the_default_is_the_mean_over_every_small_sample(rng):
    """But for the quarter of them whose nearest row is farthest."""
    X = rng.normal(size=(9, 2))
    others = np.sort(cdist(X, X), axis=1)[:, 1:]
    ranks = [min(sample) for sample in itertools.combinations(range(8), 3)]
    likely = [rank for rank in ranks if math.comb(8 - rank, 3) > 0.25 * len(ranks)]
    scores = nk.OutlierDetector(n_neighbors=3, scaling="none").fit(X).scores_
    np.testing.assert_allclose(scores, others[:, likely].mean(axis=1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("columns", [1, 2, 4, 10, 50])
def test_clean_data_has_almost_no_outliers(rng, method, columns):
    assert len(nk.OutlierDetector(method).fit(rng.normal(size=(2000, columns))).outliers_) <= 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("copies", [1, 2, 40])
def test_copies_neither_hide_outliers_nor_make_them(rng, method, copies):
    X = np.vstack([np.zeros((30, 2)), rng.normal(size=(300, 2)), np.tile([30, 0], (copies, 1))])
    detector = nk.OutlierDetector(method, n_neighbors=1 if method == "kth" else "auto").fit(X)
    assert sorted(detector.outliers_[:copies]) == list(range(330, 330 + copies))
    assert len(detector.outliers_) <= copies + 3


def test_a_rare_kind_stands_out_in_a_table_of_few_kinds():
    rows = [["oak", "dry"]] * 300 + [["elm", "wet"]] * 200 + [["oak", "wet"]] * 100 + [["elm", "dry"]]
    assert nk.OutlierDetector().fit(rows).scores_.argmax() == 600
    assert len(nk.OutlierDetector().fit(rows[:600]).outliers_) == 0


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("rows", [[0] * 200 + [1e6], [0, 1] * 100 + [1e6], ["a", "b"] * 500 + ["zz"]])
def test_one_odd_row_among_a_few_values_is_flagged(method, rows):
    assert nk.OutlierDetector(method).fit([[own] for own in rows]).outliers_.tolist() == [len(rows) - 1]


def test_even_steps_and_rounded_measurements_are_clean(rng):
    assert (
        sum(len(nk.OutlierDetector().fit(np.arange(size)[:, None]).outliers_) for size in range(3, 60)) == 0
    )
    for spread in 1, 3, 10, 30:
        assert len(nk.OutlierDetector().fit(rng.normal(0, spread, (2000, 1)).round()).outliers_) <= 20


def test_a_small_class_is_not_dropped_as_outliers(rng):
    y = np.arange(300) < 6
    X = rng.normal(size=(300, 2)) + 30 * y[:, None]
    X[99] = -40
    assert nk.AutoClassifier(drop_outliers=True).fit(X, y).report_.outliers == [99]


def test_a_row_between_tight_clusters_is_flagged(rng):
    X = np.vstack([rng.normal(size=(600, 2)) + 30 * rng.integers(0, 2, (600, 1)), [[15, 15]]])
    assert nk.OutlierDetector().fit(X).outliers_[0] == 600


@pytest.mark.parametrize("method", METHODS)
def test_row_order_and_threads_have_no_say(rng, method):
    frame, order = houses(700)[0], rng.permutation(700)
    frame["note"] = notes(rng, frame.garden)
    ours, theirs = (
        nk.OutlierDetector(method).fit(frame),
        nk.OutlierDetector(method, n_jobs=1).fit(frame.iloc[order]),
    )
    np.testing.assert_array_equal(ours.scores_[order], theirs.scores_)
    assert ours.threshold_ == theirs.threshold_


def test_a_quantile_flags_its_share_of_training_rows_and_about_that_of_new_ones(rng):
    detector, X = nk.OutlierDetector("kth", quantile=0.9), rng.normal(size=(300, 2))
    assert (detector.fit_predict(X) == -1).sum() == (detector.predict(X) == -1).sum() == 30
    assert 0.05 < (detector.predict(rng.normal(size=(2000, 2))) == -1).mean() < 0.15


def test_a_constant_column_counts_when_it_changes(rng):
    detector = nk.OutlierDetector().fit(np.column_stack([rng.normal(size=100), np.zeros(100)]))
    assert detector.predict([[0, 0], [0, 50]]).tolist() == [1, -1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_explain_names_the_column(method, library):
    frame = houses(300)[0]
    frame.loc[7, "area"], frame.loc[9, "noise"] = 2000, 15_000
    detector = nk.OutlierDetector(method).fit(library(frame))
    lines = detector.explain(top=1)
    assert isinstance(lines, library)
    assert [list(lines[name][:2]) for name in ("row", "column", "value")] == [
        [7, 9],
        ["area", "noise"],
        [2000, 15_000],
    ]
    assert lines["neighbor_value"][0] == frame.area[lines["neighbor_id"][0]]
    assert sum(detector.explain(library(frame[:1]), top=99)["share"]) == pytest.approx(1)


def test_the_classic_recipe(rng):
    X = rng.normal(size=(500, 3))
    first = np.sort(cdist(standardised(X), standardised(X)), axis=1)[:, 1]
    kept = first <= np.percentile(first, 99)
    rows, labels = nk.drop_outliers(pd.DataFrame(X), pl.Series(range(500)))
    assert rows.index.tolist() == labels.to_list() == np.flatnonzero(kept).tolist()
    np.testing.assert_array_equal(nk.drop_outliers(X), X[kept])


@pytest.mark.parametrize("setting", [True, 0.99])
def test_a_model_can_drop_outliers_and_says_which(setting):
    frame, prices = houses(300)
    frame.loc[7, "area"] = 2000
    model = nk.AutoRegressor(drop_outliers=setting).fit(frame, prices)
    dropped = model.report_.outliers
    assert (dropped[0], sorted([*dropped, *model.ids_])) == (7, list(range(300)))
    assert "with the ids 7" in str(model.report_)
    expected = nk.AutoRegressor().fit(frame.drop(dropped), np.delete(prices, dropped))
    np.testing.assert_array_equal(model.predict(frame), expected.predict(frame))
    assert model.explain(frame[-1:], 1).id.item() == model.explain(frame[-1:], 1).neighbor_id.item()


def test_suspect_labels_are_the_flipped_ones_and_not_a_small_class(rng):
    y = np.array(["a", "b"] * 100 + ["c"] * 3)
    X = rng.normal(size=(203, 3)) + 12 * np.unique(y, return_inverse=True)[1][:, None]
    y[[4, 11]] = "b", "a"
    found = nk.suspect_labels(X, y)
    assert sorted(zip(found.row, found.label, found.suggested, strict=True)) == [
        (4, "b", "a"),
        (11, "a", "b"),
    ]
    assert len(nk.suspect_labels(*[(frame := houses(200))[0], bands(frame[1])])) < 20


@pytest.mark.parametrize("rows", [[[1], [1]], [[1], [2]], [[1, "a"], [1, "a"], [1, "a"]]])
@pytest.mark.parametrize("method", METHODS)
def test_tiny_and_constant_tables_have_none(rows, method):
    detector = nk.OutlierDetector(method).fit(rows)
    assert (len(detector.outliers_), len(detector.explain()), np.isfinite(detector.scores_).all()) == (
        0,
        0,
        True,
    )


@pytest.mark.parametrize(
    ("name", "published"), {"arrhythmia": 0.7861, "letter": 0.8766, "mnist": 0.8481, "wbc": 0.9366}.items()
)
def test_pyod_s_published_figures(outside, name, published):
    """Zhao, Nasrullah and Li (2019): the fifth neighbour, on ten standardised splits."""
    data, areas = np.load(outside(f"outliers/{name}.npz")), []
    for seed in range(10):
        known, new, _, truths = train_test_split(data["X"], data["y"], test_size=0.4, random_state=seed)
        areas.append(roc_auc_score(truths, nk.OutlierDetector("kth").fit(known).outlier_scores(new)))
    assert np.mean(areas) == pytest.approx(published, abs=1e-3)
