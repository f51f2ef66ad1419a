"""Which approximate index suits which rows. Each is imported when it is needed, since most never are."""

from enum import Enum, auto
from importlib import import_module

from nearkin.metrics import Metric
from nearkin.metrics.binary import DICE, HAMMING, JACCARD, ROGERS_TANIMOTO, SOKAL_SNEATH
from nearkin.search.approximate.shortcut import Shortcut

APPROXIMATE = ("kmeans", "graph", "lsh")
_FOR_IMAGES = {
    "kmeans": "cells.scan.Cells",
    "graph": "graph.scan.NavigableGraph",
    "lsh": "hashing.scan.ProjectionTables",
}
_FOR_POWERS = {"kmeans": "reranking.RerankedCells", "graph": "reranking.RerankedGraph"}


class Form(Enum):
    """How a store keeps its rows."""

    DENSE = auto()
    BITS = auto()
    SPARSE = auto()


def _home(algorithm: str, metric: Metric, form: Form | None) -> str | None:
    if form is Form.DENSE and metric.norm and (metric.norm == 2 or not metric.image_width):
        homes = _FOR_IMAGES if metric.norm == 2 else _FOR_POWERS
        return homes.get("kmeans" if algorithm == "auto" else algorithm)
    if algorithm not in ("auto", "lsh") or form not in (Form.BITS, Form.SPARSE):
        return None
    kind = metric.formula.kind if metric.binary else HAMMING if metric.counts_differences else None
    if kind in (JACCARD, DICE, SOKAL_SNEATH):  # Each of these rises with the others.
        return "hashing.scan.SetTables"
    return "hashing.scan.BitTables" if form is Form.BITS and kind in (HAMMING, ROGERS_TANIMOTO) else None


def shortcut_for(algorithm: str, metric: Metric, form: Form | None) -> type[Shortcut] | None:
    if not (home := _home(algorithm, metric, form)):
        return None
    module, _, name = home.rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), name)
