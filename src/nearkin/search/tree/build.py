"""Builds a tree level by level, with the nodes of each level shared among threads."""

from typing import Any

import numpy as np

from nearkin.metrics import Formula, Metric
from nearkin.runtime.arrays import aligned_empty, borrow, give_back
from nearkin.runtime.jit import Array, as_int, kernel
from nearkin.runtime.threads import run_pieces
from nearkin.search.images import UNDERFLOW, fit_frame, image_of, scratch_for
from nearkin.search.tree import bounds as measures
from nearkin.search.tree.layout import CHILD, FAN, LARGEST, LEAF, MAX_DEPTH, SLOPE, Tree
from nearkin.search.tree.split import MEDIANS, MIDPOINTS, PLACES, Work, split_nodes
from nearkin.simd import vector

_VALUES_PER_CALL = 2**17
_MAX_BLURRED = 4
_WORTH_SKIPPING = 0.3
_HALVING_LEVELS = 12  # Splitting by place alone finishes any node within this many levels.


def build(metric: Metric, rows: Array, kind: str, norm: Any, dtype: type, n_jobs: int | None) -> Tree:
    count, width = len(rows), metric.image_width or rows.shape[1]
    places = (count + 2 * LEAF) // 32 * 32 + 16  # An odd number of cache lines spreads the columns out.
    columns, scratch = (
        aligned_empty((width, places), dtype),
        borrow(places * (width * np.dtype(dtype).itemsize + 4)),
    )
    spare_numbers = np.ndarray(places, np.int32, scratch, columns.nbytes)
    work = Work(
        (columns, np.ndarray(columns.shape, dtype, scratch)),
        (np.arange(places, dtype=np.int32), spare_numbers),
    )
    centre, zoom = fit_frame(metric, rows)
    flaws, piece = [], 4 * _VALUES_PER_CALL // (width + 8) + 1

    def frame_piece(first: int, last: int) -> None:
        flaws.append(
            _frame(metric.formula, rows, first, last, centre, zoom, columns, *scratch_for(metric, rows))
        )

    run_pieces("Indexing", count, piece, frame_piece, n_jobs)
    columns[:, count:] = 0
    children, bounds = _split_all(work, count, MIDPOINTS if kind == "orthtree" else MEDIANS, n_jobs)
    give_back(scratch)
    if dtype == np.float32 and _blurred_leaves(children[::4], bounds[::4]) > _MAX_BLURRED:
        return build(metric, rows, kind, norm, np.float64, n_jobs)
    noise, strays = max(flaw[0] for flaw in flaws) + UNDERFLOW * zoom, sum(flaw[1] for flaw in flaws)
    tree = Tree(
        rows,
        work.numbers[0][:count],
        columns,
        children,
        bounds,
        _constants(children, bounds),
        kind == "ball_tree",
        centre,
        zoom,
        noise,
        strays,
    )
    if tree.balls:

        def enclose(first: int, last: int) -> None:
            _enclose(norm, tree, first, last, np.empty(width, dtype))

        run_pieces("Indexing", len(children), 64, enclose, n_jobs)
    return tree


def _constants(children: Array, bounds: Array) -> Array:
    width = bounds.shape[2]
    if width >= FAN:
        constant = (bounds[:, 0] == bounds[:, 1]).transpose(0, 2, 1)
        if constant[(children["count"] > 0) & (children["count"] <= LEAF)].mean() > _WORTH_SKIPPING:
            values = np.zeros((len(bounds), FAN, -(-width // FAN) * FAN), bounds.dtype)
            values[..., :width] = np.where(constant, bounds[:, 0].transpose(0, 2, 1), np.nan)
            return values
    return np.empty((0, FAN, 0), bounds.dtype)


def _blurred_leaves(children: Array, bounds: Array) -> int:
    """How many well-filled leaves are too small for float32 so far from the centre, as in tight clusters."""
    with np.errstate(invalid="ignore"):
        blurred = (bounds[:, 1] - bounds[:, 0]).max(axis=1) < np.abs(bounds[:, 0]).sum(axis=1) * 2.0**-22
    return int(np.count_nonzero(blurred & (children["count"] > LEAF // 4)))


@kernel
def _frame(
    formula: Formula,
    rows: Array,
    first: int,
    last: int,
    centre: Array,
    zoom: float,
    columns: Array,
    values: Array,
    image: Array,
) -> tuple[float, int]:
    """Fill in some places. Returns their `noise`, and how many have no image."""
    largest, strays = 0.0, 0
    for row in range(first, last):
        error, size = image_of(formula, rows[row], values, image) * zoom, 0.0
        if np.isnan(image[0]):
            image[:], strays = 0, strays + 1
        for column in range(len(columns)):
            framed = (image[column] - centre[column]) * zoom
            columns[column, np.uint64(row)], size = min(max(framed, -LARGEST), LARGEST), size + abs(framed)
        if error > SLOPE * size:
            largest = max(largest, error - SLOPE * size)
    return largest, strays


def _split_all(work: Work, count: int, rule: int, n_jobs: int | None) -> tuple[Array, Array]:
    parents, nodes = np.array([(0, count, 0, 0)], CHILD), 0
    levels: list[tuple[Array, Array]] = []
    while len(parents):
        levels.append(
            _split_level(work, parents, rule if len(levels) < MAX_DEPTH - _HALVING_LEVELS else PLACES, n_jobs)
        )
        nodes += len(parents)
        children = levels[-1][0].ravel()
        inner = np.flatnonzero(children["count"] > LEAF)
        children["node"][inner] = np.arange(nodes, nodes + len(inner))
        parents = children.take(inner)
    bounds = aligned_empty((nodes, *levels[0][1].shape[1:]), work.columns[0].dtype)
    return np.concatenate([level[0].view(np.int32) for level in levels]).view(CHILD), np.concatenate(
        [level[1] for level in levels], out=bounds
    )


def _split_level(work: Work, parents: Array, rule: int, n_jobs: int | None) -> tuple[Array, Array]:
    width = len(work.columns[0])
    children = np.zeros((len(parents), FAN), CHILD)
    bounds = np.empty((len(parents), 2, width, FAN), work.columns[0].dtype)

    def split_piece(first: int, last: int) -> None:
        split_nodes(
            work, parents[first:last], rule, children[first:last], bounds[first:last], np.empty((FAN, width))
        )

    piece = len(parents) * _VALUES_PER_CALL // ((width + 4) * int(parents["count"].sum())) + 1
    run_pieces("Indexing", len(parents), piece, split_piece, n_jobs)
    return children, bounds


@kernel
def _enclose(norm: Any, tree: Tree, first: int, last: int, centre: Array) -> None:
    """Turn the boxes of some nodes into balls around their middles."""
    for node in range(first, last):
        for lane in range(FAN):
            child, bounds = tree.children[node, lane], tree.bounds[node]
            start, stop = as_int(child["start"]), as_int(child["start"] + child["count"])
            for column in range(len(centre)):
                bounds[0, column, lane] = centre[column] = (
                    bounds[0, column, lane] + bounds[1, column, lane]
                ) / 2
            radius = 0.0
            for at in range(start, stop, LEAF):
                lengths = norm.lengths_of(
                    measures.to_rows(norm, tree.columns, at, min(stop - at, LEAF), centre)
                )
                radius = max(radius, vector.largest(vector.where_less(lengths, np.inf, lengths, 0.0)))
            bounds[1, 0, lane] = radius * (1 + measures.rounding(len(centre))) + 2.0**-50
