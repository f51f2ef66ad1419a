"""The imputers beside scikit-learn's."""

import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import impute

import nearkin as nk
from benchmarks import datasets, report
from benchmarks.tables import NAMES
from benchmarks.timing import best_time

_MOST_ROWS = 5000


def _by_peer(frame: pd.DataFrame) -> pd.DataFrame:
    """Standardised numbers and one-hot categories, of which the likeliest is taken."""
    numbers = frame.select_dtypes("number")
    means, spreads = numbers.mean(), numbers.std().replace(0, 1)
    parts = {
        name: pd.get_dummies(own, dtype=float).mask(own.isna(), axis=0)
        for name, own in frame.items()
        if name not in numbers
    }
    wide = pd.concat({"": (numbers - means) / spreads, **parts}, axis=1)
    wide[:] = impute.KNNImputer().fit_transform(wide.to_numpy())
    return (wide[""] * spreads + means).assign(**{name: wide[name].idxmax(axis=1) for name in parts})


def _errors(whole: pd.DataFrame, filled: pd.DataFrame, hidden: pd.DataFrame) -> tuple[float, float]:
    """The root mean square in standard deviations, and the share of wrong categories."""
    numeric = whole.select_dtypes("number").columns
    squares = ((filled[numeric] - whole[numeric]) / whole[numeric].std())[hidden[numeric]] ** 2
    words = whole.columns.difference(numeric)
    wrong = (filled[words] != whole[words]).astype(float)[hidden[words]]
    return squares.mean().mean() ** 0.5, wrong.mean().mean()


def _accuracy() -> str:
    lines = [["table", "numbers: scikit-learn", "`AutoImputer`", "categories: scikit-learn", "`AutoImputer`"]]
    wins = 0
    for name in NAMES:
        whole = pd.read_parquet(datasets.find(f"{name}.parquet")).drop(columns="target")
        whole = whole.sample(min(len(whole), _MOST_ROWS), random_state=1, ignore_index=True)
        whole = whole.loc[:, whole.nunique() > 1]
        hidden = whole.notna() & (np.random.default_rng(1).random(whole.shape) < 0.1)
        theirs, ours = (
            _errors(whole, fill(whole.mask(hidden)), hidden)
            for fill in (_by_peer, nk.AutoImputer().fit_transform)
        )
        wins += ours[0] < theirs[0] and not ours[1] >= theirs[1]
        lines.append(
            [
                name,
                *(f"{own:.3f}".replace("nan", "") for pair in zip(theirs, ours, strict=True) for own in pair),
            ]
        )
    return report.grid([*lines, [f"lower in every error on {wins} of {len(NAMES)}", "", "", "", ""]])


def measure(folders: list[str]) -> str:
    datasets.FOLDERS[:0] = map(Path, folders)
    accuracy, rng = _accuracy(), np.random.default_rng(0)
    X = np.where(rng.random((50_000, 20)) < 0.1, np.nan, rng.normal(size=(50_000, 20)))
    theirs = best_time(partial(impute.KNNImputer().fit_transform, X))
    figures = {"scikit-learn's, 50,000 x 20 with a tenth missing": f"{theirs:.0f} s"}
    for kind in nk.KNNImputer, nk.AutoImputer:
        ours = best_time(partial(kind().fit_transform, X), 3)
        tracemalloc.start()
        kind().fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        figures[f"`{kind.__name__}`"] = (
            f"{ours:.2f} s ({theirs / ours:.0f}x), with at most {peak:.0f} MB allocated"
        )
    return f"{accuracy}\n\n{report.figures(figures)}"
