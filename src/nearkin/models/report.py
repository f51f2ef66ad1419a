"""What `fit` found, for a terminal or a notebook."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from nearkin.models.display import Displayed, Section
from nearkin.models.scores import error_sections, score_sentence
from nearkin.runtime.jit import Array

_SHOWN_COLUMNS, _SHOWN_OUTLIERS = 30, 30


@dataclasses.dataclass(frozen=True)
class ColumnReport:
    role: str
    weight: float  # Its share of the distance between two rows drawn at random.
    note: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """Figures from held-out rows. Scores are accuracy for classes and R² for numbers, as `score` gives.

    Attributes
    ----------
    score, standard_error : float
        From rows that had no part in learning the metric or choosing the settings, nor any copy to lean on.
    baseline : float
        The score of always giving the largest class, or the mean.
    rows, held_out, copies : int
        The rows given to `fit`, those that were scored, and those that only repeat another.
    settings : dict
        The ``metric``, ``scaling``, ``n_neighbors`` and ``weights`` in use.
    columns : dict
        For each column, its ``role``, ``weight`` and ``note``.
    leaks : list of str
        Columns that alone give the target almost exactly. They are still used.
    k_curve, metric_scores : dict
        The score at each k, and under each metric that was tried. The settings were chosen on these rows.
    classes : list, confusion : ndarray
        Held-out rows by true class (down) and predicted class (across). None for numbers.
    residuals : ndarray
        Each held-out target less its prediction. None for classes.
    outliers : list of int
        The ids of the rows that `drop_outliers` left out, the strangest first. No other figure counts them.
    """

    score: float
    standard_error: float
    baseline: float
    rows: int
    held_out: int
    copies: int
    settings: dict[str, Any]
    columns: dict[str, ColumnReport]
    leaks: list[str]
    k_curve: dict[int, float]
    metric_scores: dict[str, float]
    classes: list[Any] | None = None
    confusion: Array | None = None
    residuals: Array | None = None
    outliers: list[int] = dataclasses.field(default_factory=list)

    @property
    def ignored(self) -> dict[str, str]:
        """The columns that were left out, and why."""
        return {name: column.note for name, column in self.columns.items() if column.role == "ignore"}

    def summary(self) -> list[str]:
        lines = [
            score_sentence(self, f"{self.held_out:,} held-out rows of {self.rows:,}"),
            "Settings: " + ", ".join(f"{key}={value!r}" for key, value in self.settings.items()) + ".",
        ]
        if self.copies:
            lines.append(
                f"{self.copies:,} rows repeat others. No row was scored with the help of its copies."
            )
        if self.outliers:
            listed = ", ".join(map(str, self.outliers[:_SHOWN_OUTLIERS])) + ", ..." * (
                len(self.outliers) > _SHOWN_OUTLIERS
            )
            lines.append(f"Left out as outliers: {len(self.outliers):,} of the rows, with the ids {listed}")
        return lines + [
            f"Warning: {leak!r} alone gives the target away. Will it be known in time?" for leak in self.leaks
        ]

    def sections(self) -> Iterator[Section]:
        ranked = sorted(self.columns.items(), key=lambda item: (not item[1].note, -item[1].weight))
        shown = sorted(ranked[:_SHOWN_COLUMNS], key=lambda item: -item[1].weight)
        rows = [
            [name, own.role, f"{own.weight:.1%}" * (own.role != "ignore"), own.note] for name, own in shown
        ]
        more = f" ({len(shown)} of {len(ranked):,})" * (len(ranked) > len(shown))
        yield Section(f"Columns{more}", [["column", "role", "weight", "note"], *rows])
        for title, key, scores in (
            ("Score by k", "k", self.k_curve),
            ("Score by metric", "metric", self.metric_scores),
        ):
            yield Section(
                title, [[key, *map(str, scores)], ["score", *(f"{own:.3f}" for own in scores.values())]]
            )
        yield from error_sections(self)
