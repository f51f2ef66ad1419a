"""Every feature through every interface, at three sizes, beside what a user would otherwise write."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn import impute, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin as nk
from benchmarks import report
from benchmarks.commands import NEARKIN, PEER_SCRIPT
from benchmarks.recommending import by_implicit, by_nearkin
from benchmarks.timing import best_time

SHAPES = (100, 7), (10_000, 37), (1_000_000, 11)
_QUERIES = 1000
_PEERS_GIVE_UP = 100_000  # Where every row is a query, they take from minutes to days on a million.
_KS = [1, 3, 5, 9, 15]
_FORMS = {
    "array": np.asarray,
    "pandas": lambda rows: pd.DataFrame(rows).add_prefix("x"),
    "polars": lambda rows: pl.DataFrame(
        rows, [f"x{column}" for column in range(rows.shape[1])], orient="row"
    ),
}
_SCRIPT = """
import pandas as pd
from sklearn import impute, neighbors, preprocessing
X = pd.read_csv("{}.csv")
{}.to_csv("out.csv")
"""
_SCRIPTS = {
    "search rows.csv new.csv": (
        "rows",
        "pd.DataFrame(neighbors.NearestNeighbors(n_jobs=-1).fit(X)"
        ".kneighbors(pd.read_csv('new.csv'), 10)[1])",
    ),
    "outliers rows.csv": (
        "rows",
        "X[neighbors.LocalOutlierFactor(n_jobs=-1).fit_predict(preprocessing.scale(X)) < 0]",
    ),
    "impute holed.csv": ("holed", "pd.DataFrame(impute.KNNImputer().fit_transform(X))"),
}

Call = Callable[[], object]


def _table(rows: int, columns: int) -> SimpleNamespace:
    """Skewed, correlated columns, from a few hidden ones."""
    rng, count = np.random.default_rng(rows), rows + min(rows, _QUERIES)
    hidden = rng.normal(size=(count, columns // 3 + 1))
    values = np.tanh(hidden @ rng.normal(size=(hidden.shape[1], columns)) / 2) + rng.gamma(
        2, 0.05, (count, columns)
    )
    values = values.round(4)
    return SimpleNamespace(
        X=values[:rows],
        Q=values[rows:],
        holed=np.where(rng.random((rows, columns)) < 0.02, np.nan, values[:rows]),
        labels=np.digitize(hidden[:rows, 0] * hidden[:rows, 1], [-0.3, 0.3]),
        numbers=hidden[:rows, 0] ** 2 + hidden[:rows, 1],
        radius=np.median(np.partition(cdist(values[rows:][:20], values[:rows]), 20)[:, 19]),
        pairs=(rng.integers(0, rows // 20, rows), (rng.random(rows) ** 3 * (rows**0.75 + 9)).astype(int)),
    )


def _drop_ins(
    data: SimpleNamespace, form: Callable[[Any], Any]
) -> Iterator[tuple[str, Callable[[Any], object], bool]]:
    """Each takes the module to use. The flag says whether every row is a query."""
    X, Q, every = form(data.X), form(data.Q), {"n_jobs": -1}
    yield "`NearestNeighbors`", lambda lib: lib.NearestNeighbors(**every).fit(X).kneighbors(Q), False
    yield (
        "`KNeighborsClassifier`",
        lambda lib: lib.KNeighborsClassifier(**every).fit(X, data.labels).predict(Q),
        False,
    )
    yield (
        "`KNeighborsRegressor`",
        lambda lib: lib.KNeighborsRegressor(**every).fit(X, data.numbers).predict(Q),
        False,
    )
    within = {"radius": data.radius, "outlier_label": 0, **every}
    yield (
        "`RadiusNeighborsClassifier`",
        lambda lib: lib.RadiusNeighborsClassifier(**within).fit(X, data.labels).predict(Q),
        False,
    )
    yield "`KDTree`", lambda lib: lib.KDTree(X).query(Q, 5), False
    yield "`KDTree.query_radius`", lambda lib: lib.KDTree(X).query_radius(Q, data.radius), False
    yield "`KDTree.kernel_density`", lambda lib: lib.KDTree(X).kernel_density(Q, data.radius / 3), False
    yield "`kneighbors_graph`", lambda lib: lib.kneighbors_graph(X, 5, **every), True
    yield "`LocalOutlierFactor`", lambda lib: lib.LocalOutlierFactor(**every).fit_predict(X), True


def _in_python(data: SimpleNamespace, form: Callable[[Any], Any]) -> Iterator[tuple[str, Call, Call, bool]]:
    X, Q, holed = form(data.X), form(data.Q), form(data.holed)

    def grid(kind: type, y: np.ndarray) -> object:
        return (
            GridSearchCV(
                make_pipeline(StandardScaler(), kind(n_jobs=-1)),
                {f"{kind.__name__.lower()}__n_neighbors": _KS},
            )
            .fit(X, y)
            .predict(Q)
        )

    def lof() -> object:
        return make_pipeline(StandardScaler(), neighbors.LocalOutlierFactor(n_jobs=-1)).fit_predict(X)

    classify, regress = (
        partial(grid, neighbors.KNeighborsClassifier, data.labels),
        partial(grid, neighbors.KNeighborsRegressor, data.numbers),
    )
    yield (
        "`Index`, beside SciPy",
        lambda: nk.Index(X).search(Q),
        lambda: cKDTree(X, balanced_tree=False).query(Q, 10, workers=-1 if len(data.X) > 100 else 1),
        False,
    )
    for name, run, every_row in _drop_ins(data, form):
        yield name, partial(run, nk), partial(run, neighbors), every_row
    yield (
        "`tune`",
        lambda: nk.tune(nk.KNeighborsClassifier(), X, data.labels, n_neighbors=_KS),
        classify,
        True,
    )
    yield "`AutoClassifier`", lambda: nk.AutoClassifier().fit(X, data.labels).predict(Q), classify, True
    yield "`AutoRegressor`", lambda: nk.AutoRegressor().fit(X, data.numbers).predict(Q), regress, True
    yield "`OutlierDetector`", lambda: nk.OutlierDetector().fit_predict(X), lof, True
    few = form(data.holed[:_QUERIES])
    for name in "KNNImputer", "AutoImputer":
        kind = getattr(nk, name)
        yield (
            f"`{name}`",
            lambda kind=kind: kind().fit(holed).transform(few),
            lambda: impute.KNNImputer().fit(holed).transform(few),
            False,
        )


def _others(data: SimpleNamespace) -> Iterator[tuple[str, Call, Call, bool]]:
    X, Q = (sparse.csr_array(own * (own > 0.9)) for own in (data.X, data.Q))

    def search(lib: Any) -> object:
        return lib.NearestNeighbors(metric="cosine", n_jobs=-1).fit(X).kneighbors(Q)

    yield "`NearestNeighbors`, sparse", partial(search, nk), partial(search, neighbors), False
    yield (
        "`Recommender`, beside implicit",
        partial(by_nearkin, *data.pairs, 20),
        partial(by_implicit, *data.pairs, 20),
        False,
    )


def _on_files(data: SimpleNamespace) -> Iterator[tuple[str, Call, Call, bool]]:
    def run(*lines: list[str]) -> None:
        for line in lines:
            subprocess.run(line, check=True, capture_output=True)

    for name, rows in {"rows": data.X, "new": data.Q, "holed": data.holed}.items():
        _FORMS["polars"](rows).fill_nan(None).write_csv(f"{name}.csv")
    _FORMS["polars"](data.X).with_columns(target=data.labels).write_csv("train.csv")
    yield (
        "`read_table`, beside pandas",
        partial(nk.read_table, "train.csv"),
        partial(pd.read_csv, "train.csv"),
        False,
    )
    fit, predict = (
        [*NEARKIN, *["fit", "train.csv", "-t", "target", "-o", "m.nk"]],
        [*NEARKIN, *["predict", "m.nk", "new.csv", "-o", "out.csv"]],
    )
    yield (
        "`nearkin fit` and `predict`",
        partial(run, fit, predict),
        partial(run, [sys.executable, "-c", PEER_SCRIPT]),
        True,
    )
    for words, script in _SCRIPTS.items():
        ours, theirs = (
            [*NEARKIN, *words.split(), "-o", "out.csv"],
            [sys.executable, "-c", _SCRIPT.format(*script)],
        )
        yield (
            f"`nearkin {words.split()[0]}`",
            partial(run, ours),
            partial(run, theirs),
            not words.startswith("search"),
        )


def _seconds(call: Call) -> float:
    """The first turn may compile, so it counts only for work that is long beside that."""
    if (first := best_time(call)) > 15:
        return first
    second = best_time(call)
    return min(second, best_time(call, turns)) if (turns := min(int(0.3 / second), 30)) else second


def _cell(rows: int, cases: list[tuple[str, Call, Call, bool]]) -> str:
    """The time through the slowest interface, and the least speed-up through any."""
    ours = [_seconds(case[1]) for case in cases]
    text = f"{max(ours) * 1e3:,.0f}" if max(ours) >= 0.1 else f"{max(ours) * 1e3:.2g}"
    if cases[0][3] and rows > _PEERS_GIVE_UP:
        return text
    return f"{text} ({min(_seconds(case[2]) / own for case, own in zip(cases, ours, strict=False)):.1f}x)"


def measure(_: list[str]) -> str:
    warnings.simplefilter("ignore")
    lines: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for rows, columns in SHAPES:
            data = _table(rows, columns)
            # At a million rows the work dwarfs a frame's conversion, so one kind of frame stands for all.
            forms = [_FORMS["pandas"]] if rows > _PEERS_GIVE_UP else _FORMS.values()
            alike = zip(*(_in_python(data, form) for form in forms), strict=True)
            for cases in [*alike, *zip(_others(data)), *zip(_on_files(data))]:
                lines.setdefault(cases[0][0], []).append(_cell(rows, cases))
                print(rows, cases[0][0], lines[cases[0][0]][-1], file=sys.stderr, flush=True)
    header = ["milliseconds (speed-up)", *(f"{rows:,} x {columns}" for rows, columns in SHAPES)]
    return report.grid([header, *([name, *cells] for name, cells in lines.items())])


def _cold_cases() -> list[tuple[str, Call, Call, bool]]:
    data = _table(*SHAPES[1])
    return [*_in_python(data, _FORMS["pandas"]), *_others(data), *_on_files(data)]


def _first_call(number: int, side: int) -> float:
    warnings.simplefilter("ignore")
    return best_time(_cold_cases()[number][side])


def cold(_: list[str]) -> str:
    """The first call in a new process, with an empty cache of kernels and then with a full one."""
    lines = [["10,000 x 37, from pandas", "first ever, s", "first in a process, ms", "the peer's, ms"]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for number, (name, *_) in enumerate(_cold_cases()):
            os.environ["NUMBA_CACHE_DIR"], seconds = os.path.join(folder, str(number)), []
            for side in 1, 1, 2:
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds.append(fresh.submit(_first_call, number, side).result())
            lines.append([name, f"{seconds[0]:.1f}", *(f"{own * 1e3:,.0f}" for own in seconds[1:])])
            print(*lines[-1], file=sys.stderr, flush=True)
    return report.grid(lines)
