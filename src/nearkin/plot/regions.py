"""What a model predicts at every point of a plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.plot.clouds import are_classes, sample_of
from nearkin.plot.style import Palette, new_axes, plain_axes, plane, set_title

_PIXELS = 240
_DRAWN_ROWS = 2000


def decision_regions(
    X: Any, y: Any, ks: Sequence[int] = (1, 5, 25), estimator: Any = None, axes: Any = None
) -> Any:
    """A panel for each of `ks`, with the rows of `X`, which has two columns, over the predictions.

    `estimator` is copied for each k. It may be a Pipeline that ends in a neighbours model. None is
    `KNeighborsClassifier`, or `KNeighborsRegressor` if `y` holds floats or over 50 different integers.
    """
    from sklearn.base import clone, is_classifier  # Slow to import, and few pictures need it.

    from nearkin.estimators.classifier import KNeighborsClassifier
    from nearkin.estimators.regressor import KNeighborsRegressor

    (points, names), targets = plane(X), np.asarray(y)
    if estimator is None:
        estimator = KNeighborsClassifier() if are_classes(targets) else KNeighborsRegressor()
    setting = f"{estimator.steps[-1][0]}__n_neighbors" if hasattr(estimator, "steps") else "n_neighbors"
    models = [clone(estimator).set_params(**{setting: k}).fit(points, targets) for k in ks]
    axes = new_axes(len(ks), (3.4 * len(ks) + 1.2, 3.6)) if axes is None else np.ravel(axes)
    if len(axes) != len(ks):
        raise ValueError(f"There are {len(axes)} axes for {len(ks)} values of k.")
    margins = 0.05 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    ends = np.column_stack([points.min(axis=0) - margins, points.max(axis=0) + margins])
    middles = [np.linspace(low, high, 2 * _PIXELS + 1)[1::2] for low, high in ends]
    grid = np.stack(np.meshgrid(*middles), axis=-1).reshape(-1, 2)
    palette, drawn = Palette(targets, is_classifier(estimator)), sample_of(len(points), _DRAWN_ROWS)
    for ax, k, model in zip(map(plain_axes, axes), ks, models, strict=True):
        image = palette.of(model.predict(grid)).reshape(_PIXELS, _PIXELS, 4)
        ax.imshow(image, extent=ends.ravel(), origin="lower", aspect="auto", alpha=0.3)
        ax.scatter(*points[drawn].T, c=palette.of(targets[drawn]), s=14, edgecolor="white", linewidth=0.4)
        ax.set(xlabel=names[0], ylabel=names[1] if ax is axes[0] else "")
        set_title(ax, f"k = {k}")
    palette.explain(axes[-1])
    return axes
