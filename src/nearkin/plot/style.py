"""What the pictures share: axes, colours, and users' text that is never read as mathematics."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from nearkin.models.display import printable
from nearkin.runtime.jit import Array
from nearkin.search.inputs import as_matrix, check_values

INK, ACCENT, ALARM, FAINT = "#1f2933", "#0072b2", "#d55e00", "#9aa5b1"
SIZE = (6.4, 4.4)
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FEW_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_MANY_COLOURS = 18


def new_axes(count: int, size: tuple[float, float]) -> Any:
    from matplotlib import pyplot  # It chooses a display, which a caller with its own axes does not need.

    return pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


def plain_axes(ax: Any, framed: bool = True) -> Any:
    ax = new_axes(1, SIZE)[0] if ax is None else ax
    ax.spines[["top", "right"] if framed else slice(None)].set_visible(False)
    if not framed:
        ax.set(xticks=[], yticks=[])
    return ax


def literal(text: object) -> str:
    return printable(text, 32).replace("$", r"\$")


def set_title(ax: Any, title: str) -> None:
    ax.set_title(title, loc="left", fontsize=11, color=INK)


def plane(X: Any) -> tuple[Array, list[str]]:
    """Points of two columns, and the columns' names."""
    points = as_matrix(X, "X")
    check_values(points, "X")
    if points.shape[1] != 2:
        raise ValueError(f"This picture needs exactly 2 columns, but X has {points.shape[1]}. Choose two.")
    return np.array(points, np.float64, order="C"), [literal(own) for own in getattr(X, "columns", ("", ""))]


class Palette:
    """Colours for classes, of which only the largest get their own, or for numbers."""

    def __init__(self, targets: Array, are_classes: bool) -> None:
        self._scale, self._colours = None, {}
        if not are_classes:
            self._scale = ScalarMappable(Normalize(*np.quantile(targets, [0.01, 0.99])), "viridis")
            return
        classes, sizes = np.unique(targets, return_counts=True)
        shown = np.sort(classes[np.argsort(-sizes, kind="stable")[:_MANY_COLOURS]]).tolist()
        many = mpl.colormaps["tab20"](
            [own for own in (*range(0, 20, 2), *range(1, 20, 2)) if own not in (14, 15)]
        )
        self._colours = dict(
            zip(shown, _FEW_COLOURS if len(shown) <= len(_FEW_COLOURS) else many, strict=False)
        )
        self._has_others = len(classes) > len(shown)

    def of(self, targets: Array) -> Array:
        if self._scale:
            return np.asarray(self._scale.to_rgba(targets))
        distinct, numbers = np.unique(targets, return_inverse=True)
        return to_rgba_array([self._colours.get(own, FAINT) for own in distinct.tolist()])[numbers]

    def explain(self, ax: Any, among: Array | None = None) -> None:
        """Add a legend, of the classes `among` some targets, or a colour bar."""
        if self._scale:
            ax.figure.colorbar(self._scale, ax=ax, shrink=0.8, extend="both").outline.set_visible(False)
            return
        entries = [
            (literal(own), colour) for own, colour in self._colours.items() if among is None or own in among
        ]
        entries += [("others", FAINT)] * self._has_others
        marks = [Line2D([], [], color=colour, marker="o", linestyle="") for _, colour in entries]
        names = [name for name, _ in entries]
        ax.legend(
            marks,
            names,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize=9,
            handletextpad=0,
        )
