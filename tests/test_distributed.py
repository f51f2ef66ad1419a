"""Shards on real worker processes, on loopback. Every answer must be the one that a single machine gives."""

import os
import pickle
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from frames import bands, houses
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.distributed import ShardedClassifier, ShardedIndex, ShardedRegressor, placing, predict

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module", autouse=True)
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def grid(rng):
    """Rows and queries on a small grid, so that ties are everywhere."""
    table = rng.integers(0, 4, (4000, 5)).astype(float)
    return table[:3000], table[3000:]


@pytest.mark.parametrize(
    ("metric", "algorithm"), [("euclidean", "brute"), ("euclidean", "kd_tree"), ("manhattan", "brute")]
)
def test_answers_are_one_machine_s_ties_included(grid, metric, algorithm):
    rows, queries = grid
    sharded, single = ShardedIndex(da.from_array(rows, (700, 3)), metric, algorithm), nk.Index(rows, metric)
    for k in 1, 10, 1600:
        assert_array_equal(sharded.search(queries, k), single.search(queries, k))
    assert_array_equal(sharded.search(None, 4), single.search(None, 4))
    assert_array_equal(sharded.search(da.from_array(queries, 300)), single.search(queries))
    for asked in queries, None:
        for ours, theirs in zip(sharded.within(asked, 1), single.within(asked, 1), strict=True):
            assert_array_equal(ours.sizes, theirs.sizes)
            assert_array_equal(np.concatenate(list(ours)), np.concatenate(list(theirs)))


def test_many_shards_stay_on_their_workers(client, grid, monkeypatch):
    rows, queries = np.sort(grid[0], axis=0), grid[1]
    monkeypatch.setattr(placing, "_SHARD_VALUES", rows.size // 19)
    index = ShardedIndex(da.from_array(rows, 1000))
    assert "in 20 shards" in repr(index)
    holders = list(client.who_has(index._shards._shards).values())
    assert len({own[0] for own in holders}) == 2
    assert_array_equal(index.search(queries, 200), nk.Index(rows).search(queries, 200))


def test_a_frame_s_columns_are_matched_by_name(grid):
    frame = pd.DataFrame(grid[0], columns=list("abcde")).astype({"a": int, "b": "Int64"})
    queries = pd.DataFrame(grid[1], columns=list("abcde"))
    parts = dd.from_pandas(frame, npartitions=5)
    index = ShardedIndex(
        parts.map_partitions(lambda own: own[own.index >= 700])
    )  # The first partition is then empty.
    assert_array_equal(index.search(queries[list("edcba")]), nk.Index(grid[0][700:]).search(grid[1]))
    with pytest.raises(ValueError, match="Q has no column 'e'"):
        index.search(queries[list("abcd")])


@pytest.mark.parametrize("ties", ["fair", "first", "abstain"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("columns", [5, 1])
def test_votes_are_one_machine_s(rng, grid, ties, weights, columns):
    """In one column, hundreds of rows tie, and are pooled before they are sent."""
    rows, queries = grid[0][:, :columns], grid[1][:, :columns] + rng.integers(0, 2, (1000, 1)) / 2
    labels = np.array(["ash", "elm", "oak", "yew"])[np.append(np.arange(2250) % 3, [3] * 750)]
    settings, X = {"n_neighbors": 4, "weights": weights, "ties": ties}, da.from_array(rows, 800)
    ours = ShardedClassifier(**settings).fit(X, dd.from_pandas(pd.Series(labels), npartitions=7))
    theirs = nk.KNeighborsClassifier(**settings).fit(rows, labels)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), rtol=1e-12 * (columns == 1))
    if ties != "abstain":
        targets = rng.random((3000, 2))
        expected = nk.KNeighborsRegressor(**settings).fit(rows, targets).predict(queries)
        found = ShardedRegressor(**settings).fit(X, targets).predict(queries)
        assert_allclose(found, expected, rtol=1e-12 * (columns == 1))


@pytest.mark.parametrize(
    "change", [lambda own: own, lambda own: own.shuffle("a"), lambda own: own[own.a > 0.2]]
)
def test_rows_keep_their_labels_from_parquet_and_through_a_shuffle(rng, tmp_path, change):
    frame = pd.DataFrame(rng.random((900, 3)), columns=list("abc")).assign(label=rng.integers(0, 5, 900))
    dd.from_pandas(frame.astype({"label": "Int64"}), 5).to_parquet(tmp_path)
    table, asked = change(dd.read_parquet(tmp_path)), frame[frame.a > 0.2]
    predictions = ShardedClassifier(1).fit(table[["a", "b"]], table.label).predict(asked)
    assert_array_equal(predictions, asked.label.to_numpy(), strict=True)


def test_a_small_model_on_a_large_frame():
    frame, prices = houses(300)
    model, parts = nk.AutoClassifier(metric="euclidean").fit(frame, bands(prices)), dd.from_pandas(frame, 4)
    later = parts.map_partitions(lambda own: own[own.index >= 100])
    assert predict(model, later).compute().tolist() == model.predict(frame[100:]).tolist()
    shares = predict(model, parts, "predict_proba").compute()
    assert_array_equal(shares[model.classes_], model.predict_proba(frame))
    assert list(predict(model, parts, "predict_frame", explain=1).compute())[:2] == ["prediction", "flag"]


def test_a_small_model_on_a_large_array(grid):
    model, queries = nk.KNeighborsClassifier().fit(grid[0], grid[0][:, 0]), da.from_array(grid[1], (300, 2))
    assert_array_equal(predict(model, queries).compute(), model.predict(grid[1]))
    assert_array_equal(predict(model, queries, "predict_proba").compute(), model.predict_proba(grid[1]))


def test_mistakes_are_named(grid):
    rows = grid[0].copy()
    index = ShardedIndex(da.from_array(rows.copy(), 1000))
    rows[2000, 3] = np.nan
    for mistake, message in [
        (lambda: ShardedIndex(da.from_array(rows, 1000)), "NaN at row 500, column 3.*from row 1,500"),
        (lambda: index.search(da.from_array(rows, 900)), "NaN at row 200, column 3.*from row 1,800"),
        (lambda: index.search(rows[:5, :2]), "has 2 columns"),
        (lambda: index.search(rows[:5], 3001), "too many neighbours"),
        (lambda: ShardedIndex(dd.from_pandas(pd.DataFrame({"name": ["a"]}), 1)), "its column 'name'"),
        (lambda: ShardedIndex(da.ones(5)), "must be 2-D"),
        (lambda: ShardedIndex(da.ones((50_000, 1))).within(np.ones((50_000, 1)), 1), "about 2,500,000,000"),
        (lambda: ShardedRegressor().fit(da.ones((9, 2)), None), "requires y"),
        (
            lambda: predict(nk.NearestNeighbors().fit(grid[0]), da.ones((9, 5)), "kneighbors"),
            "one line for each",
        ),
        (lambda: ShardedRegressor().fit(da.ones((9, 2)), [1, 2]), "y has 2 rows, but X has 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(TypeError, match="live on their cluster"):
        pickle.dumps(index)


def test_a_worker_that_is_killed_in_the_middle_of_a_search(client, grid, tmp_path):
    rows, queries, mark = grid[0][:300], grid[1][:30], tmp_path / "killed"

    def manhattan_or_die(query, row):
        if query[0] < 0 and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return np.abs(query - row).sum()

    index, before = ShardedIndex(da.from_array(rows, 100), manhattan_or_die), client.run(os.getpid)
    queries[20, 0] = -1
    expected = nk.Index(rows, "manhattan").search(queries)
    assert_array_equal(index.search(queries), expected)
    assert int(mark.read_text()) in before.values()
    assert_array_equal(index.search(queries), expected)
    client.wait_for_workers(2, 60)
