"""What repeated rows cost, and what changing an index costs."""

from functools import partial

import numpy as np

import nearkin as nk
from benchmarks.timing import best_time

ROWS, QUERIES, ADDED = 1_000_000, 2000, 20_000


_best = partial(best_time, turns=4)


def _classify(rows: np.ndarray, labels: np.ndarray) -> None:
    nk.KNeighborsClassifier(10).fit(rows, labels).predict(rows[:QUERIES])


def _rebuild(rows: np.ndarray) -> nk.Index:
    """Enough queries that `auto` builds its index."""
    (index := nk.Index(rows)).search(rows[:64])
    return index


def _add_singly(index: nk.Index, rows: np.ndarray) -> None:
    for row in range(ADDED):
        index.add(rows[row : row + 1])
        if row % 1000 == 999:  # A search makes the index store what has been added.
            index.search(rows[:1])


def measure() -> dict[str, str]:
    random, figures = np.random.default_rng(0), {}
    labels = random.integers(0, 3, ROWS)
    for columns in 3, 32:
        rows, new = (random.standard_normal((count, columns), np.float32) for count in (ROWS, ADDED))
        repeated = rows[random.integers(0, 24, ROWS)]
        few, many = (_best(partial(_classify, given, labels)) * 1e3 for given in (repeated, rows))
        figures[f"fit and {QUERIES:,} predictions, 1M x {columns}, 24 distinct rows"] = (
            f"{few:.0f} ms, against {many:.0f} ms with all distinct"
        )
        rebuild, each = (
            _best(partial(_rebuild, rows)),
            _best(partial(_add_singly, _rebuild(rows), new)) / ADDED,
        )
        figures[f"adding one row to 1M x {columns}"] = (
            f"{each * 1e6:.1f} µs, or 1 / {rebuild / each:,.0f} of a rebuild"
        )
    return figures
