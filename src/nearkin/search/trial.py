"""A small search on a sample of the rows, from which to estimate how well each index would prune them all."""

import math

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.jit import Array
from nearkin.search.collector import Goal
from nearkin.search.dense import clusters
from nearkin.search.dense.scan import DenseScan
from nearkin.search.images import prepare
from nearkin.search.scan import Demand
from nearkin.search.tree.scan import TreeScan, seconds_to_build
from nearkin.simd.product import BLOCK

MAX_TREE_COLUMNS = 128
_QUERIES = 16
_NEIGHBOURS = 10
_MAX_VALUES = 2**20
_UNPRUNED_EXPONENT = 0.85  # Ties can make the dimension look low, but not a tree that prunes nothing.
_NEAR = 0.6  # Cells prune only where neighbours are nearer than about this share of the way to the centre.


def fits(rows: Array) -> bool:
    """Whether a sample that is large enough to tell anything is small enough to hold."""
    return len(rows) > 4 * _NEIGHBOURS and clusters.sample_size(len(rows)) * rows.shape[1] <= 2 * _MAX_VALUES


class Trial:
    def __init__(self, metric: Metric, rows: Array, demand: Demand, size: int = 0) -> None:
        self._metric, self._rows, self._demand = metric, rows, demand
        self._k = demand.goal.k or _NEIGHBOURS
        count, width = len(rows), metric.image_width or rows.shape[1]
        self._size = size = min(size or min(max(count // 32, 1024), 4096), _MAX_VALUES // width, count)
        # A golden stride is spread as evenly as a plain one, and never falls in step with the data.
        places = (np.arange(size) * 0.6180339887498949 % 1 * count).astype(np.int64)
        sample = rows if size == count else rows.take(places, axis=0)
        queries = demand.fetch(demand.sample(_QUERIES))
        if len(queries) < _QUERIES // 2:  # Too few to go by. Rows stand in for the queries to come.
            queries = np.vstack([queries, rows[count // 7 :: count // _QUERIES + 1]])
        self._growth, numbers = count / size, np.arange(len(queries))
        if width <= MAX_TREE_COLUMNS:
            tree = TreeScan(metric, sample, "kd_tree", 1)
            best, self._visits = tree.count_visits(queries, _NEIGHBOURS)
            self._is_unpruned = self._visits > 0.9 * int(np.count_nonzero(tree.tree.children["count"]))
            self._has_categories = bool(len(tree.tree.constants))
            self.tree_width = width * (0.5 if self._has_categories else 1)  # Constant columns cost little.
            self._centre, self._zoom = tree.tree.centre, tree.tree.zoom
        else:
            scan = DenseScan.of(metric, sample, None, 1)
            best, self._visits = scan.collect(queries, numbers, Goal(_NEIGHBOURS), scan.blocks), math.inf
            self.tree_width, self._is_unpruned, self._has_categories = width, True, False
            self._centre, self._zoom = scan.table.centres[0], scan.table.frame.zoom
        self._images = prepare(metric, queries).images
        found = prepare(metric, sample[best.rows.ravel()], are_queries=False).images
        self._gaps = np.sort(
            self._lengths(found.reshape(len(queries), _NEIGHBOURS, -1) - self._images[:, None])
        )
        # Neighbours' distances grow as their rank to the power 1 / dimension (Levina and Bickel, 2004).
        reaches = self._gaps if metric.norm == 2 else np.sort(best.distances)
        inner = (reaches > 0) & (reaches < reaches[:, -1:]) & (reaches[:, -1:] < np.inf)
        spread = np.log(reaches[:, -1].repeat(inner.sum(axis=1)) / reaches[inner]).sum()
        self.dimension = min(inner.sum() / spread, width) if spread > 0 else width

    def second_look(self, seconds: float) -> "Trial":
        """A larger trial that takes about so long, if this one may be unfair to a tree.

        In a small sample a query has few rows of its own categories, and must look among the others too.
        """
        count, width = self._rows.shape
        size = min(int(count * seconds / seconds_to_build(count, width)), _MAX_VALUES // width, count)
        if not self._has_categories or size < 3 * self._size:
            return self
        return Trial(self._metric, self._rows, self._demand, size)

    def _lengths(self, differences: Array) -> Array:
        """In the frame. A query that is far outside, or has no image, gets 0 and seems to need every row."""
        with np.errstate(over="ignore"):
            framed = differences * self._zoom
            lengths = np.sqrt(np.einsum("...i,...i", framed, framed))
        return np.where(lengths < np.inf, lengths, 0)

    def tree_visits(self) -> float:
        """The nodes and leaves that a query would visit. They grow with the rows only in many dimensions."""
        exponent = (self.dimension - 2) / 14
        if (self._metric.norm or 2) < 2:  # A Manhattan ball has far corners, which meet more boxes.
            exponent = max((self.dimension - 2) / 10, _UNPRUNED_EXPONENT * self._is_unpruned)
        exponent = min(max(exponent, 0.1), 1)
        return self._visits * self._growth**exponent * (self._k / _NEIGHBOURS) ** (0.4 * (1 - exponent))

    def cells(self) -> tuple[Array, float] | None:
        """Centres, and the share of the dense scan that their cells would leave; or None if hopeless."""
        metric, rows = self._metric, self._rows
        reaches = self._gaps[:, min(int(self._k / self._growth), _NEIGHBOURS - 1)]
        if np.mean(reaches < _NEAR * self._lengths(self._images - self._centre)) < 0.4:
            return None
        centres = clusters.find_centres(metric, rows, self._zoom)
        depths = np.array([self._lengths(centres - image) for image in self._images]) - reaches[:, None]
        cells, radii = clusters.assign(metric, clusters.sample(rows, seed=1), centres, self._zoom, 1)
        needed, outskirts = radii >= depths[:, cells], clusters.in_outskirts(radii)
        entered = np.mean([len(np.unique(cells[mask & ~outskirts])) for mask in needed])
        # Entering a cell costs a rounding of the query and half a block of padding. Narrow rows feel it more.
        blocks_per_entry = 1.8 + 200 / (rows.shape[1] + 24)
        return centres, (needed | outskirts).mean() + entered * blocks_per_entry * BLOCK / len(rows)
