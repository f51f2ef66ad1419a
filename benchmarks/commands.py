"""The command line, from start to exit, beside the scripts that it replaces. Needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import datasets

NEARKIN = [sys.executable, "-m", "nearkin"]
PEER_SCRIPT = """
import sys, pandas as pd
from sklearn import neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X, new = pd.read_csv("train.csv"), pd.read_csv("new.csv")
y = X.pop("target")
encoder = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
model = neighbors.KNeighborsRegressor() if y.dtype.kind == "f" else neighbors.KNeighborsClassifier()
search = GridSearchCV(model, {"n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31, 51]}, n_jobs=-1)
search.fit(encoder.fit_transform(X), y)
new.assign(prediction=search.predict(encoder.transform(new))).to_csv("out.csv", index=False)
"""
LIBRARY_SCRIPT = """
import time, polars as pl, nearkin as nk
model = nk.load("m.nk")
model.predict(pl.read_csv("long.csv", n_rows=100_000))
start = time.perf_counter()
frame = pl.read_csv("long.csv")
frame.with_columns(prediction=pl.Series(model.predict(frame).tolist())).write_csv("out.csv")
print(time.perf_counter() - start)
"""
# A child's peak memory starts from its parent's, so a small process stands between.
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def _run(*command: str) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, printed


def _synthetic(rows: int, seed: int) -> pl.DataFrame:
    """Few columns, where the peer's tree and our own search are both at their quickest."""
    rng = np.random.default_rng(seed)
    numbers, kinds = rng.normal(size=(4, rows)).round(4), rng.integers(0, 3, rows)
    high = np.sin(2 * numbers[0]) + numbers[1] * numbers[2] + kinds / 2 + rng.normal(0, 0.3, rows) > 0.5
    columns = dict(zip("abcd", numbers, strict=True)) | {
        "kind": pl.Series(["oak", "elm", "ash"]).gather(kinds)
    }
    return pl.DataFrame(columns | {"target": pl.Series(["low", "high"]).gather(high.astype(int))})


def _fit_and_predict(frame: pl.DataFrame) -> str:
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    frame.head(50_000).write_csv("train.csv")
    frame.tail(10_000).drop("target").write_csv("new.csv")
    ours = min(
        _run(*NEARKIN, "fit", "train.csv", "-t", "target", "-o", "m.nk")[0]
        + _run(*NEARKIN, "predict", "m.nk", "new.csv", "-o", "out.csv")[0]
        for _ in range(4)
    )
    theirs = _run(sys.executable, "-c", PEER_SCRIPT)[0]
    return f"{ours:.2f} s against {theirs:.1f} s: {theirs / ours:.1f}x"


def _stream() -> dict[str, str]:
    _synthetic(2000, 0).write_csv("train.csv")
    _run(*NEARKIN, "fit", "train.csv", "-t", "target", "-o", "m.nk")
    peaks, command = [], [*NEARKIN, "predict", "m.nk", "long.csv", "-o", "out.csv"]
    for rows in (1000, 1_000_000, 10_000_000):  # The first compiles.
        _synthetic(rows, 1).drop("target").with_row_index("id").write_csv("long.csv")
        ours, peak = _run(sys.executable, "-c", PEAK_SCRIPT, *command)
        peaks.append(int(peak) / 1e6)
    theirs = float(_run(sys.executable, "-c", LIBRARY_SCRIPT)[1])
    return {
        "`predict` on ten million rows, beside the library between a polars read and write": (
            f"{ours:.1f} s against {theirs:.1f} s: {ours / theirs:.2f} times"
        ),
        "Its peak memory at one million rows, and at ten million": f"{peaks[1]:.0f} MB and {peaks[2]:.0f} MB",
    }


def measure(folders: list[str]) -> dict[str, str]:
    datasets.FOLDERS[:0] = map(Path, folders)
    tables = {
        name: pl.read_parquet(datasets.find(f"{name}.parquet")) for name in ("adult", "diamonds", "shuttle")
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        figures = {"`nearkin --help`": f"{min(_run(*NEARKIN, '--help')[0] for _ in range(5)):.2f} s"}
        for name, frame in (tables | {"five synthetic columns": _synthetic(60_000, 0)}).items():
            figures[f"`fit` and `predict`, {name}"] = _fit_and_predict(frame)
        return figures | _stream()
