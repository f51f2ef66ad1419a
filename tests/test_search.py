"""Exactness. `test_forms.py` runs much of this file again for each instruction set."""

from fractions import Fraction

import naive
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.metrics import make_metric
from nearkin.search.dense.scan import DenseScan
from nearkin.search.screens import grid
from nearkin.search.stores import DenseStore, Settings
from nearkin.simd import vector

METRICS = ["euclidean", "cosine"]
ALGORITHMS = ["brute", "kmeans", "kd_tree", "ball_tree", "orthtree"]


def _outliers(rng, shape):
    return rng.normal(size=shape) * np.where(
        rng.random((shape[0], 1)) < 0.1, 10.0 ** rng.integers(-90, 90), 1
    )


SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "grid": lambda rng, shape: rng.integers(-1, 2, shape).astype(float),
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "duplicates": lambda rng, shape: rng.normal(size=(5, shape[1]))[rng.integers(0, 5, shape[0])],
    "all equal": lambda rng, shape: np.ones(shape),
    "constant columns": lambda rng, shape: np.where(rng.random(shape[1]) < 0.5, 3.0, rng.normal(size=shape)),
    "uneven columns": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7, shape[1]),
    "far clusters": lambda rng, shape: rng.normal(size=shape) + 1e6 * rng.integers(0, 3, (shape[0], 1)),
    "sorted": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0),
    "sphere": lambda rng, shape: (v := rng.normal(size=shape)) / np.linalg.norm(v, axis=1, keepdims=True),
    "outliers": _outliers,
    "categories": lambda rng, shape: np.where(
        np.arange(shape[1]) < 2, rng.normal(size=shape), 5.0 * (rng.random(shape) < 0.03)
    ),
}


@st.composite
def problems(draw, max_rows=1500):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([1, 2, 63, 64, 65]) | st.integers(1, max_rows))
    columns = draw(st.sampled_from([1, 2, 3, 4, 5, 8, 9, 16, 31, 70]))
    table = SHAPES[draw(st.sampled_from(list(SHAPES)))](rng, (count + 8, columns))
    table[-1] *= draw(st.sampled_from([0, 1, 1e3, 1e9, 1e30]))  # A query at the origin, or far outside.
    table[-2] = table[0]
    table += draw(st.sampled_from([0, 0, 1e9])) * (rng.random(columns) < 0.5)
    table *= draw(st.sampled_from([1, 1, 1, 1e-150, 1e-30, 1e30, 1e150]))
    k = draw(st.integers(1, min(count, 12)) | st.integers(1, count))
    return table[:count], table[count:], k, draw(st.sampled_from([*METRICS, "manhattan", "chebyshev"]))


def assert_same(found, expected):
    assert_array_equal(found[0], expected[0])
    assert_array_equal(found[1], expected[1])


def ranking(index, queries, k):
    """The first k of all rows in order. Asking for them all leaves the filter nothing to rule out."""
    distances, indices = index.search(queries, len(index) - (queries is None))
    return distances[:, :k], indices[:, :k]


@given(problems(max_rows=200))
def test_every_distance_matches_the_oracle_and_is_in_order(problem):
    rows, queries, _, metric = problem
    distances, indices = nk.Index(rows, metric).search(queries, len(rows))
    expected = np.take_along_axis(naive.distances(queries, rows, metric), indices, axis=1)
    if metric == "cosine":  # The angle is good to a few units of 1e-16.
        assert_allclose(np.sqrt(distances), np.sqrt(expected), rtol=1e-14, atol=1e-15)
    else:
        assert_allclose(distances, expected, rtol=1e-14)
    for found in zip(distances.tolist(), indices.tolist(), strict=True):
        assert sorted(found[1]) == list(range(len(rows)))
        assert sorted(zip(*found, strict=True)) == list(zip(*found, strict=True))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(problems(max_rows=6000))
def test_ruling_rows_out_never_changes_the_answer(algorithm, problem):
    rows, queries, k, metric = problem
    expected = ranking(nk.Index(rows, metric, "brute"), queries, k)
    assert_same(nk.Index(rows, metric, algorithm).search(queries, k), expected)


@given(problems(max_rows=300), st.sampled_from(ALGORITHMS))
def test_self_search_is_search_without_the_row_itself(problem, algorithm):
    rows, _, k, metric = problem
    rows = np.concatenate([rows, rows[:1]])
    index = nk.Index(rows, metric, algorithm)
    distances, indices = index.search(rows, len(rows))
    others = indices != np.arange(len(rows))[:, None]
    assert_same(
        index.search(None, k), [part[others].reshape(len(rows), -1)[:, :k] for part in (distances, indices)]
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(problems())
def test_a_radius_includes_exactly_the_rows_reported_within_it(algorithm, problem):
    rows, queries, k, metric = problem
    index = nk.Index(rows, metric, algorithm)
    distances, indices = index.search(queries, len(rows))
    for radii in distances[:, k - 1], np.nextafter(distances[:, k - 1], 0):
        found = index.within(queries, radii)
        for query, inside in enumerate(distances <= radii[:, None]):
            assert_same([part[query] for part in found], (distances[query, inside], indices[query, inside]))


@pytest.mark.parametrize("levels", [2, 4, 30])  # From 16 distinct rows to few repeats.
@pytest.mark.parametrize("k", [1, 7, 300, 2999])
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_ties_go_to_the_lower_row(rng, levels, k, algorithm):
    rows, queries = rng.integers(0, levels, (3000, 4)), rng.integers(0, levels, (60, 4))
    assert_same(
        nk.Index(rows, algorithm=algorithm).search(queries, k),
        naive.nearest(naive.whole_number_distances(queries, rows), k),
    )


@pytest.mark.parametrize("levels", [2, 30])
def test_rows_among_their_copies(rng, levels):
    rows = rng.integers(0, levels, (700, 3))
    index, table = nk.Index(rows), naive.whole_number_distances(None, rows)
    assert_same(index.search(None, 4), naive.nearest(table, 4))
    for row, indices in enumerate(index.within(None, 1).indices):
        assert_array_equal(indices, naive.nearest(table[row : row + 1], (table[row] <= 1).sum())[1][0])


def test_rounding_errors_that_all_point_the_same_way(rng):
    """The triangle inequality is tight here: every value is almost half a step off, all the same way."""
    steps = (
        rng.integers(0, 4, (4000, 1))
        + rng.choice([0.499, 0.501], (4000, 1))
        + rng.normal(0, 1e-4, (4000, 24))
    )
    far = np.column_stack([np.full(4000, 127.0), steps])
    index = nk.Index(np.concatenate([far, rng.normal(0, 1e-3, (4100, 25))]), algorithm="brute")
    assert_same(index.search(far[:100], 900), ranking(index, far[:100], 900))


def test_wide_rows_whose_errors_point_at_the_query(rng):
    """Rows lie at right angles to the query, but for almost half a step. That makes their own bound tight."""
    across, along = np.tile([1, 1, -1, -1], 80), np.tile([1, -1], 160)
    steps = rng.integers(-2, 2, (400, 1)) + rng.choice([0.499, 0.501], (400, 1))
    rows = np.column_stack([np.full(400, 127.0), 100 * across + steps * along])
    query = np.append(0, 127 * along)[None]
    index = nk.Index(np.concatenate([rows, rng.normal(0, 1e-6, (600, 321))]), algorithm="brute")
    for radius in np.unique(naive.distances(query, rows, "euclidean").round(6)):
        expected = naive.distances(query, rows, "euclidean")[0] <= radius + 1e-3
        found = index.within(query, radius + 1e-3).indices[0]
        assert set(found[found < 400]) == set(np.flatnonzero(expected))
    for k in range(601, 1000, 25):
        assert_same(index.search(query, k), ranking(index, query, k))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("columns", [50_000, 140_000])
def test_very_wide_rows_do_not_overflow(rng, metric, columns):
    signs = rng.choice([-1, 1], (17, 1)) * (1 + rng.random((17, 1)))
    rows = (signs + rng.normal(0, 1e-3, (17, columns))).astype(np.float32)
    found = nk.Index(rows[:16], metric, "brute").search(rows[16:], 3)
    expected = naive.nearest(naive.distances(rows[16:], rows[:16], metric), 3)
    assert_array_equal(found.indices, expected[1])
    assert_allclose(found.distances, expected[0], rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e299])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_squares_that_leave_the_range_of_float64(rng, scale, metric, algorithm):
    rows = rng.normal(size=(300, 5)) * scale
    found, expected = (
        nk.Index(rows, metric, algorithm).search(None, 3),
        naive.nearest(naive.distances(None, rows, metric), 3),
    )
    assert_array_equal(found.indices, expected[1])
    assert_allclose(found.distances, expected[0], rtol=1e-11)


@pytest.mark.parametrize(
    "dtype", [bool, "i1", "u1", "i2", "u2", "i4", "u8", "f2", "f4", ">f4", ">f8", "g", object]
)
def test_dtype_and_layout_have_no_say(rng, dtype):
    values = rng.integers(0, 100, (400, 11)) * (rng.random((400, 11)) < 0.5)
    typed = values.astype(dtype)
    expected = naive.nearest(naive.whole_number_distances(typed[:9].astype(float), typed), 6)
    spaced = np.repeat(typed, 2, axis=1)[:, ::2]
    spaced.flags.writeable = False
    for rows in typed, np.asfortranarray(typed), spaced, typed[::-1].copy()[::-1], typed.tolist():
        assert_same(nk.Index(rows).search(rows[:9], 6), expected)


@pytest.mark.parametrize(
    ("odd", "stored"), [(7, "u1"), (-1, "f4"), (256, "f4"), (7.5, "f4"), (0.1, "f8"), (1e99, "f8")]
)
def test_large_inputs_are_stored_narrowly_but_exactly(rng, odd, stored):
    rows = rng.integers(0, 256, (70_000, 64)).astype(float)
    rows[69_001, 5] = odd
    index = nk.Index(rows)
    assert index._engine.view().rows(np.arange(2)).dtype == stored
    assert_same(index.search(rows[[69_001]], 1), ([[0]], [[69_001]]))
    rows[69_001, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 69001"):
        nk.Index(rows)


def test_float64_queries_are_not_rounded_to_the_rows_dtype():
    assert nk.Index(np.array([[0], [1]], np.uint8)).search([[0.5 + 1e-12]], 1).indices[0, 0] == 1
    assert nk.Index(np.array([[2**24], [2**24 + 1]], np.int32)).search([[2**24 + 1]], 1).indices[0, 0] == 1


def test_equal_angles_tie_on_count_data(rng):
    rows = rng.poisson(0.3, (300, 30)) * rng.integers(1, 6, (300, 1))
    table = naive.distances(rows[:40], rows, "cosine")
    found = nk.Index(rows, "cosine").search(rows[:40], 300)
    assert_array_equal(found.indices, naive.nearest(table, 300)[1])
    assert set(found.distances[np.isin(np.sort(table), [0, 1])]) == {0, 1}


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "far clusters"])
def test_stored_errors_cover_what_rounding_lost(rng, shape):
    rows = SHAPES[shape](rng, (64, 8))
    table = DenseScan.of(make_metric("euclidean", None, 8), rows, None, 1).table
    codes = table.codes[0].transpose(0, 2, 1).copy().view(np.uint8).reshape(64, 8).astype(int) - 128
    for row, code, scale, _, error in zip(rows, codes.tolist(), *table.terms[0].tolist(), strict=True):
        framed = [
            (Fraction(x) - Fraction(c)) * Fraction(table.frame.zoom)
            for x, c in zip(row, table.centres[0], strict=True)
        ]
        assert (
            sum((x - c * Fraction(scale)) ** 2 for x, c in zip(framed, code, strict=True))
            <= Fraction(error) ** 2
        )


def test_one_column_has_only_two_directions(rng):
    distances = nk.Index(rng.normal(size=(200, 1)), "cosine").search(None, 199).distances
    assert set(distances.round(14).flat) == {0, 2}
    assert not distances[distances < 1].any()


def test_a_zero_vector_is_at_cosine_distance_one():
    index = nk.Index([[0, 0], [1, 0], [-2, 0], [0, 0]], "cosine")
    assert_same(
        index.search([[3, 0], [0, 0]], 4), ([[0, 1, 1, 2], [1, 1, 1, 1]], [[1, 0, 3, 2], [0, 1, 2, 3]])
    )


@pytest.mark.parametrize("algorithm", ["brute", "kmeans"])
@pytest.mark.parametrize("metric", METRICS)
def test_threads_and_batch_size_have_no_say(rng, metric, algorithm):
    rows = rng.integers(0, 3, (60_000, 48)).astype(np.float32) + 1000
    queries = rows[:1100] + rng.integers(0, 2, (1100, 48))
    expected = nk.Index(rows, metric, n_jobs=1).search(queries, 9)
    assert_same([part[:5] for part in expected], ranking(nk.Index(rows, metric), queries[:5], 9))
    for threads in 2, 5:
        index = nk.Index(rows, metric, algorithm, n_jobs=threads)
        for count in 1, 7, 20, 100, 1100:
            assert_same(index.search(queries[:count], 9), [part[:count] for part in expected])
        within = index.within(queries[:7], expected.distances[:7, -1])
        assert_array_equal([indices[:9] for indices in within.indices], expected.indices[:7])


@pytest.mark.parametrize(("queries", "distinct"), [(20, 90_000), (60, 90_000), (30, 50)])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_answers_too_large_for_one_batch(rng, queries, distinct, algorithm):
    rows = rng.normal(size=(distinct, 30))[np.arange(90_000) % distinct]
    index = nk.Index(rows, algorithm=algorithm, n_jobs=2)
    found = index.within(rows[:queries], np.inf)
    assert_same([np.stack(part) for part in found], index.search(rows[:queries], len(rows)))


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "orthtree"])
@pytest.mark.parametrize("shape", ["normal", "grid", "tight clusters", "geometric"])
def test_large_trees_with_any_number_of_threads(rng, algorithm, shape):
    rows = {
        "normal": lambda: rng.normal(size=(120_000, 3)),
        "grid": lambda: rng.integers(0, 40, (120_000, 3)).astype(float),
        "tight clusters": lambda: rng.normal(size=(120_000, 3)) + 1e9 * rng.integers(0, 3, (120_000, 3)),
        "geometric": lambda: (
            2.0 ** -rng.uniform(0, 900, (120_000, 3)) * (np.arange(120_000) % 40 == 0)[:, None]
            + rng.normal(size=(120_000, 3)) * (np.arange(120_000) % 40 > 0)[:, None]
        ),
    }[shape]()
    expected = nk.Index(rows, algorithm="brute").search(rows[:150], 20)
    found = [
        nk.Index(rows, algorithm=algorithm, n_jobs=threads).search(rows[:6000], 20) for threads in (1, 3)
    ]
    assert_same(*found)
    assert_same([part[:150] for part in found[0]], expected)


@pytest.mark.parametrize("p", [0.3, 1.5, 3])
def test_other_powers_on_the_byte_grid(rng, p):
    rows = rng.standard_t(3, (3000, 21)) * 10.0 ** rng.integers(-1, 2, 21)
    index = nk.Index(rows, "minkowski", "brute", metric_params={"p": p})
    assert_same(index.search(rows[:20] * 1.01, 5), ranking(index, rows[:20] * 1.01, 5))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("columns", [1, 31, 32, 33, 200])
def test_rows_packed_to_bits(rng, metric, columns):
    rows = rng.random((700, columns)) < 0.3
    expected = naive.nearest(naive.distances(rows[:5], rows, metric), 9)
    assert_same(nk.Index(rows, metric).search(rows[:5], 9), expected)


def test_a_huge_column_does_not_make_rows_look_alike(rng):
    rows = np.column_stack([np.full(5000, 1.7e18), rng.normal(size=5000)])
    store = DenseStore(rows, Settings(make_metric("euclidean", None, 2), "auto", 1))
    assert len(np.unique(store._keys)) > 4990  # Otherwise looking for repeats would take quadratic time.


def test_the_rough_power_is_within_its_stated_error():
    @numba.njit
    def powers(p, values):
        for start in range(0, 256, 64):
            vector.store(values, start, grid.rough_power(vector.load_floats(values, start, 64), p))
        return values

    for p in np.geomspace(0.001, 12, 300):
        assert_allclose(
            powers(p, np.arange(256, dtype="f4")), np.arange(256.0) ** p, rtol=grid._ROUGHNESS * (p + 1) * 0.9
        )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "orthtree"])
def test_large_trees_with_columns_that_are_constant_in_their_leaves(rng, metric, algorithm):
    rows = np.column_stack(
        [rng.normal(size=(9000, 2)), *(3 * np.eye(9)[rng.integers(0, 9, 9000)] for _ in range(2))]
    )
    queries = rows[:40] + rng.normal(0, 0.5, (40, 20))
    index = nk.Index(rows, metric, algorithm)
    assert_same(index.search(queries, 8), ranking(nk.Index(rows, metric, "brute"), queries, 8))
