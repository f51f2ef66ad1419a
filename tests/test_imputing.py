import datetime as dt
from decimal import Decimal

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.impute
from frames import houses
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin.models.imputing import algebra


def blanked(rng, X, share=0.1):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def plainly_filled(X, k):
    """Tied donors share the places that are left."""
    filled = X.copy()
    for row, column in np.argwhere(np.isnan(X) & ~np.isnan(X).all(axis=0)):
        values = X[donors := np.flatnonzero(~np.isnan(X[:, column])), column]
        distances = np.array([naive._nan_euclidean(X[row], X[own]) for own in donors]).round(9)
        values, distances = (own[np.isfinite(distances)] for own in (values, distances))
        if not len(values):
            filled[row, column] = np.nanmean(X[:, column])
            continue
        edge = np.sort(distances)[(places := min(k, len(values))) - 1]
        shares = np.where(
            distances == edge,
            (places - (distances < edge).sum()) / (distances == edge).sum(),
            distances < edge,
        )
        filled[row, column] = np.average(values, weights=shares)
    return np.nan_to_num(filled)


@given(
    st.integers(0, 999),
    st.integers(1, 40),
    st.integers(1, 4),
    st.integers(1, 6),
    st.sampled_from([0.1, 0.5, 0.85]),
)
def test_knn_imputer_shares_ties_fairly(seed, rows, columns, k, share):
    rng = np.random.default_rng(seed)
    X = blanked(rng, rng.integers(0, 3, (rows, columns)), share)
    ours = nk.KNNImputer(n_neighbors=k, keep_empty_features=True).fit_transform(X)
    np.testing.assert_allclose(ours, plainly_filled(X, k))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_imputer_agrees_with_scikit_learn_and_ignores_offsets(rng, weights):
    X = blanked(rng, rng.normal(size=(1500, 8)), np.array([0.9, 0.5, 0.1, 0.1, 0.1, 0.1, 0, 0]))
    expected = sklearn.impute.KNNImputer(weights=weights).fit_transform(X)
    for offset in 0, 1e8:
        np.testing.assert_allclose(
            nk.KNNImputer(weights=weights).fit_transform(X + offset) - offset, expected, atol=1e-5
        )


@pytest.mark.parametrize("scales", [1e-200, 1, 1e200, [1e-30, 1, 1e30, 1e5, 1e60]])
def test_the_screen_for_blanks_loses_no_neighbour(rng, scales):
    X = (
        blanked(
            rng, rng.standard_cauchy((400, 5)) + 1e7 * rng.integers(0, 2, (400, 1)), [0, 0.3, 0.3, 0.3, 0.3]
        )
        * scales
    )
    everything = nk.Index(X, "nan_euclidean", "brute").search(X, 400)
    np.testing.assert_array_equal(
        nk.Index(X, "nan_euclidean", "brute").search(X, 3).indices, everything.indices[:, :3]
    )


def test_an_empty_column_is_kept_or_named():
    X = pd.DataFrame({"a": [1, 2, np.nan], "b": np.nan})
    with pytest.warns(UserWarning, match=r"\['b'\] have no value"):
        assert nk.KNNImputer().fit_transform(X).shape == (3, 1)
    imputer = nk.AutoImputer().fit(X)
    assert (imputer.transform(X).shape, imputer.unfilled_) == ((3, 2), {"b": "it is all blank"})


def mixed(rng, rows=300):
    """Every column follows one hidden number."""
    hidden = rng.uniform(0, 3, rows)
    third, days = hidden.astype(int), pd.to_timedelta((hidden * 300).round(), "D")
    return pd.DataFrame(
        {
            "size": (hidden * 1e6).astype(np.float32),
            "rooms": pd.array(third * 2 + 1, "Int16"),
            "kind": np.array(["flat", "house", "barn"])[third],
            "grade": pd.Categorical.from_codes(third, ["low", "fair", "high"], ordered=True),
            "colour": pd.Categorical.from_codes(third, ["red", "tan", "jet"]),
            "garden": pd.array(third > 0, "boolean"),
            "pool": (third > 1) * 1.0,
            "sold": pd.Timestamp("2020-01-01") + days,
            "seen": (pd.Timestamp("2020-01-01", tz="UTC") + days).tz_convert("Asia/Tokyo"),
            "wait": days,
        },
        index=rng.permutation(rows) + 1000,
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda own: pa.table(pl.from_pandas(own))])
def test_a_frame_comes_back_as_it_was_but_for_its_blanks(rng, convert):
    whole = mixed(rng)
    blank = rng.random(whole.shape) < 0.1
    given = convert(whole.mask(blank))
    filled = nk.AutoImputer().fit_transform(given)
    assert type(filled) is type(given)
    if convert is pd.DataFrame:
        assert (filled.dtypes.equals(given.dtypes), filled.index.equals(given.index)) == (True, True)
        assert given.isna().to_numpy().tolist() == blank.tolist()
    else:
        assert filled.schema == given.schema
    ours, truths = (pl.DataFrame(own) for own in (filled, whole))
    for name, holes in zip(whole, blank.T, strict=True):
        assert (ours[name].null_count(), ours[name].filter(~holes).to_list()) == (
            0,
            truths[name].filter(~holes).to_list(),
        )
        if whole[name].nunique() <= 3:
            assert set(ours[name]) == set(truths[name]) or name == "rooms"
            assert (
                np.mean(ours[name].filter(holes).to_numpy() == truths[name].filter(holes).to_numpy()) > 0.85
            )
        else:
            own, theirs = (side[name].to_physical().to_numpy() for side in (ours, truths))
            assert np.abs(own - theirs).max() < 0.15 * np.ptp(theirs)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_one_new_row_whose_blanks_have_no_type(rng, library):
    imputer = nk.AutoImputer().fit(mixed(rng)[["size", "kind", "sold", "garden"]])
    filled = imputer.transform(
        library({"garden": [None], "kind": [np.nan], "sold": [None], "size": [2.5e6], "more": ["x"]})
    )
    assert (filled["kind"][0], filled["garden"][0], filled["more"][0]) == ("barn", True, "x")
    assert abs(filled["sold"][0] - dt.datetime(2022, 1, 20)) < dt.timedelta(60)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([dt.time(9), dt.time(10), dt.time(11), None]),
        pd.Series([dt.date(2020, 1, 1), dt.date(2020, 1, 2), dt.date(2020, 1, 3), None]),
        pd.Series([dt.timedelta(1), dt.timedelta(2), dt.timedelta(3), None], dtype=object),
        pd.Series([Decimal("0.5"), Decimal("1.5"), Decimal("2.5"), None]),
        pd.Series([b"a", b"b", b"c", None]),
        pd.Series(["2020-01-01", "2020-01-02", "2020-01-03", None]),
        pd.Series(pd.cut([1, 5, 9, np.nan], 3)),
        pd.Series([*pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"), None]),
        pd.Series(pd.PeriodIndex(["2020-01", "2020-02", "2020-03", None], freq="M")),
        pd.Series([2**63, 2**63 + 2**20, 2**63 + 2**21, None], dtype="UInt64"),
        pl.Series([dt.time(9), dt.time(10), dt.time(11), None]),
        pl.Series([Decimal("0.5"), Decimal("1.5"), Decimal("2.5"), None]),
        pa.array([dt.time(9), dt.time(10), dt.time(11), None]),
        pa.DictionaryArray.from_arrays(pa.array([2, 1, 0, None]), ["lo", "mid", "hi"], ordered=True),
    ],
    ids=range(14),
)
def test_a_fill_is_of_its_column_s_type(column):
    make = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(column), pa.table)
    given = make({"own": column, "x": [1.5, 2.5, 3.5, 2.5]})
    filled = nk.AutoImputer(1).fit_transform(given)["own"]
    assert (filled[3], isinstance(filled[3], type(column[1]))) == (column[1], True)
    assert filled.type == column.type if make is pa.table else filled.dtype == column.dtype
    assert not isinstance(column, pa.DictionaryArray) or filled.chunk(0).dictionary == column.dictionary


def test_a_new_table_s_types_and_order_do_not_bend_the_answer():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": [0.1, 0.4, 0.6], "z": [100, 300, 500]})
    imputer = nk.AutoImputer(1).fit(frame)
    assert imputer.transform(pl.DataFrame({"x": [1.5, 3.5], "y": [0, None], "z": [100, 500]}))[
        "y"
    ].to_list() == [0, 0.6]
    with pytest.raises(ValueError, match="'z' is of type Int8"):
        imputer.transform(
            pl.DataFrame({"x": [1.5, 3.5], "y": 0.6, "z": pl.Series([100, None], dtype=pl.Int8)})
        )
    pd.testing.assert_frame_equal(
        imputer.set_output(transform="pandas").transform(frame[["z", "x", "y"]]), frame
    )
    unnamed = nk.AutoImputer(1).fit(pd.DataFrame(frame.to_numpy()))
    assert unnamed.transform(pd.DataFrame({2: [300], 1: [0.4], 0: [np.nan]})).to_numpy().tolist() == [
        [300, 0.4, 2.5]
    ]


def test_a_record_batch_is_a_frame():
    batch = pa.record_batch({"size": [1.5, 2, None, 9, 9.5], "kind": ["oak", "oak", "oak", "elm", None]})
    filled = nk.AutoImputer(1).fit(batch).transform(batch.select(["kind", "size"]))
    assert isinstance(filled, pa.RecordBatch)
    assert (filled["kind"][4].as_py(), filled["size"][2].as_py()) == ("elm", 1.75)


@pytest.mark.parametrize(
    ("kind", "method"), [(nk.KNNImputer, "transform"), (nk.NearestNeighbors, "kneighbors")]
)
def test_a_record_batch_in_another_order_is_refused(rng, kind, method):
    batch = pa.record_batch({"a": rng.random(9), "b": rng.random(9)})
    with pytest.raises(ValueError, match="feature names should match"):
        getattr(kind().fit(batch), method)(batch.select(["b", "a"]))


def test_it_beats_standardising_where_most_columns_are_noise(rng):
    X = rng.normal(size=(1000, 10))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.1, 1000)
    holed = blanked(rng, X)
    ours, theirs = (
        np.std((own.fit_transform(holed) - X)[:, :2])
        for own in (nk.AutoImputer(), sklearn.impute.KNNImputer())
    )
    assert ours < 0.8 * theirs


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (7, 30), (64, 5), (30_001, 32)])
def test_a_lens_is_a_matrix_product(rng, rows, width):
    values, factors, chosen = (
        rng.normal(size=(50, 99)),
        rng.normal(size=(99, width)),
        rng.integers(0, 50, rows),
    )
    factors[::3] = 0
    np.testing.assert_allclose(
        algebra.product(values, chosen, factors), values[chosen] @ factors, 1e-6, 1e-12
    )


def test_a_guess_is_the_conditional_mean(rng):
    mixing = rng.normal(size=(30, 6))
    covariance, holed = mixing.T @ mixing, blanked(rng, rng.normal(size=(200, 6)))
    holed[0], holed[1, 1:] = np.nan, np.nan
    for row, whole in zip(holed, algebra.completed(holed, np.linalg.inv(covariance)), strict=True):
        known = ~np.isnan(row)
        expected = covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], row[known])
        np.testing.assert_allclose(whole, expected, atol=1e-7)


def test_explanations_reproduce_the_fills():
    frame = houses(300)[0]
    frame.loc[:19, "kind"] = None
    imputer = nk.AutoImputer().fit(frame)
    filled, lines = imputer.transform(frame), imputer.explain(frame, None)
    assert len(lines.groupby(["row", "column"])) == frame.isna().sum().sum()
    for (row, column), own in lines.groupby(["row", "column"]):
        assert own.neighbor_value.tolist() == frame[column][own.neighbor_id].tolist()
        if column == "area":
            assert (own.share * own.neighbor_value).sum() == pytest.approx(filled.area[row])
        else:
            shares = own.groupby("neighbor_value").share.sum()
            assert shares[filled.kind[row]] == pytest.approx(shares.max())


def test_row_order_batches_and_threads_have_no_say(rng):
    frame, order = mixed(rng).mask(rng.random((300, 10)) < 0.2), rng.permutation(300)
    expected, imputer = nk.AutoImputer().fit_transform(frame), nk.AutoImputer(n_jobs=1).fit(frame.iloc[order])
    pd.testing.assert_frame_equal(imputer.transform(frame), expected, check_exact=True)
    pd.testing.assert_frame_equal(
        pd.concat([imputer.transform(frame[n : n + 1]) for n in range(9)]), expected[:9]
    )


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1.0], [np.nan], [3.0], [8.0]], [[1], [4], [3], [8]]),
        ([[5.0, np.nan], [np.nan, 2.0]], [[5, 2], [5, 2]]),
        ([["a", 1], [None, 1], ["a", None]], [["a", 1]] * 3),
        ([[1.0, 2.0]], [[1, 2]]),
    ],
)
def test_tables_with_little_to_go_on(rows, expected):
    assert nk.AutoImputer().fit_transform(rows).tolist() == expected
