"""The jobs in which nearkin is its own peer."""

from functools import partial

import numpy as np

import nearkin as nk
from benchmarks.contenders import Calls
from benchmarks.datasets import Data
from benchmarks.report import OURS


def each_algorithm(data: Data, k: int, metric: str) -> Calls:
    """`auto` beside the named algorithms, less those that would take minutes."""
    (count, columns), queries = data.rows.shape, len(data.queries)
    scans = ["brute", "kmeans"] if count * queries < 2e10 else []
    trees = (
        ["kd_tree", "ball_tree", "orthtree"]
        if columns <= 16
        else ["kd_tree"]
        if count * columns < 5e6
        else []
    )

    def search(algorithm: str) -> np.ndarray:
        return nk.Index(data.rows, metric, algorithm).search(data.queries, k).indices

    return {OURS: partial(search, "auto")} | {name: partial(search, name) for name in scans + trees}
