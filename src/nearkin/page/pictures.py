"""The page's pictures, as SVG images inside it."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

from nearkin import plot
from nearkin.models.base import TableModel
from nearkin.models.review import Mistake
from nearkin.plot.style import SIZE

# Text stays text, so that the browser's fonts draw any script.
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nearkin",
    "text.usetex": False,
    "text.parse_math": True,
}
_MOST_ROWS_TO_SORT = 200_000


class Picture(NamedTuple):
    source: str
    title: str
    caption: str


def _picture(caption: str, draw: Callable[..., Any], *arguments: Any) -> Picture:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, svg = Figure((SIZE[0] * 0.85, SIZE[1] * 0.85), layout="constrained"), io.BytesIO()
        title = draw(*arguments, ax=figure.subplots()).get_title("left")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", title, caption)


def pictures_of(model: TableModel, worst: Mistake | None) -> list[Picture]:
    rows = len(model.ids_)
    pictures = [
        _picture("Too few neighbours follow noise, and too many blur the pattern.", plot.k_curve, model)
    ]
    if rows >= 5:
        caption = "Rows that the model finds similar lie together. Gaps between far groups mean nothing."
        pictures.append(_picture(caption, plot.class_map, model))
    if worst:
        caption = (
            "The star is the worst mistake below. Thicker lines are larger votes, and faint rows have none."
        )
        pictures.append(_picture(caption, plot.neighbors, worst.model, worst.row))
    if 2 <= rows <= _MOST_ROWS_TO_SORT:
        caption = (
            "The hundredth of the rows that lie farthest from any other. Those far above the cut may be "
            "errors."
        )
        pictures.append(_picture(caption, plot.outlier_cut, model))
    return pictures
