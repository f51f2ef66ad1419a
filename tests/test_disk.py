"""Rows that stay on disk, and answers that would not fit in memory."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin.runtime import arrays
from nearkin.search import sizes, view
from nearkin.search.dense import table
from nearkin.search.stores import dense

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on data")


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    monkeypatch.setattr(arrays, "ON_DISK_BYTES", 1000)
    monkeypatch.setattr(table, "_STRETCH_BYTES", 50_000)
    monkeypatch.setattr(dense, "_WORTH_SAVING_BYTES", 1000)


@pytest.fixture
def rows(rng):
    return rng.normal(size=(3000, 21)).round(1)


def mapped(rows, folder, mode="r"):
    np.save(folder / "rows.npy", rows)
    return np.load(folder / "rows.npy", mode)


def is_on_disk(index):
    return arrays.is_mapped(index._engine.view().segments[0].store.rows(slice(None)))


@pytest.mark.parametrize("algorithm", ["auto", "kmeans"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float16, lambda rows: np.tile(rows[:60], (50, 1))]
)
def test_mapped_rows_stay_on_disk_through_changes(tmp_path, rows, algorithm, form):
    indexes = [nk.Index(own, algorithm=algorithm) for own in (mapped(form(rows), tmp_path), form(rows))]
    for change in (
        lambda _: None,
        lambda index: index.add(rows[:900] + 0.01),
        lambda index: index.remove(np.arange(0, 3900, 3)),
    ):
        for index in indexes:
            change(index)
        for subset in None, indexes[0].ids[::3]:
            assert_array_equal(*(index.search(rows[:50], 10, subset) for index in indexes))
        assert is_on_disk(indexes[0])


def test_a_writable_map_is_copied_to_another_file(tmp_path, rows):
    index = nk.Index(source := mapped(rows, tmp_path, "r+"))
    source[:] = 0
    assert is_on_disk(index)
    assert_array_equal(index.search(rows[:9]), nk.Index(rows).search(rows[:9]))


def test_batches_that_need_ever_wider_types(rows):
    parts = [np.ones((70, 21), bool), rows[:0], rows[:500].round().tolist(), pd.DataFrame(rows), rows[:1]]
    index = nk.Index.from_batches(iter(parts), metric="manhattan")
    assert is_on_disk(index)
    assert_array_equal(index.search(None), nk.Index(np.vstack(parts), "manhattan").search(None))


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "no rows"),
        ([[[1, 2]], [[1, 2, 3]]], "batch 1 has 3 columns"),
        ([[[1, 2]], [[3, np.nan]]], "NaN at row 1, column 1"),
        ([pl.DataFrame({"a": [1], "b": [2]}), pl.DataFrame({"b": [1], "a": [2]})], "an earlier one has"),
    ],
)
def test_bad_batches_are_named(batches, message):
    with pytest.raises(ValueError, match=message):
        nk.Index.from_batches(batches)


def test_parquet_of_columns_or_of_lists(tmp_path, rows):
    frame = pl.DataFrame(
        {"name": "row", "first": rows[:, 0], "list": rows[:, 1:9].tolist(), "array": rows[:, 9:]}
    )
    frame.write_parquet(path := tmp_path / "rows.parquet", row_group_size=700)
    index = nk.Index.from_parquet(path, ["first", "list", "array"])
    assert_array_equal(index.search(rows[:50]), nk.Index(rows).search(rows[:50]))
    with pytest.raises(ValueError, match=r"'name' of .* holds .*string"):
        nk.Index.from_parquet(path)
    for last, message in ([1.0], "another length in row 99"), (None, "blank in row 99"):
        pl.DataFrame({"list": [[1.0, 2.0]] * 99 + [last]}).write_parquet(path)
        with pytest.raises(ValueError, match=message):
            nk.Index.from_parquet(path)


def test_a_folder_of_parquet_keeps_its_order_and_leaves_out_the_index(tmp_path, rows):
    frame = pd.DataFrame(rows, np.arange(3000) ** 2).add_prefix("x")
    for part in range(12):
        frame[250 * part : 250 * (part + 1)].to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_array_equal(nk.Index.from_parquet(tmp_path).search(None), nk.Index(rows).search(None))


def test_estimators_and_added_rows_stay_on_disk(tmp_path, rows):
    (index := nk.Index(rows[:5])).add(source := mapped(rows, tmp_path))
    assert is_on_disk(index)
    model = nk.KNeighborsRegressor().fit(source, source[:, 0])
    assert arrays.is_mapped(model._saved()["rows"])
    model.save(tmp_path / "model.nk")
    loaded = nk.load(tmp_path / "model.nk", mmap=True)
    assert is_on_disk(loaded)
    assert_array_equal(loaded.predict(rows), nk.KNeighborsRegressor().fit(rows, rows[:, 0]).predict(rows))


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kmeans"])
def test_a_mapped_index_shares_its_codes_too(tmp_path, rng, algorithm):
    rows = rng.normal(size=(3000, 200))
    nk.Index(rows, "cosine", algorithm).save(tmp_path / "index.nk")
    index = nk.load(tmp_path / "index.nk", mmap=True)
    assert_array_equal(index.search(rows[:50]), nk.Index(rows, "cosine").search(rows[:50]))
    assert index.plan.reason == "it was saved with the rows"
    assert is_on_disk(index)
    assert arrays.is_mapped(index._engine.saved(with_exact=True)["built"]["exact"]["codes"])


@needs_linux
def test_exact_search_on_three_times_the_memory_allowed(python, tmp_path):
    script = f"""
        import resource, numpy as np, nearkin as nk
        def batches(count):
            return (np.random.default_rng(seed).random((4000, 256)) for seed in range(count))
        queries = next(batches(1))[:20] + 0.01
        nk.Index(next(batches(1)), algorithm="brute").search(queries)
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 10**6,) * 2)
        index = nk.Index.from_batches(batches(75), n_jobs=1)  # 614 MB
        found = index.search(queries, 3)
        index.save({str(tmp_path / "index.nk")!r})
        del index
        again = nk.load({str(tmp_path / "index.nk")!r}, mmap=True).search(queries, 3)
        true = np.sort([np.linalg.norm(rows - queries[7], axis=1) for rows in batches(75)], axis=None)[:3]
        print(np.array_equal(found, again), np.allclose(found.distances[7], true, rtol=1e-12))
    """
    assert python(script) == "True True"
    (tmp_path / "index.nk").unlink()


@needs_linux
def test_huge_answers_are_refused_before_memory_runs_out(python):
    script = """
        import resource, numpy as np, nearkin as nk
        rows = np.random.default_rng(0).random((200_000, 3))
        index, model = nk.Index(rows), nk.NearestNeighbors(radius=1).fit(rows)
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
        asks = lambda: index.search(rows, 100_000), lambda: index.within(None, 2)
        for ask in *asks, model.radius_neighbors_graph:
            try:
                ask()
            except ValueError as error:
                print("the limit is 1,073,741,824" in str(error))
    """
    assert python(script).split() == ["True"] * 3


def test_a_few_crowded_queries_do_not_condemn_the_rest(rows, monkeypatch):
    for module in sizes, view:
        monkeypatch.setattr(module, "MAX_ANSWER", 200_000)
    monkeypatch.setattr(view, "_WORTH_A_FORECAST", 1000)
    radii = np.where(np.arange(3000) < 60, 99, 0)
    assert nk.Index(rows).within(rows, radii).indices.sizes.sum() == 60 * 3000 + 2940
    with pytest.raises(ValueError, match="the limit is 200,000"):
        nk.Index(rows).within(rows, np.where(np.arange(3000) < 70, 99, 0))
