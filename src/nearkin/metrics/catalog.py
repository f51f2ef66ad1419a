"""The metrics by name: their parameters, and what each allows."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nearkin.metrics import binary, inner_product, mahalanobis
from nearkin.metrics.cosine import Correlation, Cosine
from nearkin.metrics.gower import gower_formula
from nearkin.metrics.haversine import Haversine, check_places
from nearkin.metrics.minkowski import MAX_WEIGHT, Chebyshev, Euclidean, Manhattan, Minkowski
from nearkin.metrics.outside import RowFunction, check_distances
from nearkin.metrics.protocol import MAX_FACTOR, MAX_VALUE, Metric, Overlap
from nearkin.metrics.ratios import BrayCurtis, Canberra, NanEuclidean
from nearkin.metrics.terms import padded
from nearkin.runtime.jit import Array
from nearkin.simd.vector import LANES


def _numbers(value: object, name: str, shape: tuple[int, ...]) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"{name} must hold finite numbers in the shape {shape}, to match the columns of X; "
            f"it has dtype {array.dtype} and shape {array.shape}."
        )
    return array.astype(np.float64)


def _minkowski(width: int, p: Any = 2, w: object = None) -> Metric:
    if isinstance(p, bool) or not isinstance(p, numbers.Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0, but it is {p!r}.")
    p = float(p)
    if w is None and p == 2:
        return Metric(Euclidean(), norm=p, overlap=Overlap.COSINE, overlap_squares=True)
    if w is None and p == 1:
        return Metric(Manhattan(), norm=p, overlap=Overlap.MASS)
    if w is None and p == math.inf:
        return Metric(Chebyshev(), norm=p)
    if w is None:
        return Metric(Minkowski(p, np.ones(LANES), np.ones(LANES)), norm=p)
    weights = _numbers(w, "w", (width,))
    if weights.min() < 0 or weights.max() > MAX_WEIGHT ** min(p, 1):
        raise ValueError(f"Column weights must be from 0 to {MAX_WEIGHT ** min(p, 1):g}.")
    scales = weights ** (1 / p) * (weights > 0)
    formula = Minkowski(p, padded(weights), padded(scales))
    return Metric(formula, norm=p, image_width=width, scales=scales, largest=MAX_VALUE / max(scales.max(), 1))


def _seuclidean(width: int, V: object = None) -> Metric:
    if V is None:
        raise ValueError(
            "metric='seuclidean' needs the columns' variances: metric_params={'V': X.var(axis=0)}."
        )
    variances = _numbers(V, "V", (width,))
    if variances.min() < 1 / MAX_WEIGHT:
        raise ValueError(
            f"V must be at least {1 / MAX_WEIGHT:g}, but for column {variances.argmin()} it is "
            f"{variances.min():g}. Drop constant columns."
        )
    return _minkowski(width, 2, 1 / variances)


def _mahalanobis(width: int, V: Any = None, VI: Any = None) -> Metric:
    if V is None and VI is None:
        raise ValueError(
            "metric='mahalanobis' needs the covariance, as in metric_params={'V': numpy.cov(X.T)}, "
            "or its inverse VI."
        )
    name, matrix = ("V", V) if VI is None else ("VI", VI)
    formula = mahalanobis.from_matrix(
        _numbers(np.atleast_2d(matrix), name, (width, width)), name, name == "VI"
    )
    largest = MAX_VALUE / max(np.abs(formula.factor).sum(), 1)
    return Metric(formula, norm=2, image_width=width, sparse=False, largest=largest)


def _haversine(width: int) -> Metric:
    if width != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions, latitude and longitude, "
            f"but X has {width} columns."
        )
    return Metric(Haversine(), norm=2, image_width=3, sparse=False, check=check_places)


def _gower(width: int, ranges: object = None) -> Metric:
    if ranges is None:
        raise ValueError("metric='gower' needs a table's ranges. Use it with Index or an estimator.")
    spans = _numbers(ranges, "ranges", (width,))
    return Metric(gower_formula(spans), ranges=spans, sparse=False, missing=True)


def _inner_product(width: int) -> Metric:
    return Metric(
        inner_product.InnerProduct(width),
        norm=2,
        image_width=width + 1,
        for_rows=inner_product.for_rows,
        overlap=Overlap.COSINE,
        signed=True,
        largest=MAX_FACTOR,
    )


def _binary(kind: int, width: int) -> Metric:
    return Metric(binary.Binary(kind, width), overlap=Overlap.COUNT, binary=True)


# Each takes the number of columns, and then the metric's own parameters.
METRICS: dict[str, Callable[..., Metric]] = {
    **dict.fromkeys(["euclidean", "l2"], lambda width: _minkowski(width, 2)),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], lambda width: _minkowski(width, 1)),
    **dict.fromkeys(["chebyshev", "infinity"], lambda width: _minkowski(width, math.inf)),
    **dict.fromkeys(["minkowski", "p"], _minkowski),
    "sqeuclidean": lambda width: Metric(Euclidean(True), norm=2, overlap=Overlap.COSINE, largest=MAX_FACTOR),
    "seuclidean": _seuclidean,
    "mahalanobis": _mahalanobis,
    "cosine": lambda width: Metric(Cosine(), norm=2, image_width=width, overlap=Overlap.COSINE),
    "correlation": lambda width: Metric(Correlation(width), norm=2, image_width=width, sparse=False),
    "inner_product": _inner_product,
    "haversine": _haversine,
    "canberra": lambda width: Metric(Canberra()),
    "braycurtis": lambda width: Metric(BrayCurtis()),
    "nan_euclidean": lambda width: Metric(NanEuclidean(width), missing=True),
    "gower": _gower,
    "hamming": lambda width: Metric(binary.Hamming(width), overlap=Overlap.COUNT, counts_differences=True),
    "jaccard": partial(_binary, binary.JACCARD),
    "dice": partial(_binary, binary.DICE),
    **dict.fromkeys(["rogerstanimoto", "sokalmichener"], partial(_binary, binary.ROGERS_TANIMOTO)),
    "russellrao": partial(_binary, binary.RUSSELL_RAO),
    "sokalsneath": partial(_binary, binary.SOKAL_SNEATH),
    "yule": partial(_binary, binary.YULE),
    "precomputed": lambda width: Metric(None, compiled=False, check=check_distances),
    "pyfunc": lambda width, func=None, **keywords: _function(func, keywords),
}


def _function(function: object, keywords: dict[str, Any]) -> Metric:
    if not callable(function):
        raise ValueError("metric='pyfunc' needs a function: metric_params={'func': function}.")
    return Metric(RowFunction(function, keywords), compiled=False, signed=True)


def make_metric(metric: Any, params: Mapping[str, Any] | None, width: int) -> Metric:
    """From a name, a function of two rows, or an object with `pairwise`, such as a `DistanceMetric`."""
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, but it is {params!r}.")
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return _function(metric, dict(params or {}))
    if hasattr(metric, "pairwise"):
        return Metric(metric.pairwise, compiled=False)
    if not isinstance(metric, str) or metric not in METRICS:
        raise ValueError(f"metric={metric!r} is not a function or one of {', '.join(sorted(METRICS))}.")
    given = {name: value for name, value in (params or {}).items() if value is not None}
    if given and metric != "pyfunc":
        accepted = list(inspect.signature(METRICS[metric]).parameters)[1:]
        if unused := [name for name in given if name not in accepted]:
            raise ValueError(f"metric_params has {unused[0]!r}, which metric={metric!r} does not take.")
    return METRICS[metric](width, **given)
