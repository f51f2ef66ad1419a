"""`AutoClassifier`, `AutoRegressor` and `tune` beside what scikit-learn users run today."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin as nk
from benchmarks import datasets
from benchmarks.timing import best_time

NAMES = [
    "abalone",
    "adult",
    "airfoil",
    "bank_marketing",
    "bike_sharing",
    "california_housing",
    "credit_g",
    "diamonds",
    "hypothyroid",
    "ionosphere",
    "letter",
    "magic",
    "penguins",
    "phoneme",
    "shuttle",
    "titanic",
]
GRID = {"n_neighbors": [1, 3, 5, 7, 11, 15, 21, 31], "weights": ["uniform", "distance"]}


def _encoder() -> object:
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def _read(name: str, folders: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    datasets.FOLDERS[:0] = map(Path, folders)
    frame = pd.read_parquet(datasets.find(f"{name}.parquet"))
    target = frame.pop("target")
    return frame, target.to_numpy() if target.dtype.kind == "f" else pd.factorize(target)[0]


def _split(frame: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, float]:
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 4])
    known, new, truths, numeric = frame.iloc[train], frame.iloc[test], y[test], y.dtype.kind == "f"
    encoder = _encoder().fit(known)
    rows, queries = encoder.transform(known), encoder.transform(new)
    ours = nk.AutoRegressor() if numeric else nk.AutoClassifier()
    forest = (ensemble.RandomForestRegressor if numeric else ensemble.RandomForestClassifier)(
        n_jobs=-1, random_state=0
    )
    plain = (nk.KNeighborsRegressor if numeric else nk.KNeighborsClassifier)(ties="first")
    tuned = nk.tune(plain, rows, y[train], metrics=["manhattan", "euclidean"], cv=5, **GRID).best_estimator_
    figures = {
        "fit": best_time(partial(ours.fit, known, y[train])),
        "forest fit": best_time(partial(forest.fit, rows, y[train])),
    }
    answers = {"kNN": tuned.predict(queries), "forest": forest.predict(queries), "nearkin": ours.predict(new)}
    for name, own in answers.items():
        figures[name] = np.sqrt(np.mean((own - truths) ** 2)) if numeric else np.mean(own != truths)
    figures |= {
        "reported": ours.report_.score,
        "tested": ours.score(new, truths),
        "error": ours.report_.standard_error,
    }
    if numeric:
        low, high = ours.predict_interval(new, 0.9).T
        quartiles = np.array_split(((low <= truths) & (truths <= high))[np.argsort(answers["nearkin"])], 4)
        figures |= {f"quartile {number}": own.mean() for number, own in enumerate(quartiles)}
        figures["width"] = np.mean(high - low) / 2 / np.quantile(np.abs(ours.report_.residuals), 0.9)
    return figures


def _accuracy_lines(folders: list[str]) -> Iterator[list[str]]:
    yield [
        "table",
        "rows",
        "kNN",
        "forest",
        "nearkin",
        "of kNN",
        "of forest",
        "forest fit, s",
        "nearkin fit, s",
        "reported score",
        "test score",
    ]
    ratios, intervals = (
        [],
        [["90% intervals", "cover in the worst quartile", "mean width, of a constant one's"]],
    )
    for name in NAMES:
        frame, y = _read(name, folders)
        splits = pd.DataFrame(
            [_split(frame, y, seed) for seed in range(10 if len(y) < 2000 else 5 if len(y) < 6000 else 3)]
        )
        mean, least = splits.mean(), splits.min()
        ratios.append(mean["nearkin"] / mean[["kNN", "forest"]].to_numpy())
        yield [
            name,
            f"{len(y):,}",
            *(
                f"{mean[own]:.4g}" if mean[own] < 1e4 else f"{mean[own]:,.0f}"
                for own in ("kNN", "forest", "nearkin")
            ),
            *(f"{own:.2f}" for own in (*ratios[-1], least["forest fit"], least["fit"])),
            f"{mean['reported']:.3f} ± {mean['error']:.3f}",
            f"{mean['tested']:.3f}",
        ]
        if "width" in mean:
            intervals.append([name, f"{mean.filter(like='quartile').min():.1%}", f"{mean['width']:.2f}"])
    yield [
        "geometric mean",
        *[""] * 4,
        *(f"**{own:.2f}**" for own in np.exp(np.log(ratios).mean(axis=0))),
        *[""] * 4,
    ]
    yield from [[], *intervals]


def accuracy(folders: list[str]) -> str:
    text, is_header = [], True
    for cells in _accuracy_lines(folders):
        text.append(f"| {' | '.join(cells)} |" if cells else "")
        text += ["| --- |" + " ---: |" * (len(cells) - 1)] * is_header
        is_header = not cells
    return "\n".join(text)


def _mixed(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten numbers and two categories, of which half matter."""
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(rows, 10)), random.integers(0, 6, (rows, 2))
    signal = (
        np.sin(2 * numbers[:, 0])
        + numbers[:, 1] * numbers[:, 2]
        + numbers[:, 3:5].sum(axis=1) / 2
        + kinds[:, 0] % 3
    )
    frame = (
        pd.DataFrame(numbers)
        .add_prefix("x")
        .assign(a=np.array(list("abcdef"))[kinds[:, 0]], b=kinds[:, 1].astype(str))
    )
    return frame, (signal + random.normal(0, 0.3, rows) > 1).astype(int)


def speed(folders: list[str]) -> dict[str, str]:
    figures = {}
    nk.AutoClassifier().fit(*_mixed(20_000))
    for rows in 100_000, 1_000_000:
        frame, y = _mixed(rows)
        ours = best_time(partial(nk.AutoClassifier().fit, frame, y), 2)
        forest = best_time(
            partial(ensemble.RandomForestClassifier(n_jobs=-1).fit, _encoder().fit_transform(frame), y)
        )
        figures[f"`fit`, {rows:,} rows of 10 numbers and 2 categories"] = (
            f"{ours:.2f} s, against the forest's {forest:.1f} s"
        )
    grid = {"n_neighbors": range(1, 51), "weights": GRID["weights"]}
    for name in "phoneme", "bike_sharing", "magic":
        frame, y = _read(name, folders)
        rows = _encoder().fit_transform(frame)
        kind = "KNeighborsRegressor" if y.dtype.kind == "f" else "KNeighborsClassifier"
        ours = best_time(partial(nk.tune, getattr(nk, kind)(), rows, y, cv=5, **grid), 7)
        searches = (GridSearchCV(getattr(neighbors, kind)(), grid, cv=5, n_jobs=own) for own in (None, -1))
        default, parallel = (
            best_time(partial(own.fit, rows, y), 1 + (len(y) < 6000)) / ours for own in searches
        )
        figures[f"`tune`, 5 folds, k to 50, 2 weightings, {name}"] = (
            f"{ours * 1e3:.0f} ms, {default:.0f} times `GridSearchCV`'s speed "
            f"({parallel:.0f} with `n_jobs=-1`)"
        )
    for name in "penguins", "adult":
        frame, y = _read(name, folders)
        models = nk.AutoClassifier(), make_pipeline(_encoder(), neighbors.KNeighborsClassifier())
        ours, theirs = (
            best_time(partial(model.fit(frame, y).predict, frame.iloc[[5]]), 200) for model in models
        )
        figures[f"one-row `predict` from pandas, {name}"] = (
            f"{ours * 1e6:.0f} µs, {ours / theirs:.2f} of a Pipeline's time"
        )
    return figures
