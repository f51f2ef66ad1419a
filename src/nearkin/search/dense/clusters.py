"""Sorts rows into cells around k-means centres. Any cells give exact answers; good ones give them sooner."""

import math

import numpy as np

from nearkin.metrics import Formula, Metric
from nearkin.runtime.jit import Array, inline, kernel
from nearkin.runtime.threads import run_pieces
from nearkin.search.dense.rounding import UNBOUNDED
from nearkin.search.images import image_of, prepare, scratch_for
from nearkin.simd import vector
from nearkin.simd.machine import lowest_bit

_ABREAST = 32  # Centres that are measured together.
_SAMPLE_PER_CELL = 16
_ROUNDS = 2
_OUTSKIRTS = 0.02
_VALUES_PER_CALL = 2**18

NO_SIGNPOSTS = np.empty((0, 0, _ABREAST))


def sample_size(rows: int) -> int:
    """Few cells are best for a batch, since each that a query enters costs a rounding of the query."""
    return min(rows, _SAMPLE_PER_CELL * _ABREAST * math.ceil(math.sqrt(rows / 2**17)))


def sample(rows: Array, seed: int) -> Array:
    return rows[np.random.default_rng(seed).choice(len(rows), sample_size(len(rows)), replace=False)]


def as_signposts(centres: Array) -> Array:
    """Centres stored column by column, padded with centres at infinity."""
    padded = np.full((-(-len(centres) // _ABREAST) * _ABREAST, centres.shape[1]), np.inf)
    padded[: len(centres)] = centres
    return np.ascontiguousarray(padded.reshape(-1, _ABREAST, centres.shape[1]).transpose(0, 2, 1))


@inline
def measure(signposts: Array, zoom: float, image: Array, distances: Array) -> int:
    """Write an image's distance from each centre, in the frame, and return the nearest centre."""
    nearest, least = 0, np.inf
    for group in range(len(signposts)):
        columns = signposts[group]
        gaps = (vector.load_doubles(columns, 0, _ABREAST) - image[0]) * zoom
        squares = gaps * gaps
        for column in range(1, len(columns)):
            gaps = (vector.load_doubles(columns, column * _ABREAST, _ABREAST) - image[column]) * zoom
            squares = vector.multiply_add(gaps, gaps, squares)
        vector.store(distances, group * _ABREAST, vector.root(squares))
        smallest = vector.least(squares)
        if smallest < least:
            nearest, least = group * _ABREAST + lowest_bit(vector.lanes_at_most(squares, smallest)), smallest
    return nearest


@kernel
def _assign(
    formula: Formula,
    rows: Array,
    signposts: Array,
    zoom: float,
    cells: Array,
    radii: Array,
    distances: Array,
    values: Array,
    image: Array,
) -> None:
    for row in range(len(rows)):
        image_of(formula, rows[row], values, image)
        cells[row] = measure(signposts, zoom, image, distances)
        radii[row] = distances[cells[row]]


def assign(
    metric: Metric, rows: Array, centres: Array, zoom: float, n_jobs: int | None
) -> tuple[Array, Array]:
    """Each row's nearest centre, and its distance from it in the frame."""
    cells, radii = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    signposts = as_signposts(centres[:, : metric.image_width or rows.shape[1]])

    def assign_piece(first: int, last: int) -> None:
        scratch = np.empty(len(signposts) * _ABREAST), *scratch_for(metric, rows)
        _assign(
            metric.formula, rows[first:last], signposts, zoom, cells[first:last], radii[first:last], *scratch
        )

    piece = _VALUES_PER_CALL // (len(signposts) * (rows.shape[1] + 24)) + 1
    run_pieces("Indexing", len(rows), piece, assign_piece, n_jobs)
    return cells, np.nan_to_num(radii, copy=False, nan=UNBOUNDED)


def find_centres(metric: Metric, rows: Array, zoom: float) -> Array:
    """A few rounds of Lloyd's algorithm on a sample."""
    rows = sample(rows, seed=0)
    images = np.nan_to_num(prepare(metric, rows, are_queries=False).images, copy=False)
    centres = images[::_SAMPLE_PER_CELL]
    for _ in range(_ROUNDS):
        centres = means(images, assign(metric, rows, centres, zoom, 1)[0])
    return centres


def means(images: Array, cells: Array) -> Array:
    """Of each cell that has any images."""
    sizes = np.bincount(cells)
    sums = np.zeros((len(sizes), images.shape[1]))
    _add_up(images, cells, sums)
    return sums[sizes > 0] / sizes[sizes > 0, None]


@kernel
def _add_up(images: Array, cells: Array, sums: Array) -> None:
    for row in range(len(images)):
        image, total = images[row], sums[cells[row]]
        for column in range(len(image)):
            total[column] += image[column]


def in_outskirts(radii: Array) -> Array:
    """The rows farthest from their centres. Left in their cells, they would make every query enter each."""
    inner = len(radii) - 1 - int(_OUTSKIRTS * len(radii))
    return radii > np.partition(radii, inner)[inner]


def sort_into_cells(cells: Array, radii: Array, count: int) -> list[Array]:
    """The rows of each of `count` cells from the centre outward, and then the outskirts."""
    return outward(np.where(in_outskirts(radii), count, cells), radii, count + 1)


def outward(cells: Array, radii: Array, count: int) -> list[Array]:
    """The rows of each of `count` cells, from the centre outward."""
    # One sort of (cell, radius, row) packed into an integer. Sixteen bits of the radius are plenty.
    keys = cells.astype(np.int64) << 47 | (radii.view(np.int32) >> 15).astype(np.int64) << 31
    keys |= np.arange(len(keys))
    keys.sort()
    return np.split(keys & (2**31 - 1), np.bincount(cells, minlength=count).cumsum()[:-1])
