"""Slow, plainly right versions of what nearkin computes."""

import math
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from operator import mul

import numpy as np


def _whole(row):
    """Whole numbers in the same proportions."""
    ratios = [value.as_integer_ratio() for value in row]
    common = max(denominator for _, denominator in ratios)
    return [numerator * (common // denominator) for numerator, denominator in ratios]


def _fraction(above, below):
    return float(Fraction(above) / Fraction(below)) if below else 0.0


def _binary(a, b, metric):
    both, only_a, only_b, neither = (
        sum((bool(x), bool(y)) == pair for x, y in zip(a, b, strict=True))
        for pair in [(1, 1), (1, 0), (0, 1), (0, 0)]
    )
    differ = only_a + only_b
    return _fraction(
        *{
            "jaccard": (differ, both + differ),
            "dice": (differ, 2 * both + differ),
            "rogerstanimoto": (2 * differ, both + neither + 2 * differ),
            "russellrao": (differ + neither, len(a)),
            "sokalsneath": (2 * differ, both + 2 * differ),
            "yule": (2 * only_a * only_b, both * neither + only_a * only_b),
        }[metric]
    )


def _minkowski(a, b, p, w=None):
    terms = [
        (Decimal(weight), abs(Decimal(x) - Decimal(y)))
        for x, y, weight in zip(a, b, w or [1] * len(a), strict=True)
    ]
    if p == math.inf:
        return float(max(gap for weight, gap in terms if weight))
    return float(sum(weight * gap ** Decimal(p) for weight, gap in terms) ** (1 / Decimal(p)))


def _mahalanobis(a, b, VI):
    gaps = [Fraction(x) - Fraction(y) for x, y in zip(a, b, strict=True)]
    return math.sqrt(sum(gaps[i] * Fraction(value) * gaps[j] for (i, j), value in np.ndenumerate(VI)))


def _haversine(a, b):
    """Vincenty's form, which is accurate at every angle."""
    turn = b[1] - a[1]
    across = math.cos(b[0]) * math.sin(turn)
    along = math.sin(b[0] - a[0]) + 2 * math.sin(a[0]) * math.cos(b[0]) * math.sin(turn / 2) ** 2
    cos = math.sin(a[0]) * math.sin(b[0]) + math.cos(a[0]) * math.cos(b[0]) * math.cos(turn)
    return math.atan2(math.hypot(across, along), cos)


def _nan_euclidean(a, b):
    gaps = [x - y for x, y in zip(a, b, strict=True) if not math.isnan(x - y)]
    return math.hypot(*gaps) * math.sqrt(len(a) / len(gaps)) if gaps else math.inf


def _centred(row):
    mean = sum(map(Fraction, row)) / len(row)
    return [(Fraction(value) - mean) * len(row) for value in row]


def distance(a, b, metric="euclidean", **params):
    pairs = list(zip(a, b, strict=True))
    formulas = {
        "euclidean": lambda: math.dist(a, b),
        "sqeuclidean": lambda: math.fsum((x - y) ** 2 for x, y in pairs),
        "manhattan": lambda: math.fsum(abs(x - y) for x, y in pairs),
        "chebyshev": lambda: max(abs(x - y) for x, y in pairs),
        "minkowski": lambda: _minkowski(a, b, **params),
        "seuclidean": lambda: _minkowski(a, b, 2, [1 / variance for variance in params["V"]]),
        "mahalanobis": lambda: _mahalanobis(a, b, **params),
        "cosine": lambda: _cosine(a, b),
        "correlation": lambda: _cosine(_centred(a), _centred(b)),
        "inner_product": lambda: -float(sum(Fraction(x) * Fraction(y) for x, y in pairs)),
        "haversine": lambda: _haversine(a, b),
        "canberra": lambda: sum(_fraction(abs(x - y), abs(x) + abs(y)) for x, y in pairs),
        "braycurtis": lambda: _fraction(sum(abs(x - y) for x, y in pairs), sum(map(abs, [*a, *b]))),
        "nan_euclidean": lambda: _nan_euclidean(a, b),
        "hamming": lambda: sum(x != y for x, y in pairs) / len(a),
    }
    return formulas[metric]() if metric in formulas else _binary(a, b, metric)


def _cosine(a, b):
    a, b = _whole(a), _whole(b)
    dot, squares = sum(map(mul, a, b)), sum(map(mul, a, a)) * sum(map(mul, b, b))
    if dot == 0:
        return 1.0
    cos, sin_squared = math.sqrt(dot * dot / squares), (squares - dot * dot) / squares
    return 1 + cos if dot < 0 else sin_squared / (1 + cos)


def distances(queries, rows, metric="euclidean", **params):
    """All pairs. With no queries, the rows against each other, with infinity from each to itself."""
    rows = np.asarray(rows, float).tolist()
    asking = rows if queries is None else np.asarray(queries, float).tolist()
    table = np.array([[distance(query, row, metric, **params) for row in rows] for query in asking])
    if queries is None:
        np.fill_diagonal(table, np.inf)
    return table


def whole_number_distances(queries, rows):
    """Like `distances`, but quick, and correctly rounded for small whole numbers."""
    rows = np.asarray(rows, float)
    table = np.array([np.sqrt(((rows - q) ** 2).sum(axis=1)) for q in (rows if queries is None else queries)])
    if queries is None:
        np.fill_diagonal(table, np.inf)
    return table


def nearest(table, k):
    indices = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, indices, axis=1), indices


def ballots(row_distances, k, weights="uniform", masses=None):
    """Each voting row's weight, with ties shared fairly, in exact arithmetic where it can be."""
    masses = [Fraction(1)] * len(row_distances) if masses is None else [Fraction(float(m)) for m in masses]
    shares, left = {}, Fraction(k)
    for level in sorted(set(row_distances)):
        tied = [row for row, d in enumerate(row_distances) if d == level and masses[row] > 0]
        if left > 0 and tied:
            mass = sum(masses[row] for row in tied)
            shares |= {row: masses[row] * min(1, left / mass) for row in tied}
            left -= mass
    near, edge = min(row_distances[row] for row in shares), max(row_distances[row] for row in shares)

    def factor(d):
        u = d / (edge * (k + 1) / k) if edge else 0
        return {
            "uniform": 1,
            "distance": int(d == 0) if near == 0 else 1 / Fraction(d),
            "triangular": 1 - u,
            "epanechnikov": 1 - u * u,
            "gaussian": math.exp(-2 * u * u),
        }[weights]

    return {row: share * Fraction(factor(row_distances[row])) for row, share in shares.items()}


def class_shares(row_ballots, labels):
    votes = defaultdict(Fraction)
    for row, weight in row_ballots.items():
        votes[labels[row]] += weight / sum(row_ballots.values())
    return votes


def fair_winners(row_ballots, row_distances, labels, sizes):
    """The classes with the most votes, then the nearest row, then the largest size."""
    votes = class_shares(row_ballots, labels)

    def standing(label):
        nearness = -min(row_distances[row] for row in row_ballots if labels[row] == label)
        return round(votes[label], 13), nearness, sizes[label]

    return {label for label in votes if standing(label) == max(map(standing, votes))}


def mean(row_ballots, targets):
    return float(
        sum(w * Fraction(targets[row]) for row, w in row_ballots.items()) / sum(row_ballots.values())
    )


def outlier_factors(table, k):
    """From each row's distances to the others, with ties shared and the k-th distance taken past copies."""
    voters = [ballots(row.tolist(), k) for row in table]

    def k_distance(row):
        others = np.sort(row[np.isfinite(row)])
        unlike = others[others > 0][:k]
        return others[k - 1] or unlike[(len(unlike) - 1) // 2] * len(unlike) / k

    edges = [k_distance(row) for row in table]
    reaches = [mean(own, np.maximum(row, edges)) for own, row in zip(voters, table, strict=True)]
    return [mean(own, reach / np.array(reaches)) for own, reach in zip(voters, reaches, strict=True)]
