"""`Index` as users meet it: ownership, errors, pickling and memory."""

import pickle
import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin as nk

ROWS = np.arange(12.0).reshape(4, 3)


def spoiled(value, dtype=float):
    rows = ROWS.astype(dtype)
    rows[2, 1] = value
    return rows


BAD_MATRICES = [
    (spoiled(np.nan), "NaN at row 2, column 1"),
    (spoiled(np.nan, np.float16), "NaN at row 2, column 1"),
    (spoiled(None, object), "NaN at row 2, column 1"),
    (spoiled(-np.inf, np.float32), "infinity at row 2, column 1"),
    (spoiled(1e305), "too large"),
    (np.empty((0, 3)), "empty"),
    (np.empty((3, 0)), "empty"),
    (np.zeros(3), r"2-D.*reshape\(1, -1\)"),
    (np.zeros((2, 3, 3)), "2-D"),
    (ROWS + 1j, "real numbers"),
    (ROWS.astype(str), "real numbers"),
    (ROWS.astype("datetime64[s]"), "real numbers"),
    (spoiled("oak", object), "table of numbers"),
    ([[1, 2, 3], [1, 2]], "rectangular"),
    (np.ma.masked_equal(ROWS, 4), "masked"),
    (pd.DataFrame({"a": [1], "b": [2], "zip": ["02139"]}), "column 'zip' has text"),
    (pd.DataFrame({"a": [1], "b": [2], "zip": pd.Categorical(["02139"])}), "column 'zip' has text"),
    (pl.LazyFrame(ROWS), "collect"),
    (pl.DataFrame({"a": [1.0], "b": [2], "day": [date(2020, 1, 1)]}), "column 'day' has dates"),
    (sparse.csr_array(spoiled(np.nan)), "NaN at row 2, column 1"),
    (sparse.coo_array(spoiled(np.inf)), "infinity at row 2, column 1"),
    (sparse.csr_array(ROWS + 1j), "real numbers"),
    (sparse.csr_array((0, 3)), "empty"),
]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("bad", "message"), BAD_MATRICES)
def test_bad_rows_or_queries_are_named_and_the_index_stays_usable(bad, message, metric):
    with pytest.raises((ValueError, TypeError), match=f"X.*{message}"):
        nk.Index(bad, metric)
    index = nk.Index(ROWS, metric)
    with pytest.raises((ValueError, TypeError), match=f"Q.*{message}"):
        index.search(bad, 1)
    assert_array_equal(index.search(ROWS, 1).indices.ravel(), range(4))


def test_a_bad_value_deep_in_threaded_work(rng):
    rows = rng.normal(size=(50_000, 33))
    index = nk.Index(rows, n_jobs=3)
    rows[41_001, 32] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 41001, column 32"):
        nk.Index(rows, n_jobs=3)
    with pytest.raises(ValueError, match="Q contains NaN at row 2001, column 32"):
        index.search(rows[39_000:42_000])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.search(ROWS[:, :2], 1), "2 columns, but the indexed rows have 3"),
        (lambda index: index.search(ROWS, 5), "only 4 rows"),
        (lambda index: index.search(None, 4), "only 3 others"),
        (lambda index: index.search(ROWS, 0), "at least 1"),
        (lambda index: index.search(ROWS, 1.5), "whole number"),
        (lambda index: index.within(ROWS, -1), "at least 0"),
        (lambda index: index.within(ROWS, np.nan), "at least 0"),
        (lambda index: index.within(ROWS, [1, 2]), "each of 4 queries"),
        (lambda _: nk.Index(ROWS, "euclid"), "one of .*cosine, dice, euclidean"),
        (lambda _: nk.Index(ROWS, algorithm="fast"), "algorithm='fast'"),
        (lambda _: nk.Index(ROWS, recall=95), "recall"),
        (lambda _: nk.Index(ROWS, n_jobs=0), "n_jobs"),
        (lambda _: nk.Index(np.broadcast_to(0.0, (2**31, 1))), "limit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(nk.Index(ROWS))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_the_index_owns_its_rows_and_leaves_the_callers_alone(rng, dtype):
    rows = rng.integers(1, 200, (100, 8)).astype(dtype)
    queries = rows.copy()
    index = nk.Index(rows, "cosine")
    before = index.search(queries, 3)
    assert_array_equal(rows, queries)
    rows[:] = 0
    assert_array_equal(index.search(queries, 3), before)


@pytest.mark.parametrize("levels", [2, 100])
def test_pickle(rng, levels):
    index = nk.Index(rng.integers(0, levels, (500, 3)), "cosine")
    assert_array_equal(pickle.loads(pickle.dumps(index)).search(None, 4), index.search(None, 4))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    table = frame({"a": [1, 2, 9], "b": [0.5, 0.5, 0.5], "c": [True, False, False]})
    assert_array_equal(nk.Index(table).search(table[:1], 2).distances, [[0, 2**0.5]])


def peak_megabytes(call):
    call()  # Compiling is not part of it.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_scratch_stays_small_on_wide_rows(rng):
    rows = rng.random((64, 100_000), np.float32)
    assert peak_megabytes(lambda: nk.Index(rows).search(rows[:1])) < 1.25 * rows.nbytes / 2**20 + 16


def test_no_queries_by_rows_matrix(rng):
    rows = rng.normal(size=(20_000, 8))  # Such a matrix would take 3,000 MB.
    assert peak_megabytes(lambda: nk.Index(rows, "cosine", n_jobs=2).search(None, 5)) < 32


@pytest.mark.parametrize("ties", ["fair", "random"])
@pytest.mark.parametrize("repeated", [True, False])
def test_not_even_when_every_row_is_tied(rng, ties, repeated):
    rows = rng.choice([-1.0, 1.0], (20_000, 2 if repeated else 30))  # Listing all the ties would take 150 MB.
    model = nk.KNeighborsRegressor(ties=ties, n_jobs=1).fit(rows, rng.normal(size=len(rows)))
    assert peak_megabytes(lambda: model.predict(np.zeros((480, rows.shape[1])))) < 100
