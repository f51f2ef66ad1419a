"""`drop_outliers` and `suspect_labels`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.models.classifier import TableClassifier
from nearkin.models.outliers.detector import classic_detector
from nearkin.models.polls import Rule
from nearkin.search.inputs import check_k
from nearkin.tables.frames import library_of, make_frame, take_rows

_MOST_SUPPORT = 0.2
_ROWS_AT_ONCE = 2**14


def drop_outliers(
    X: Any, y: Any = None, *, quantile: float = 0.99, n_neighbors: int = 1, **settings: Any
) -> Any:
    """`X` without the rows whose distance to their first neighbour is above the 99th percentile.

    With `y`, gives the rest of both. Further `settings` are those of `OutlierDetector`.

    Examples
    --------
    >>> drop_outliers([[n] for n in range(99)] + [[500]])[-1]
    [98]
    """
    if isinstance(y, str):
        raise TypeError(f"y must be the targets themselves, such as X[{y!r}], and not a name.")
    detector = classic_detector(quantile, n_neighbors=n_neighbors, **settings).fit(X)
    kept = np.flatnonzero(detector.scores_ <= detector.threshold_)
    if y is not None and len(y) != len(detector.scores_):
        raise ValueError(f"X has {len(detector.scores_):,} rows, but y has {len(y):,}.")
    return take_rows(X, kept) if y is None else (take_rows(X, kept), take_rows(y, kept))


def suspect_labels(X: Any, y: ArrayLike, n_neighbors: int = 10, **settings: Any) -> Any:
    """A frame of the rows whose neighbours contradict their class, the surest first.

    It has the ``row``, its ``label``, the ``suggested`` one, and the share of the neighbours that have each:
    ``support``, which is at most a fifth, and ``agreement``, which is over a half. The distance is that of an
    `AutoClassifier` with these `settings`.
    """
    k = check_k(n_neighbors, np.inf, name="n_neighbors")
    return make_frame(contradicted(TableClassifier(**settings).fit(X, y), k), library_of(X))


def contradicted(model: TableClassifier, k: int) -> dict[str, Any]:
    crowd, roster, labels = model._state().voters
    assert labels is not None
    targets, parts = roster.targets.values, []
    rule, sizes = Rule(min(k, len(targets) - 1), "uniform"), np.bincount(targets)
    for places in np.array_split(
        np.arange(len(targets)), len(targets) * (len(labels) // 64 + 1) // _ROWS_AT_ONCE + 1
    ):
        cells, own = model._read(model._rows(places)).cells, targets[places]
        poll = crowd.poll_without(cells, roster.pools.values[places], own, rule.k)
        winners, shares = poll.shares(poll.ballots(rule), len(labels))
        parts.append((winners, shares[np.arange(len(own)), own], shares.max(axis=1)))
    winners, support, agreement = map(np.concatenate, zip(*parts, strict=True))
    # A class of a few rows cannot fill the places, however close together they are.
    attainable = np.minimum((sizes[targets] - 1) / rule.k, 1)
    rows = np.flatnonzero((support <= _MOST_SUPPORT * attainable + 1e-9) & (agreement > 0.5))
    rows = rows[np.argsort(support[rows] - agreement[rows], kind="stable")]
    return {
        "row": roster.ids.values[rows],
        "label": labels[targets[rows]],
        "suggested": labels[winners[rows]],
        "support": support[rows],
        "agreement": agreement[rows],
    }
