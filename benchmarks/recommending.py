"""`Recommender` beside implicit, Surprise and EASE."""

import multiprocessing
import resource
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import nearkin as nk
from benchmarks import datasets, report
from benchmarks.timing import best_in_turns, best_time

FIXED = {"based_on": "item", "similarity": "cosine", "weights": "similarity", "shrinkage": 0}
_SPLITS = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def _matrix(users: np.ndarray, items: np.ndarray, shape: tuple[int, int] | None = None) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix((np.ones(len(users)), (users, items)), shape)
    matrix.data[:] = 1
    return matrix


def _ndcg(scores: np.ndarray, seen: np.ndarray, held: np.ndarray) -> float:
    top, counts = np.argsort(np.where(seen, np.inf, -scores), axis=1)[:, :10], held.sum(axis=1).astype(int)
    gains = np.take_along_axis(held, top, 1) @ _DISCOUNTS / _DISCOUNTS.cumsum()[np.minimum(counts, 10) - 1]
    return gains[counts > 0].mean()


def _ease(seen: np.ndarray, ridge: float) -> np.ndarray:
    """Steck (2019), through the users' smaller Gram matrix."""
    solved = np.linalg.solve(seen @ seen.T + ridge * np.eye(len(seen)), seen)
    diagonal = (seen * solved).sum(axis=0)
    return (seen @ seen.T @ solved - seen * diagonal) / (1 - diagonal)


def _ranking(users: np.ndarray, items: np.ndarray) -> dict[str, str]:
    from implicit import nearest_neighbours as implicit

    kinds = [implicit.CosineRecommender, implicit.TFIDFRecommender]
    kinds += [
        partial(implicit.BM25Recommender, K1=k1, B=b)
        for k1, b in ((1.2, 0.75), (1.2, 0.3), (0.5, 0.5), (3, 0.1))
    ]
    shape, gains = (users.max() + 1, items.max() + 1), defaultdict(lambda: defaultdict(list))
    for seed in range(_SPLITS):
        held = np.random.default_rng(100 + seed).random(len(users)) < 0.2
        known = _matrix(users[~held], items[~held], shape)
        score = partial(_ndcg, seen=known.toarray(), held=_matrix(users[held], items[held], shape).toarray())
        for number, kind in enumerate(kinds):
            for k in 50, 200, 500:
                (model := kind(K=k)).fit(known, show_progress=False)
                gains["implicit"][number, k].append(score((known @ model.similarity).toarray()))
        for ridge in 50, 100, 200, 400:
            gains["EASE"][ridge].append(score(_ease(known.toarray(), ridge)))
        found, ranks = nk.Recommender().fit(users[~held], items[~held]).recommend(), np.zeros(shape)
        ranks[found.user, found.item] = len(found) - found.index
        gains["nearkin"][0].append(score(ranks))
    best = {name: max(map(np.mean, own.values())) for name, own in gains.items()}
    return {
        f"nDCG@10, {name}": f"{own:.4f} ({own / best['implicit']:.2f} times implicit's)"
        for name, own in best.items()
    }


def _ratings(table: pd.DataFrame) -> dict[str, str]:
    import surprise

    held = np.random.default_rng(100).random(len(table)) < 0.2
    known, new = table[~held], table[held]
    training = surprise.Dataset.load_from_df(
        known, surprise.Reader(rating_scale=(0.5, 5))
    ).build_full_trainset()
    guesses = {
        "nearkin": nk.Recommender().fit(*(known[name] for name in known)).predict(new.userId, new.movieId)
    }
    for name, options in {
        "defaults": {},
        "items, Pearson": {"name": "pearson_baseline", "user_based": False},
    }.items():
        model = surprise.KNNBaseline(sim_options=options, verbose=False).fit(training)
        guesses[f"Surprise's `KNNBaseline` ({name})"] = [own.est for own in model.test(new.itertuples(False))]
    return {
        f"RMSE, {name}": f"{np.sqrt(np.mean((own - new.rating) ** 2)):.4f}" for name, own in guesses.items()
    }


def by_implicit(users: np.ndarray, items: np.ndarray, k: int) -> object:
    from implicit.nearest_neighbours import CosineRecommender

    warnings.simplefilter("ignore")
    (model := CosineRecommender(K=k)).fit(matrix := _matrix(users, items), show_progress=False)
    return model.recommend(np.arange(matrix.shape[0]), matrix, 10)


def by_nearkin(users: np.ndarray, items: np.ndarray, k: int | None) -> object:
    return (nk.Recommender(k, **FIXED) if k else nk.Recommender()).fit(users, items).recommend()


def _at_scale(run: object, shape: tuple[int, int], k: int | None) -> tuple[float, float]:
    """Seconds and peak gigabytes, on ten million draws from two power laws."""
    rng = np.random.default_rng(0)
    odds = [1 / (np.arange(size) + 10.0) ** power for size, power in zip(shape, (0.5, 0.9), strict=True)]
    users, items = (rng.choice(rng.permutation(len(own)), 10**7, p=own / own.sum()) for own in odds)
    run(users[:20_000], items[:20_000], k)
    seconds = best_time(partial(run, users, items, k))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def _alone(*arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as aside:
        return aside.submit(_at_scale, *arguments).result()


def measure(folders: list[str]) -> str:
    datasets.FOLDERS[:0] = map(Path, folders)
    warnings.simplefilter("ignore")
    table = pd.read_parquet(
        datasets.find("movielens_ratings.parquet"), columns=["userId", "movieId", "rating"]
    )
    users, items = (pd.factorize(table[name][table.rating >= 4])[0] for name in ("userId", "movieId"))
    lines = [
        ["`fit` and top ten for all, seconds", "implicit", "nearkin", "speed-up", "nearkin's peak memory"]
    ]
    for k in 20, 100:
        theirs, ours = best_in_turns([partial(run, users, items, k) for run in (by_implicit, by_nearkin)], 9)
        lines.append([f"MovieLens, k = {k}", f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.1f}x", ""])
    lines.append(
        [
            "the same, all left at `auto`",
            "",
            f"{best_time(partial(by_nearkin, users, items, None), 2):.1f}",
            "",
            "",
        ]
    )
    for shape, k in ((1_000_000, 100_000), 20), ((200_000, 50_000), 20), ((200_000, 50_000), 100):
        (theirs, _), (ours, peak) = (_alone(run, shape, k) for run in (by_implicit, by_nearkin))
        name = f"ten million, {shape[0]:,} users and {shape[1]:,} items, k = {k}"
        lines.append([name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x", f"{peak:.1f} GB"])
    ours, peak = _alone(by_nearkin, shape, None)
    lines.append(["the same, all left at `auto`", "", f"{ours:.0f}", "", f"{peak:.1f} GB"])
    return f"{report.figures(_ranking(users, items) | _ratings(table))}\n\n{report.grid(lines)}"
