"""The score at each k, and the sorted distances that show outliers."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.ticker import NullLocator

from nearkin.models.scores import rounded, score_words
from nearkin.plot.clouds import cloud_of
from nearkin.plot.style import ACCENT, ALARM, FAINT, INK, plain_axes, set_title
from nearkin.search.inputs import check_k

_DRAWN_POINTS = 2000


def _tuned_curves(tuning: Any) -> tuple[dict[str, dict[int, float]], tuple[int, float]]:
    """A curve for each weighting, under the best metric."""

    def bare(params: dict[str, Any]) -> dict[str, Any]:
        return {name.rpartition("__")[2]: value for name, value in params.items()}

    best, curves = bare(tuning.best_params_), defaultdict[str, dict[int, float]](dict)
    for params, score in zip(
        map(bare, tuning.cv_results_["params"]), tuning.cv_results_["mean_test_score"], strict=True
    ):
        if params.get("metric") == best.get("metric"):
            curves[getattr(params["weights"], "__name__", params["weights"])][params["n_neighbors"]] = score
    return curves, (best["n_neighbors"], tuning.best_score_)


def k_curve(fitted: Any, ax: Any = None) -> Any:
    """The held-out score at each k, with the chosen one marked, of a table model or what `tune` gave."""
    if hasattr(fitted, "best_params_"):
        (curves, chosen), label = _tuned_curves(fitted), "score"
    elif hasattr(type(fitted), "report_"):
        report, k = fitted.report_, fitted.n_neighbors_
        curves, chosen = {report.settings["weights"]: report.k_curve}, (k, report.k_curve[k])
        label = score_words(report)[0]
    else:
        raise TypeError(f"k_curve takes a table model or the result of tune, not {type(fitted).__name__}.")
    ax = plain_axes(ax)
    for name, curve in curves.items():
        ax.plot(
            *zip(*sorted(curve.items()), strict=True),
            marker="o" * (len(curve) < 20),
            markersize=4,
            label=name,
        )
    ax.scatter(*chosen, s=160, facecolor="none", edgecolor=INK, linewidth=1.5, zorder=3)
    ks = sorted(next(iter(curves.values())))
    ax.set(xscale="log", xlabel="k, the number of neighbours", ylabel=label)
    ticks = (
        ks
        if len(ks) < 12
        else [own for own in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if ks[0] <= own <= ks[-1]]
    )
    ax.set_xticks(ticks or ks[::5], list(map(str, ticks or ks[::5])))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.grid(axis="y", alpha=0.3)
    if len(curves) > 1:
        ax.legend(title="weights", frameon=False, fontsize=9)
    set_title(ax, f"Held-out score by k; k = {chosen[0]} was chosen")
    return ax


def outlier_cut(data: Any, k: int = 1, quantile: float = 0.99, ax: Any = None) -> Any:
    """Each row's distance to its `k`-th neighbour, sorted, with the rows past the `quantile` marked.

    `data` is a table model, a fitted estimator, or numbers.
    """
    if not 0 < quantile < 1:
        raise ValueError(f"quantile must be above 0 and below 1, but it is {quantile!r}.")
    cloud = cloud_of(data)
    distances = cloud.nearest(None, check_k(k, cloud.rows.shape[0], among_others=True))[0][:, -1]
    return draw_cut(distances, float(np.quantile(distances, quantile)), f"distance to neighbour {k}", ax)


def draw_cut(scores: Any, cut: float, label: str, ax: Any) -> Any:
    ax, ascending = plain_axes(ax), np.sort(scores)
    within = int(np.searchsorted(ascending, cut, "right"))
    for first, last, style in (
        (0, within, {"color": ACCENT}),
        (within, len(scores), {"color": ALARM, "marker": ".", "ls": ""}),
    ):
        places = np.linspace(first, last - 1, min(last - first, _DRAWN_POINTS)).astype(int)
        ax.plot(100 * (places + 1) / len(scores), ascending[places], **style)
    ax.axhline(cut, color=FAINT, linestyle="--", linewidth=1)
    ax.annotate(f"cut at {rounded(cut)}", (0, cut), (0, 4), textcoords="offset points", color=INK, fontsize=9)
    ax.set(xlabel="rows, from the most ordinary (%)", ylabel=label, xlim=(-2, 102))
    set_title(ax, f"{len(scores) - within:,} of {len(scores):,} rows lie past the cut")
    return ax
