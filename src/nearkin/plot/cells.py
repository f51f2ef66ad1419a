"""The cells of a search tree."""

from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.patches import Circle, Rectangle

from nearkin.metrics import make_metric
from nearkin.plot.style import ACCENT, FAINT, INK, plain_axes, plane, set_title
from nearkin.search.inputs import check_choice
from nearkin.search.tree.layout import LEAF
from nearkin.search.tree.scan import KINDS, TreeScan

MAX_ROWS = 200_000


def tree_cells(X: Any, algorithm: str = "kd_tree", ax: Any = None) -> Any:
    """The bounds that a "kd_tree", "ball_tree" or "orthtree" keeps for `X`, which has two columns.

    Leaves are blue, and the branches that hold them are black. Each is shrunk to its rows, as in a search.
    """
    check_choice("algorithm", algorithm, KINDS)
    points, names = plane(X)
    if len(points) > MAX_ROWS:
        raise ValueError(f"The cells of over {MAX_ROWS:,} rows are too small to see. Draw a sample.")
    tree = TreeScan(make_metric("euclidean", None, 2), points, algorithm, None).tree
    counts = tree.children["count"]
    ax, bounds = plain_axes(ax), tree.bounds.transpose(0, 3, 1, 2).astype(np.float64)
    ax.scatter(*points.T, s=np.clip(4000 / len(points), 0.5, 12), color=FAINT, linewidth=0, rasterized=True)
    for chosen, colour, width in (((counts > 0) & (counts <= LEAF), ACCENT, 0.7), (counts > LEAF, INK, 1.1)):
        shapes = [
            Circle(low + tree.centre[:2], high[0])
            if tree.balls
            else Rectangle(low + tree.centre[:2], *(high - low))
            for low, high in bounds[chosen] / tree.zoom
        ]
        ax.add_collection(PatchCollection(shapes, facecolor="none", edgecolor=colour, linewidth=width))
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.set_aspect("equal" if tree.balls else "auto", "datalim")
    set_title(
        ax,
        f"{algorithm}: {len(points):,} rows in {np.count_nonzero((counts > 0) & (counts <= LEAF)):,} leaves",
    )
    return ax
