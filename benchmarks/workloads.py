"""The rows of the benchmark, in groups. Add a row here and it is timed, checked and reported."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import answers, contenders, datasets, ourselves, specialists
from benchmarks.datasets import Data


class Workload(NamedTuple):
    name: str
    load: Callable[[], Data]
    job: Callable[[Data, int, str], contenders.Calls] = contenders.search
    k: int = 10
    metric: str = "euclidean"
    dtype: str = "float32"
    check: Callable[..., list[bool]] | None = answers.neighbours


CORE = [
    Workload("normal", datasets.normal(100_000, 16, 5000)),
    Workload("normal", datasets.normal(100_000, 32, 5000)),
    Workload("normal", datasets.normal(100_000, 128, 5000)),
    Workload("normal", datasets.normal(50_000, 768, 2000)),
    Workload("MiniLM", datasets.minilm),
    Workload("Fashion-MNIST", datasets.fashion_mnist),
    Workload("letter", datasets.table("letter", 4000)),
    Workload("adult", datasets.table("adult", 10_000)),
]
AWKWARD = [
    Workload("Student's t, 2 degrees", datasets.student(100_000, 32, 5000)),
    Workload("log-normal", datasets.lognormal(100_000, 64, 5000)),
    Workload("one-hot", datasets.one_hot(100_000, 100, 5000)),
    Workload("one-hot", datasets.one_hot(100_000, 30, 5000)),
    Workload(
        "one-hot, classifying", datasets.one_hot(100_000, 30, 5000), contenders.classify, check=answers.labels
    ),
    Workload("tight, far clusters", datasets.far_clusters(100_000, 32, 5000)),
    Workload("MiniLM, cosine", datasets.minilm, metric="cosine"),
]
LOSSES = [
    Workload("normal", datasets.normal(2000, 5000, 500)),
    Workload("normal", datasets.normal(500_000, 64, 50)),
    Workload("normal, k = 5000", datasets.normal(5000, 32, 500), k=5000),
]
_tree = partial(Workload, job=specialists.tree_search)
_self = partial(Workload, job=specialists.self_search, check=answers.other_rows)
_radius = partial(Workload, job=specialists.radius_search, check=answers.rows_in_radius, k=20)
FEW_COLUMNS = [
    _tree("uniform", datasets.uniform(1_000_000, 2, 1_000_000)),
    _tree("uniform", datasets.uniform(1_000_000, 3, 1_000_000)),
    _tree("uniform", datasets.uniform(20_000, 3, 20_000)),
    _tree("uniform", datasets.uniform(500_000, 5, 100_000)),
    _tree("uniform", datasets.uniform(250_000, 8, 50_000)),
    _tree("clustered", datasets.blobs(500_000, 3, 200_000)),
    _tree("clustered", datasets.blobs(250_000, 8, 50_000)),
    _tree("bunny, ordered queries, k = 1", datasets.bunny, k=1),
    _self("self-search, bunny", datasets.own_queries(datasets.bunny)),
    _self("self-search, uniform", datasets.own_queries(datasets.uniform(500_000, 3, 1))),
    _radius("radius of 20 rows, bunny", datasets.bunny),
    _radius("radius of 20 rows, uniform", datasets.uniform(500_000, 3, 200_000)),
]
BUILDS = [FEW_COLUMNS[row]._replace(job=specialists.tree_build, check=None) for row in (1, 4, 5, 7)]
BUILDS[-1] = BUILDS[-1]._replace(name="bunny")
OTHER_METRICS = [
    *(
        Workload(f"{title}, {name}", load, specialists.minkowski_search, metric=metric)
        for title, metric in (("Manhattan", "manhattan"), ("Chebyshev", "chebyshev"), ("p = 3", "minkowski"))
        for name, load in (
            (
                "Fashion-MNIST",
                datasets.few_queries(datasets.fashion_mnist, 1000 if metric == "manhattan" else 50),
            ),
            ("normal", datasets.normal(100_000, 32, 1000 if metric == "manhattan" else 250)),
        )
    ),
    Workload(
        "Hamming, built index",
        datasets.bits(500_000, 256, 2000),
        specialists.hamming_search,
        metric="hamming",
        dtype="bool",
    ),
    *(
        Workload(
            f"cosine, {name}",
            datasets.text(*grams),
            specialists.sparse_search,
            check=answers.rough_neighbours,
        )
        for name, grams in (("words and pairs", ("word", 1, 2)), ("3 to 5 characters", ("char_wb", 3, 5)))
    ),
    Workload(
        "haversine, places",
        datasets.places,
        specialists.haversine_search,
        metric="haversine",
        dtype="float64",
    ),
]
REAL = [
    *CORE[4:],
    Workload("shuttle", datasets.table("shuttle", 10_000)),
    Workload("bike sharing", datasets.table("bike_sharing", 3500)),
    Workload("diamonds", datasets.table("diamonds", 10_000)),
    Workload("magic", datasets.table("magic", 4000)),
]
EUCLIDEAN = [row for row in CORE[:4] + REAL + AWKWARD + FEW_COLUMNS[:8] if row.check is answers.neighbours]


def _core(**changes: object) -> list[Workload]:
    return [workload._replace(**changes) for workload in CORE]


GROUPS = {
    "k10": ("Search, k = 10", CORE),
    "classify": ("Classification, k = 10", _core(job=contenders.classify, check=answers.labels)),
    "real": ("Real data, k = 10", [row._replace(job=specialists.search_beside_all) for row in REAL]),
    "trees": ("Few columns, k = 10", FEW_COLUMNS),
    "tree-builds": ("Building a tree", BUILDS),
    "metrics": ("Other metrics, k = 10", OTHER_METRICS),
    "auto": (
        "`auto` (as nearkin) beside each algorithm, k = 10",
        [row._replace(job=ourselves.each_algorithm) for row in EUCLIDEAN],
    ),
    "k1": ("Search, k = 1", _core(k=1)),
    "k100": ("Search, k = 100", _core(k=100)),
    "float64": ("Search, k = 10, nearkin given float64", _core(dtype="float64")),
    "awkward": ("Other data, k = 10", AWKWARD),
    "single": ("One query on a built index, k = 10", _core(job=contenders.search_singly)),
    "one-row": (
        "One-row predict, k = 5",
        [
            Workload(
                "normal",
                datasets.normal(10_000, 20, 1000),
                contenders.classify_singly,
                k=5,
                check=answers.labels,
            )
        ],
    ),
    "hard": ("Where nearkin gains least", LOSSES),
    "avx2": ("Search, k = 10, limited to AVX2", CORE),
}
