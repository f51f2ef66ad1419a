"""The two ways to ask an estimator for neighbours: by count and by radius."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config

from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.trees import check_sorting
from nearkin.search.inputs import check_k, check_radii
from nearkin.search.results import Neighborhoods, Neighbors, as_ragged, end_to_end


def resolve_k(n_neighbors: object, rows: int, supply: float, among_others: bool = False) -> int:
    """The k that `n_neighbors` means for so many `rows`, which must be within the `supply` of them."""
    if isinstance(n_neighbors, str):
        if n_neighbors != "sqrt":
            raise ValueError(f"n_neighbors must be a whole number or 'sqrt', but it is {n_neighbors!r}.")
        n_neighbors = math.isqrt(rows)
    return check_k(n_neighbors, supply, name="n_neighbors", among_others=among_others)


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead.'
        )


def _graph(found: Neighborhoods, rows: int, mode: str) -> Any:
    values = found.distances if mode == "distance" else np.ones(len(found.rows))
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    index = np.int32 if len(values) < 2**31 else np.int64  # Much of scikit-learn takes only the first.
    return kind(
        (values, found.rows.astype(index), found.offsets.astype(index)), shape=(len(found.offsets) - 1, rows)
    )


class KNeighborsMixin(NeighborsEstimator):
    n_neighbors: int | str | None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.n_neighbors is not None and not self._tunes_k():
            resolve_k(self.n_neighbors, 1, math.inf)

    def _tunes_k(self) -> bool:
        return False

    def _own_k(self) -> int | str | None:
        return self.n_neighbors

    def kneighbors(
        self, X: Any = None, n_neighbors: int | str | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, sorted by distance and then by row number.

        Parameters
        ----------
        X : array-like of shape (queries, columns), default=None
            With None, each training row is a query and is left out of its own answer.
        n_neighbors : int or "sqrt", default=None
            Overrides the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (queries, n_neighbors)
            Only if `return_distance` is true.
        indices : ndarray of shape (queries, n_neighbors)
        """
        queries = self._check_queries(X)
        wanted = self._own_k() if n_neighbors is None else n_neighbors
        k = resolve_k(wanted, self.n_samples_fit_, self.n_samples_fit_, among_others=X is None)
        found = self._engine.view().nearest(queries, k)
        return found if return_distance else found.indices

    def measure_recall(self, X: Any = None) -> float:
        """The share of these queries' true neighbours that `kneighbors` returns, from now on.

        It also searches exactly. An approximate index that was waiting for more queries is built now.
        """
        queries, size = self._check_queries(X), self.n_samples_fit_
        return self._engine.view().recall(
            queries, resolve_k(self._own_k(), size, size, among_others=X is None)
        )

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | str | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return _graph(Neighborhoods(offsets, distances.ravel(), indices.ravel()), self.n_samples_fit_, mode)


class RadiusNeighborsMixin(NeighborsEstimator):
    radius: float | None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.radius is not None:
            check_radii(self.radius, 1, self._engine.metric.signed)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find every training row whose distance from each query is at most `radius`.

        Parameters
        ----------
        X : array-like of shape (queries, columns), default=None
            With None, each training row is a query and is left out of its own answer.
        radius : float or array-like of shape (queries,), default=None
            Overrides the estimator's own.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Changes nothing: results are always sorted by distance and then by row number.

        Returns
        -------
        distances : ndarray of arrays, of shape (queries,)
            Only if `return_distance` is true.
        indices : ndarray of arrays, of shape (queries,)
        """
        check_sorting(sort_results, return_distance)
        queries = self._check_queries(X)
        found = self._engine.view().within(queries, self.radius if radius is None else radius, as_ragged)
        return Neighbors(*map(np.asarray, found)) if return_distance else np.asarray(found.indices)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        check_mode(mode)
        queries = self._check_queries(X)
        found = self._engine.view().within(queries, self.radius if radius is None else radius, end_to_end)
        return _graph(found, self.n_samples_fit_, mode)
