"""`KDTree` and `BallTree`: scikit-learn's interface to a bare index."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nearkin.estimators.targets import check_sample_weight
from nearkin.metrics import METRICS
from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.engine import Engine, Recipe
from nearkin.search.inputs import Matrix, as_rows, check_choice, check_k, check_radii
from nearkin.search.results import Neighborhoods, Plan, as_ragged
from nearkin.voting.kernels import KERNELS, log_densities


def check_sorting(sort_results: bool, return_distance: bool) -> None:
    if sort_results and not return_distance:
        raise ValueError("return_distance must be True if sort_results is True.")


class BinaryTree:
    """Exact neighbour search over a private copy of some rows.

    It searches as `Index` does with ``algorithm="auto"``: by a tree where a tree is quickest. `plan` tells.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
    leaf_size : int, default=40
        Accepted as in scikit-learn, with no effect.
    metric : str or callable, default="minkowski"
        See `Index`.
    sample_weight : array-like, default=None
        How much each row counts in `kernel_density`.
    **kwargs
        The metric's parameters, such as ``p``.
    """

    valid_metrics: ClassVar[list[str]] = sorted(METRICS.keys() - {"precomputed"})

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        check_k(leaf_size, np.inf, name="leaf_size")
        self._engine = Engine(as_rows(X, "X"), Recipe(metric, kwargs, "auto", "X"), None)
        self.sample_weight = check_sample_weight(sample_weight, self._engine.size)

    @property
    def _fit_X(self) -> Matrix:
        return self._engine.view().rows(np.arange(self._engine.size))

    @property
    def data(self) -> Array:
        """A float64 copy of the rows."""
        return self._fit_X.astype(np.float64, copy=False)

    @property
    def plan(self) -> Plan:
        """The `algorithm` in use, and the `reason` for it."""
        return self._engine.plan

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The `k` nearest rows to each query: ``(distances, indices)``, or only the indices.

        They are always sorted by distance and then by row number. The last three arguments change nothing.
        """
        found = self._engine.view().nearest(self._engine.checked(X, "X"), check_k(k, self._engine.size))
        return found if return_distance else found.indices

    def query_radius(
        self,
        X: Any,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The rows at most `r` from each query: their indices, ``(indices, distances)``, or only their count.

        `r` is one radius, or one for each query. Rows are always sorted by distance and then by row number.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        check_sorting(sort_results, return_distance)
        queries, view = self._engine.checked(X, "X"), self._engine.view()
        if not count_only:
            distances, indices = view.within(queries, r, as_ragged)
            return (np.asarray(indices), np.asarray(distances)) if return_distance else np.asarray(indices)
        count = queries.shape[0]
        return view.sizes(queries, np.arange(count), Goal(0, radii=check_radii(r, count), ordered=False))

    def two_point_correlation(self, X: Any, r: ArrayLike, dualtree: bool = False) -> Array:
        """For each radius in `r`, the number of (query, row) pairs at most so far apart."""
        queries, radii, counts = self._engine.checked(X, "X"), check_radii(r, np.size(r)), []

        def count(_: Array, found: Neighborhoods) -> None:
            counts.append(np.searchsorted(np.sort(found.distances), radii, "right"))

        goal = Goal(0, radii=check_radii(radii.max(), queries.shape[0]), ordered=False)
        self._engine.view().visit(queries, np.arange(queries.shape[0]), goal, count)
        return np.sum(counts, axis=0)

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Array:
        """The sum over the rows of a kernel of bandwidth `h` and integral 1, at each query.

        "gaussian" and "exponential" skip far rows, at an error of at most `atol` plus `rtol` of the sum. The
        others, "tophat", "epanechnikov", "linear" and "cosine", end at `h`. `breadth_first` does nothing.
        """
        check_choice("kernel", kernel, KERNELS)
        if not 0 < h < math.inf:
            raise ValueError(f"h must be a number above 0, but it is {h!r}.")
        if not (atol >= 0 and rtol >= 0):
            raise ValueError(f"atol and rtol must be at least 0, but they are {atol!r} and {rtol!r}.")
        view, queries = self._engine.view(), self._engine.checked(X, "X")
        logs = log_densities(view, queries, self.sample_weight, KERNELS[kernel], h, atol, rtol)
        return logs if return_log else np.exp(logs)


class KDTree(BinaryTree):
    __doc__ = BinaryTree.__doc__


class BallTree(BinaryTree):
    __doc__ = BinaryTree.__doc__
