"""What `auto` chooses. Its estimates are counted, never timed, so these cannot be flaky."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk

DATA = {
    "noise": (lambda rng: rng.normal(size=(40_000, 40)), "brute"),
    "far clusters": (
        lambda rng: (
            rng.normal(size=(40_000, 40)) + 1000 * rng.normal(size=(9, 40))[rng.integers(0, 9, 40_000)]
        ),
        "kmeans",
    ),
    "a flat sheet": (lambda rng: rng.normal(size=(40_000, 2)) @ rng.normal(size=(2, 40)), "kd_tree"),
    "points in space": (lambda rng: rng.normal(size=(40_000, 3)), "kd_tree"),
}


@pytest.mark.parametrize("name", DATA)
def test_the_choice_follows_the_data_and_not_its_width(rng, name):
    make, algorithm = DATA[name]
    rows = make(rng)
    index = nk.Index(rows)
    assert index.plan == ("auto", "no index is built until the first search", 1)
    with ThreadPoolExecutor(3) as pool:  # The index changes under other callers.
        answers = list(pool.map(lambda count: index.search(rows[:count], 4), [1, 300, 9000, 9000, 1, 900]))
    assert index.plan.algorithm == algorithm
    expected = nk.Index(rows, algorithm="brute").search(rows[:9000], 4)
    for found in answers:
        assert_array_equal(found, [part[: len(found.indices)] for part in expected])


def test_manhattan_in_many_dimensions_takes_no_tree(rng):
    index = nk.Index(rows := rng.standard_t(2, (60_000, 24)), "manhattan")
    index.search(rows[:5000])
    assert index.plan.algorithm == "brute"


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("weight", "algorithm"), [(2, "kd_tree"), (0.5, "brute")])
def test_a_tree_gets_credit_for_categories_that_a_small_sample_lacks(rng, metric, weight, algorithm):
    categories = np.eye(8)[rng.integers(0, 8, (20_000, 3))].reshape(20_000, -1)
    index = nk.Index(rows := np.hstack([rng.normal(size=(20_000, 6)), weight * categories]), metric)
    index.search(rows)
    assert index.plan.algorithm == algorithm


@pytest.mark.parametrize("algorithm", ["brute", "kmeans", "kd_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("levels", [2, 9])
def test_queries_one_by_one_get_the_answers_of_a_batch(rng, algorithm, metric, levels):
    index, queries = (
        nk.Index(rng.integers(0, levels, (3000, 5)), metric, algorithm),
        rng.integers(0, 3, (40, 5)),
    )
    for k in 1, 7, 40, 300:
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(lambda query, k=k: index.search(query[None], k), queries))
        assert_array_equal(np.concatenate(found, axis=1), index.search(queries, k))


def test_an_index_waits_until_the_queries_repay_it(rng):
    rows = rng.normal(size=(200_000, 3))
    model = nk.NearestNeighbors().fit(rows)
    model.kneighbors(rows[:1])
    assert model.plan_ == ("brute", "there have been too few queries to repay an index", 1)
    for row in range(100):
        model.kneighbors(rows[[row]])
    assert model.plan_.algorithm == "kd_tree"
    model.kneighbors(rows[:1], 100_000)
    assert "k is too large" in model.plan_.reason
