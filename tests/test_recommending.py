import datetime as dt
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk

FIXED = {
    "n_neighbors": 5,
    "based_on": "item",
    "similarity": "cosine",
    "weights": "similarity",
    "shrinkage": 0,
}
SIDES, SIMILARITIES = st.sampled_from(["item", "user"]), st.sampled_from(["cosine", "pearson", "jaccard"])


def likes_of(seed, shape=(25, 18), share=0.25):
    """Every user and item has one at least, so that ids are positions."""
    likes, places = np.random.default_rng(seed).random(shape) < share, np.arange(max(shape))
    likes[places % shape[0], places % shape[1]] = True
    return likes * 1.0


def similarities(rows, kind, shrinkage, min_support, rated=None):
    rated = rows != 0 if rated is None else rated
    shared, sizes = (rated * 1.0) @ rated.T, rated.sum(axis=1)
    rows = rows - rows.mean(axis=1, keepdims=True) if kind == "pearson" else rows
    with np.errstate(all="ignore"):
        plain = rows @ rows.T / np.outer(*[np.linalg.norm(rows, axis=1)] * 2)
        plain = shared / (sizes + sizes[:, None] - shared) if kind == "jaccard" else plain
        table = np.nan_to_num(plain * shared / (shared + shrinkage)) * (shared >= min_support)
    return (table * (1 - np.eye(len(rows)))).round(12).clip(min=0)


def plain_scores(likes, n_neighbors, based_on, similarity, weights, shrinkage, min_support=1):
    rows = likes.T if based_on == "item" else likes
    table, graph = similarities(rows, similarity, shrinkage, min_support), np.zeros((len(rows), len(rows)))
    for number, own in enumerate(table):
        near = np.argsort(-own, kind="stable")[: min(n_neighbors, np.count_nonzero(own))]
        gram = rows[near] @ rows[near].T
        joint = np.linalg.solve(gram + np.diag(shrinkage + gram.diagonal() / 2), rows[near] @ rows[number])
        graph[number, near] = joint / rows[number].sum() ** 0.1 if weights == "joint" else own[near]
    return graph @ likes if based_on == "user" else likes @ (graph.T if weights == "joint" else graph)


@given(
    st.integers(0, 999),
    SIDES,
    SIMILARITIES,
    st.sampled_from(["similarity", "joint"]),
    st.sampled_from([1, 4, 30, 99]),
    st.sampled_from([0, 3]),
    st.integers(1, 2),
)
def test_recommendations_are_those_of_dense_algebra(
    seed, based_on, similarity, weights, k, shrinkage, support
):
    likes = likes_of(seed, (25, 45))
    settings = dict(
        zip([*FIXED, "min_support"], [k, based_on, similarity, weights, shrinkage, support], strict=True)
    )
    model = nk.Recommender(**settings).fit(*likes.nonzero())
    found, slack = model.recommend(n=6), 5e-3 if weights == "joint" else 1e-5
    expected = np.where(likes, 0, plain_scores(likes, **settings)).clip(min=0)
    assert not likes[found.user, found.item].any()
    assert not found.duplicated(["user", "item"]).any()
    np.testing.assert_allclose(found.score, -np.sort(-expected)[:, :6].ravel(), atol=slack)
    np.testing.assert_allclose(found.score, expected[found.user, found.item], atol=slack)
    voted, reasons = found[~found.popular], model.explain(found.user, found.item, None)
    sums = reasons.groupby(["user", "item"]).contribution.sum()
    np.testing.assert_allclose(sums[list(zip(voted.user, voted.item, strict=True))], voted.score, atol=1e-5)
    assert likes[reasons.user, reasons.because].all()


@given(st.integers(0, 999), SIDES, SIMILARITIES)
def test_similar_items_and_users(seed, side, similarity):
    likes = likes_of(seed)
    model = nk.Recommender(**FIXED | {"similarity": similarity, "shrinkage": 2}).fit(*likes.nonzero())
    table = similarities(likes.T if side == "item" else likes, similarity, 2, 1)
    found = getattr(model, f"similar_{side}s")(3, 4)
    assert (
        found.similar.tolist()
        == np.argsort(-table[3], kind="stable")[: min(4, np.count_nonzero(table[3]))].tolist()
    )
    np.testing.assert_allclose(found.similarity, table[3, found.similar])


@given(st.integers(0, 999), SIDES, SIMILARITIES)
def test_a_rating_is_a_baseline_plus_the_neighbours_departures(seed, based_on, similarity):
    rated = likes_of(seed, (12, 10), 0.5) > 0
    ratings = np.random.default_rng(seed).uniform(1, 5, rated.shape) * rated
    mean, users, items = ratings[rated].mean(), np.zeros((12, 1)), np.zeros(10)
    for _ in range(10):
        items = ((ratings - mean - users) * rated).sum(axis=0) / (rated.sum(axis=0) + 5)
        users = (((ratings - mean - items) * rated).sum(axis=1) / (rated.sum(axis=1) + 8))[:, None]
    turn = np.transpose if based_on == "item" else np.asarray
    baseline, known = mean + users + items, turn(rated)
    departures, k = turn((ratings - baseline) * rated), 99 if similarity == "jaccard" else 3
    values = departures if similarity == "pearson" else turn(ratings)
    table = similarities(values, similarity.replace("pearson", "cosine"), 5, 1, known)
    votes = table[:, :, None] * known  # Who asks, who votes, and on what.
    votes *= (-votes).argsort(axis=1).argsort(axis=1) < k
    expected = baseline + turn((votes * departures).sum(axis=1) / (votes.sum(axis=1) + 3 / 15))
    settings = FIXED | {"n_neighbors": k, "based_on": based_on, "similarity": similarity, "shrinkage": 5}
    model = nk.Recommender(**settings).fit(*rated.nonzero(), ratings[rated])
    ours = model.predict(*np.indices(rated.shape).reshape(2, -1))
    np.testing.assert_allclose(ours, expected.ravel().clip(ratings[rated].min(), ratings.max()), atol=1e-5)
    assert model.predict("new", 3) == pytest.approx(mean + items[3])


def tastes(rng, users=300):
    """Six tastes of thirty items each, and a tail of items that one user alone gave five stars."""
    who = np.arange(users).repeat(12)
    what = who % 6 * 30 + rng.integers(0, 30, len(who))
    return (
        np.r_[who, :users],
        np.r_[what, 1000 : 1000 + users],
        np.r_[rng.integers(3, 6, len(who)), [5] * users],
    )


def test_defaults_find_the_tastes_and_not_the_items_with_one_rating(rng):
    model = nk.Recommender().fit(*tastes(rng))
    found = model.recommend()
    assert (found.item // 30 == found.user % 6).all()
    assert model.ranking_.score > 3 * model.ranking_.baseline


def test_row_order_batches_and_threads_have_no_say(rng):
    users, items, _ = tastes(rng)
    order = rng.permutation(len(users))
    for settings in {}, FIXED | {"n_neighbors": 40}, FIXED | {"based_on": "user"}:
        ours = nk.Recommender(**settings).fit(users, items)
        theirs = nk.Recommender(**settings, n_jobs=1).fit(users[order], items[order])
        pd.testing.assert_frame_equal(ours.recommend(), theirs.recommend(), check_exact=True)
        pd.testing.assert_frame_equal(ours.recommend(0), theirs.recommend()[:10], check_exact=True)


@pytest.mark.parametrize("based_on", ["item", "user"])
def test_a_new_user_gets_popular_items_or_those_of_their_history(rng, based_on):
    likes = likes_of(0)
    model = nk.Recommender(**FIXED | {"based_on": based_on}).fit(*likes.nonzero())
    found = model.recommend("new", 3)
    assert (found.item.tolist(), found.popular.all()) == (
        np.argsort(-likes.sum(axis=0), kind="stable")[:3].tolist(),
        True,
    )
    with pytest.warns(UserWarning, match="unknown items: 99"):
        found = model.recommend(history=[2, 5, 99], n=99, explain=2)
    assert (sorted(found.item), found.popular[0]) == (sorted({*range(18)} - {2, 5}), False)
    assert set(found.because_1[~found.popular]) <= {2, 5}
    assert found.because_1[found.popular].isna().all()


@pytest.mark.parametrize("weights", ["similarity", "joint"])
@pytest.mark.parametrize("based_on", ["item", "user"])
def test_added_interactions_count_at_once(rng, based_on, weights):
    users, items, _ = tastes(rng)
    settings = FIXED | {"n_neighbors": 30, "based_on": based_on, "weights": weights, "shrinkage": 5}
    model = nk.Recommender(**settings).fit(users, items)
    first = model.recommend(0).item[0]
    more = [0, 900, 900, *range(6, 240, 6)], [first, 31, 32, *[5000] * 39]
    found = model.add(*more).recommend([0, 900])
    assert {first, 5000} & set(found.item[:10]) == {5000}
    assert (found.item[10:] // 30 == 1).all()
    refitted = nk.Recommender(**settings).fit(np.r_[users, more[0]], np.r_[items, more[1]])
    pd.testing.assert_frame_equal(found[:10], refitted.recommend(0))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).recommend([0, 900]), found)


def test_the_last_of_a_repeated_pair_counts_and_zero_is_a_rating():
    users, items = list("aaabbbcc"), list("xyzxyzxx")
    model = nk.Recommender(**FIXED).fit(users, items, [5, 5, 0, 5, 4, 0, 0, 5])
    found = model.recommend("c")
    assert (found.item.tolist(), found.popular.tolist()) == (["y", "z"], [False, True])
    assert (model.predict("c", "z") < model.predict("c", "y"), len(model.recommend("a"))) == (True, 0)
    assert model.add(["c"], ["x"], [0]).recommend("c").popular.all()


def test_counts_are_all_likes_and_low_stars_are_not(rng):
    users, items, _ = tastes(rng)
    scales = {
        0: rng.zipf(2, len(users)),
        2.5: rng.integers(1, 6, len(users)),
        0.5: rng.integers(0, 2, len(users)),
    }
    assert [nk.Recommender(**FIXED).fit(users, items, own).liked_above_ for own in scales.values()] == list(
        scales
    )


@pytest.mark.parametrize(
    "spell",
    [
        str,
        float,
        lambda n: n + 2**63,
        lambda n: (n, "x"),
        lambda n: dt.date(2020, 1, 1 + n),
        lambda n: uuid.UUID(int=n),
        lambda n: n if n % 2 else f"id{n}",
    ],
)
def test_ids_of_any_type(spell):
    users, items = (own.tolist() for own in likes_of(0).nonzero())
    settings = FIXED | {"n_neighbors": 99}
    expected = nk.Recommender(**settings).fit(users, items).recommend(3, 2)
    found = nk.Recommender(**settings).fit([*map(spell, users)], [*map(spell, items)]).recommend(spell(3), 2)
    assert found.item.tolist() == [*map(spell, expected.item.tolist())]


def test_tuples_and_generators_are_lists_of_ids_and_long_ids_stay_whole():
    big = 2**60 + 1
    model = nk.Recommender().fit(*zip(*[(1, big), (1, 5), (2, big), (3, 7)], strict=True))
    assert model.recommend(history=(big, 5)).item.tolist() == [7]
    assert model.recommend((own for own in [2]), explain=1).because_1.tolist() == [big, None]


def test_series_give_frames_of_their_library():
    frame = pl.DataFrame({"user": list("aabbc"), "item": list("xyxyx")}).with_columns(
        pl.col("item").cast(pl.Categorical)
    )
    assert nk.Recommender().fit(frame["user"], frame["item"]).recommend("c")["item"].to_list() == ["y"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend("1"), r"no user '1' \(str\), but there is 1 \(int\)"),
        (lambda model: model.add([1], ["2"]), "no item '2'"),
        (lambda model: model.add([1], [2], [5]), "fitted without ratings"),
        (lambda model: model.predict(1, 2), "fitted without ratings"),
        (lambda model: model.similar_items(99), "knows no item 99"),
        (lambda model: model.fit([1, 2], [1]), "lengths are 2, 1"),
        (lambda model: model.fit([1, None], [1, 2]), "user is missing in 1 of the rows, first at position 1"),
        (lambda model: model.fit([1, 2], [1, 2], [3, np.nan]), "rating at position 1 is nan"),
        (lambda model: model.fit([], []), "no interactions"),
        (lambda model: nk.Recommender(similarity="dice").fit([1], [1]), "'jaccard'"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(call, message):
    model = nk.Recommender(**FIXED).fit(*likes_of(0).nonzero())
    before = model.recommend()
    with pytest.raises(ValueError, match=message):
        call(model)
    pd.testing.assert_frame_equal(model.recommend(), before)
