"""Curves of recall against speed on dense vectors, and the figures at a recall of 0.95."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import nearkin as nk
from benchmarks import datasets, report
from benchmarks.approximate import peers
from benchmarks.approximate.peers import K, Search
from benchmarks.timing import best_time

SETS = {
    "MiniLM": datasets.minilm,
    "Fashion-MNIST": datasets.fashion_mnist,
    "patches": datasets.patches(10**6),
}
ALGORITHMS = "kmeans", "graph", "lsh"
ASKED = 0.9, 0.95, 0.99
CHART = Path(__file__).parents[2] / "docs" / "recall.svg"
_CHECKED, _SINGLY = 3000, 2000


class Point(NamedTuple):
    recall: float
    per_second: float


class Results(NamedTuple):
    curves: dict[str, list[list[Point]]]
    builds: dict[str, list[float]]
    singly: dict[str, list[float]]  # Seconds for one query, at a recall of 0.95.


def _timed(build: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    built = build()
    return time.perf_counter() - start, built


def _one_at_a_time(search: Search, queries: np.ndarray) -> float:
    rows = list(queries[:_SINGLY, None])
    return best_time(lambda: [search(row) for row in rows], 3) / len(rows)


def _meter(rows: np.ndarray, queries: np.ndarray) -> Callable[[Search], Point]:
    """A row that is as near as the k-th true neighbour counts as one."""
    true = nk.Index(rows).search(queries[:_CHECKED], K)

    def measure(search: Search) -> Point:
        seconds, ids = _timed(lambda: search(queries))
        ids = ids[:_CHECKED].astype(np.int64)
        right = (ids[:, :, None] == true.indices[:, None]).any(axis=2)
        query, place = np.nonzero(~right & (ids >= 0) & (ids < len(rows)))
        gaps = np.linalg.norm(rows[ids[query, place]] - queries[query].astype(np.float64), axis=1)
        right[query, place] = gaps <= true.distances[query, -1] * (1 + 1e-9)
        # The points that decide the figure at 0.95 get more turns.
        for _ in range(min(int(0.5 / seconds), 6) if 0.93 < right.mean() < 0.97 else seconds < 0.1):
            seconds = min(seconds, best_time(lambda: search(queries)))
        return Point(right.mean(), len(queries) / seconds)

    return measure


def _curve(
    built: peers.Built, variant: object, meter: Callable[[Search], Point]
) -> Iterator[tuple[Point, Search]]:
    last = 0.0
    for effort in built.efforts:
        point = meter(search := built.tuned(variant, effort))
        yield point, search
        if point.recall >= ASKED[-1] or (effort > 6 and point.recall - last < 0.002):
            return
        last = point.recall


def _run(rows: np.ndarray, queries: np.ndarray) -> Results:
    results, meter = Results(defaultdict(list), defaultdict(list), defaultdict(list)), _meter(rows, queries)

    def time_ours(algorithm: str) -> None:
        name, curve = f"nearkin {algorithm}", []
        nk.Index(rows[:20_000], algorithm=algorithm, recall=0.9).search(queries[:1])  # Loads the kernels.
        for recall in ASKED:
            seconds, index = _timed(partial(nk.Index, rows, algorithm=algorithm, recall=recall))
            curve.append(meter(lambda own, index=index: index.search(own, K).indices))
            if recall == 0.95:
                results.builds[name].append(seconds)
                results.singly[name].append(_one_at_a_time(index.search, queries))
        results.curves[name].append(curve)

    for algorithm in ALGORITHMS:
        time_ours(algorithm)
    for name, build in peers.builds(rows):
        seconds, built = _timed(build)
        results.builds[name].append(seconds)
        for variant in built.variants:
            results.curves[name].append(curve := [])
            for point, search in _curve(built, variant, meter):
                if name == "hnswlib" and point.recall >= 0.95 > max((own.recall for own in curve), default=0):
                    results.singly[name].append(_one_at_a_time(search, queries))
                curve.append(point)
    time_ours("kmeans")  # Again after the peers, in case the machine has drifted.
    exact = nk.Index(rows)
    results.curves["nearkin exact"].append([meter(lambda own: exact.search(own, K).indices)])
    return results


def _speed_at(recall: float, curves: list[list[Point]]) -> float:
    """The best of any curve, which may be read between two of its points."""
    speeds = [point.per_second for curve in curves for point in curve if point.recall >= recall]
    for low, high in (pair for curve in curves for pair in pairwise(curve)):
        if low.recall < recall < high.recall:
            speeds.append(np.interp(recall, *zip(low, high, strict=True)))
    return max(speeds, default=0.0)


def _table(measured: dict[str, Results]) -> str:
    def line(label: str, cell: Callable[[Results], str]) -> list[str]:
        return [label, *map(cell, measured.values())]

    def batch(name: str, own: Results) -> float:
        ours = name.startswith("nearkin") and name != "nearkin exact"
        return (
            max(curve[1].per_second for curve in own.curves[name])
            if ours
            else _speed_at(0.95, own.curves[name])
        )

    def ratio(own: Results) -> str:
        best = max(batch(name, own) for name in own.curves if not name.startswith("nearkin"))
        return f"**{batch('nearkin kmeans', own) / best:.1f}x**"

    first, ours = next(iter(measured.values())), [f"nearkin {name}" for name in ALGORITHMS]
    speeds = [line(name, lambda own, name=name: f"{batch(name, own) / 1e3:.3g}") for name in first.curves]
    recalls = [
        line(name, lambda own, name=name: ", ".join(f"{point.recall:.3f}" for point in own.curves[name][0]))
        for name in ours
    ]
    singly = [
        line(name, lambda own, name=name: f"{min(own.singly[name]) * 1e6:.3g}") for name in first.singly
    ]
    builds = [line(name, lambda own, name=name: f"{min(own.builds[name]):.3g}") for name in first.builds]
    tables = {
        "recall, asked for 0.9, 0.95 and 0.99": recalls,
        "thousand queries a second at 0.95": [*speeds, line("`kmeans` over the best peer", ratio)],
        "microseconds for one query at 0.95": singly,
        "seconds for the quickest build": builds,
    }
    return "\n\n".join(report.grid([[title, *measured], *lines]) for title, lines in tables.items())


def _chart(measured: dict[str, Results]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": report.OURS})
    figure, panels = plt.subplots(1, len(measured), figsize=(11, 4.6), layout="constrained", sharey=True)
    recalls = np.linspace(0.9, 0.99, 19)
    for axes, (title, results) in zip(panels, measured.items(), strict=True):
        for name, curves in results.curves.items():
            if name == "nearkin exact":
                axes.axhline(curves[0][0].per_second, color="grey", linestyle=":", label=name)
            elif name.startswith("nearkin"):
                best = [
                    max(points, key=lambda point: point.per_second) for points in zip(*curves, strict=True)
                ]
                axes.plot(*zip(*best, strict=True), "o-", linewidth=2.5, label=name)
            else:
                speeds = [_speed_at(recall, curves) or np.nan for recall in recalls]
                axes.plot(recalls, speeds, "--", linewidth=1.2, label=name)
        axes.set(title=title, xlabel="recall", yscale="log", xlim=(0.895, 1))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("queries a second (higher is faster)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(CHART, metadata={"Date": None})


def measure(folders: list[str], draw: bool = False) -> str:
    datasets.FOLDERS[:0] = map(Path, folders)
    measured = {name: _run(*load()[:2]) for name, load in SETS.items()}
    if draw:
        _chart(measured)
    return _table(measured)
