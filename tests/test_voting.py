"""Predictions against exact arithmetic, on data full of ties."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.voting.weights import WEIGHTINGS

NAMES = np.array(["ash", "elm", "fir", "oak"])
MASSES = {
    "none": lambda rng, count: None,
    "counts": lambda rng, count: np.r_[rng.integers(0, 4, count - 12), np.ones(12)],
    "fractions": lambda rng, count: rng.permutation(np.resize([1.875, 0.125, 1.5, 0.5], count)),
}


@st.composite
def elections(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, levels = draw(st.sampled_from([16, 40, 160])), draw(st.sampled_from([2, 3, 8, 1000]))
    table = rng.integers(0, levels, (count + 12, draw(st.integers(1, 3)))) / 2
    masses = MASSES[draw(st.sampled_from(list(MASSES)))](rng, count)
    settings = {"n_neighbors": draw(st.integers(1, 9)), "weights": draw(st.sampled_from(WEIGHTINGS))}
    queries = None if count <= 40 and draw(st.booleans()) else table[count:] + rng.integers(0, 2, (12, 1)) / 4
    return table[:count], rng.integers(0, draw(st.integers(2, 4)), count), masses, queries, settings


def naive_ballots(rows, masses, queries, settings):
    for distances in naive.whole_number_distances(queries, rows).tolist():
        yield distances, naive.ballots(distances, settings["n_neighbors"], settings["weights"], masses)


@given(elections())
def test_classes_match_the_oracle(election):
    rows, labels, masses, queries, settings = election
    model = nk.KNeighborsClassifier(**settings).fit(rows, labels, masses)
    predictions, probabilities = model.predict(queries), model.predict_proba(queries)
    assert_array_equal(predictions, model.classes_[probabilities.argmax(axis=1)])
    for query, (distances, ballots) in enumerate(naive_ballots(rows, masses, queries, settings)):
        shares = naive.class_shares(ballots, labels)
        assert_allclose(probabilities[query], [float(shares[label]) for label in model.classes_], atol=1e-14)
        sizes = np.bincount(labels, np.isfinite(distances) * (1 if masses is None else masses))
        assert predictions[query] in naive.fair_winners(ballots, distances, labels, sizes)


@given(elections())
def test_means_match_the_oracle(election):
    rows, labels, masses, queries, settings = election
    targets = np.sin(labels + np.arange(len(rows)))
    expected = [naive.mean(ballots, targets) for _, ballots in naive_ballots(rows, masses, queries, settings)]
    assert_allclose(
        nk.KNeighborsRegressor(**settings).fit(rows, targets, masses).predict(queries), expected, atol=1e-14
    )


def has_twin_classes(rows, labels, masses):
    """Two classes with the very same rows can be told apart by nothing but their names."""
    masses = np.ones(len(rows)) if masses is None else masses
    _, places = np.unique(rows, axis=0, return_inverse=True)
    profiles = [tuple(np.bincount(places.ravel(), masses * (labels == label))) for label in set(labels)]
    return len(set(profiles)) < len(profiles)


@given(elections(), st.sampled_from([None, "balanced"]), st.integers(0, 99))
def test_row_order_and_class_names_have_no_say_in_any_bit(election, class_weight, seed):
    rows, labels, masses, queries, settings = election
    rng = np.random.default_rng(seed)
    queries = rows if queries is None else queries
    masses = np.ones(len(rows)) if masses is None else masses * rng.choice([1, 1.1], len(rows))
    order, names, targets = rng.permutation(len(rows)), rng.permutation(NAMES), rng.normal(size=len(rows))

    regressor = nk.KNeighborsRegressor(**settings)
    means = regressor.fit(rows, targets, masses).predict(queries)
    assert_array_equal(regressor.fit(rows[order], targets[order], masses[order]).predict(queries), means)

    if not has_twin_classes(rows, labels, masses):
        plain = nk.KNeighborsClassifier(**settings, class_weight=class_weight).fit(rows, labels, masses)
        other = nk.KNeighborsClassifier(**settings, class_weight=class_weight)
        other.fit(rows[order], names[labels[order]], masses[order])
        assert_array_equal(other.predict(queries), names[plain.predict(queries)])
        columns = np.searchsorted(other.classes_, names[plain.classes_])
        assert_array_equal(other.predict_proba(queries)[:, columns], plain.predict_proba(queries))


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_equals_refitting(rng, copies, weighted):
    rows, labels = rng.integers(0, 30 // copies + 2, (120, 1)), np.arange(120) % 3
    masses, targets = rng.integers(1, 3, 120) if weighted else np.ones(120), rng.normal(size=120)
    for model, y in (nk.KNeighborsClassifier(4), labels), (nk.KNeighborsRegressor(4), targets):
        refitted = []
        for row in range(120):
            rest = np.arange(120) != row
            refitted.extend(model.fit(rows[rest], y[rest], masses[rest]).predict(rows[[row]]))
        assert_allclose(model.fit(rows, y, masses).predict(None), refitted, atol=1e-14)


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_to_the_nearer_class_then_the_larger(names):
    first, second = names
    assert nk.KNeighborsClassifier(2).fit([[1], [9]], names).predict([[2]]) == first
    assert nk.KNeighborsClassifier(2).fit([[1], [3], [50]], [first, second, second]).predict([[2]]) == second


def test_a_perfect_tie_still_ignores_names_and_order():
    winners = set()
    for rows, names in ([-1, 1], "ab"), ([-1, 1], "ba"), ([1, -1], "ab"), ([1, -1], "ba"):
        model = nk.KNeighborsClassifier(2).fit(np.c_[rows], list(names))
        winners.add(rows[names.index(model.predict([[0]])[0])])
    assert len(winners) == 1


@pytest.mark.parametrize("levels", [2, 9])
def test_first_takes_the_lowest_rows_and_the_first_class(rng, levels):
    rows, labels, queries = (
        rng.integers(0, levels, (300, 2)),
        rng.integers(0, 3, 300),
        rng.integers(0, levels, (50, 2)),
    )
    _, indices = naive.nearest(naive.whole_number_distances(queries, rows), 4)
    votes = np.array([np.bincount(labels[near], minlength=3) for near in indices])
    model = nk.KNeighborsClassifier(4, ties="first").fit(rows, labels)
    assert_array_equal(model.predict_proba(queries), votes / 4)
    assert_array_equal(model.predict(queries), votes.argmax(axis=1))
    assert_allclose(
        nk.KNeighborsRegressor(4, ties="first").fit(rows, labels).predict(queries),
        labels[indices].mean(axis=1),
    )


@pytest.mark.parametrize("k", [1, 2])  # A tie in distance, then a tie in votes.
def test_random_is_even_seeded_and_blind_to_the_batch(k):
    rows, labels, queries = [[-1, 0], [1, 0]], [0, 1], np.c_[np.zeros(1000), np.arange(1000)]
    model = nk.KNeighborsClassifier(k, ties="random", random_state=1).fit(rows, labels)
    predictions = model.predict(queries)
    assert 0.44 < predictions.mean() < 0.56
    assert_array_equal(model.predict_proba(queries).argmax(axis=1), predictions)
    assert_array_equal(model.fit(rows, labels).predict(queries[::7]), predictions[::7])
    assert (model.set_params(random_state=2).fit(rows, labels).predict(queries) != predictions).any()


def test_abstaining():
    model = nk.KNeighborsClassifier(2, ties="abstain").fit([[0], [1], [4], [5]], [7, 7, 8, 8])
    assert model.predict([[0], [2.4], [5]]).tolist() == [7, None, 8]
    assert model.predict_proba([[2.4]]).tolist() == [[0.5, 0.5]]
    assert model.score([[0], [2.4]], [7, 7]) == 0.5


@given(elections())
def test_a_function_of_distance_equals_the_built_in_weighting(election):
    rows, labels, masses, queries, settings = election

    def inverse(distances):
        assert distances.shape[1] == settings["n_neighbors"] or (masses % 1).any()
        with np.errstate(divide="ignore"):
            return 1 / distances

    ours, theirs = (
        nk.KNeighborsClassifier(settings["n_neighbors"], weights=weights)
        .fit(rows, labels, masses)
        .predict_proba(queries)
        for weights in (inverse, "distance")
    )
    assert_allclose(ours, theirs, atol=1e-14)


def test_a_function_sees_sample_weights_as_copies(rng):
    rows, targets, counts = rng.normal(size=(60, 2)), rng.normal(size=60), rng.integers(0, 4, 60)
    model = nk.KNeighborsRegressor(3, weights=lambda distances: distances * 0 + [5, 2, 1])
    expected = model.fit(rows.repeat(counts, axis=0), targets.repeat(counts)).predict(rows)
    assert_allclose(model.fit(rows, targets, counts).predict(rows), expected)


@pytest.mark.parametrize("count", [30, 400])  # Single rows, then a pool.
def test_a_left_out_row_leaves_no_trace(count):
    rows, rest = np.zeros((count, 1)), np.ones(count - 1)
    model = nk.KNeighborsRegressor()
    assert model.fit(rows, np.r_[1e18, rest]).predict(None)[0] == 1
    assert model.fit(rows, np.r_[1, 0 * rest]).predict(None)[0] == 0
    assert model.fit(rows, np.r_[9, rest], np.r_[1e12, 1.1 * rest]).predict(None)[0] == 1


def test_leave_one_out_settles_perfect_ties_as_a_refit_does(rng):
    for _ in range(20):  # The left-out row's class is then as near and as large as the other.
        rows, labels = np.c_[[0, -1, 1, *rng.uniform(5, 9, 2)]], [0, 0, 1, 0, 1]
        model = nk.KNeighborsClassifier(2)
        assert model.fit(rows, labels).predict(None)[0] == model.fit(rows[1:], labels[1:]).predict(rows[:1])


def test_neighbours_that_agree_give_their_own_value(rng):
    model = nk.KNeighborsRegressor(7, weights="gaussian").fit(rng.normal(size=(99, 2)), np.full(99, 0.1))
    assert set(model.predict(None)) == {0.1}


@pytest.mark.parametrize(("value", "weight"), [(0.1, 1), (1e299, 1e10)])
def test_copies_that_agree_give_their_own_value(value, weight):
    for count in 48, 49:
        model = nk.KNeighborsRegressor(3).fit(np.zeros((count, 1)), np.full(count, value), weight)
        assert {*model.predict([[0]]), *model.predict(None)} == {value}
    model.fit(np.zeros((50, 1)), np.resize([value, 3 * value], 50), weight)
    assert_allclose(model.predict([[0]]), 2 * value)


def test_weights_that_fill_the_places_but_for_rounding():
    rows, targets, weights = np.c_[[*range(1, 11), 1000]], np.arange(11.0), [0.1] * 10 + [99]
    model = nk.KNeighborsRegressor(1, weights="triangular").fit(rows, targets, weights)
    assert_allclose(model.predict([[0]]), np.average(targets[:10], weights=1 - rows[:10, 0] / 20))


def test_tied_rows_share_weights_given_by_rank():
    model = nk.KNeighborsRegressor(3, weights=lambda distances: np.tile([6.0, 3.0, 1.0], (len(distances), 1)))
    model.fit([[-1], [1], [-2], [2]], [10, 20, 100, 300])
    assert_allclose(model.predict([[0]]), 0.45 * 10 + 0.45 * 20 + 0.05 * 100 + 0.05 * 300)


def test_exact_matches_take_the_whole_vote(rng):
    rows, targets = rng.normal(50, 10, (200, 20)), rng.normal(size=200)
    assert_array_equal(nk.KNeighborsRegressor(weights="distance").fit(rows, targets).predict(rows), targets)


def test_sample_weights_that_sum_to_one_are_relative(rng):
    rows, targets, weights = rng.normal(size=(50, 2)), rng.normal(size=50), rng.random(50)
    model = nk.KNeighborsRegressor()
    expected = model.fit(rows, targets, weights / weights.mean()).predict(rows)
    assert_allclose(model.fit(rows, targets, weights / weights.sum()).predict(rows), expected)
    assert_allclose(
        model.fit(rows, targets, np.full(50, 0.02)).predict(rows), model.fit(rows, targets).predict(rows)
    )


def test_weightless_rows_are_as_good_as_absent(rng):
    rows, labels = rng.normal(size=(900, 2)), rng.integers(0, 3, 900)
    kept, model = rng.random(900) < 0.02, nk.KNeighborsRegressor(weights="distance")
    assert_array_equal(
        model.fit(rows, labels, kept).predict(rows), model.fit(rows[kept], labels[kept]).predict(rows)
    )
    muted = nk.KNeighborsClassifier(class_weight={0: 0}).fit(rows, labels)
    assert_array_equal(
        muted.predict(rows), nk.KNeighborsClassifier().fit(rows[labels > 0], labels[labels > 0]).predict(rows)
    )


def test_class_weights_multiply_votes():
    rows, labels = np.c_[range(6)], list("aaabaa")
    weighted = nk.KNeighborsClassifier(4, class_weight={"b": 9}).fit(rows, labels)
    assert_allclose(weighted.predict_proba([[0]]), [[3 / 12, 9 / 12]])
    balanced = nk.KNeighborsClassifier(4, class_weight="balanced").fit(rows, labels)
    assert_allclose(balanced.predict_proba([[0]]), [[3 / 8, 5 / 8]])
