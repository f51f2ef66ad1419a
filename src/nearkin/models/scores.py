"""How good some predictions are."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.models.display import Displayed, Section
from nearkin.runtime.jit import Array

_SHOWN_CLASSES = 10
_RESIDUAL_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """What `evaluate` found. The attributes are as in a `Report`.

    `seen` counts the rows that equal a training row. If they were among those rows, the score flatters.
    """

    score: float
    standard_error: float
    baseline: float
    rows: int
    seen: int = 0
    classes: list[Any] | None = None
    confusion: Array | None = None
    residuals: Array | None = None

    def summary(self) -> list[str]:
        seen = f"{self.seen:,} of them equal a training row. A score on rows that a model holds flatters it."
        return [score_sentence(self, f"{self.rows:,} row" + "s" * (self.rows > 1))] + [seen] * (
            self.seen > self.rows / 20
        )

    def sections(self) -> Iterator[Section]:
        return error_sections(self)


def score_classes(truths: Array, predictions: Array, known: Array, labels: Array) -> Evaluation:
    """Of class numbers. The baseline gives the commonest of the `known` ones."""
    count, ranks = len(labels), np.argsort(np.argsort(labels))
    confusion = np.bincount(ranks[truths] * count + ranks[predictions], minlength=count**2).reshape(
        count, count
    )
    smoothed = (confusion.trace() + 1) / (len(truths) + 2)
    return Evaluation(
        score=float(confusion.trace() / len(truths)),
        standard_error=float(np.sqrt(smoothed * (1 - smoothed) / len(truths))),
        baseline=float(np.mean(truths == np.bincount(known).argmax())),
        rows=len(truths),
        classes=np.sort(labels).tolist(),
        confusion=confusion,
    )


def _r_squared(truths: Array, variance: float, predictions: Array) -> float:
    error = np.mean((truths - predictions) ** 2)
    return float(1 - error / variance if variance else error == 0)


def score_numbers(truths: Array, predictions: Array, known: Array) -> Evaluation:
    """The baseline gives the mean of the `known` targets."""
    deviations, residuals = (truths - truths.mean()) ** 2, truths - predictions
    score = functools.partial(_r_squared, truths, deviations.mean())
    influences = (residuals**2 - (1 - score(predictions)) * deviations) / (deviations.mean() or 1)
    return Evaluation(
        score=score(predictions),
        standard_error=float(influences.std() / len(truths) ** 0.5),
        baseline=score(known.mean()),
        rows=len(truths),
        residuals=residuals,
    )


def score_words(scored: Any) -> tuple[str, str]:
    """For an `Evaluation` or a `Report`, what its score is called and what its baseline always gives."""
    return ("Accuracy", "the largest class") if scored.residuals is None else ("R²", "the mean")


def score_sentence(scored: Any, rows: str) -> str:
    name, guess = score_words(scored)
    return (
        f"{name} {scored.score:.3f} ± {scored.standard_error:.3f} on {rows}. "
        f"Always giving {guess} scores {scored.baseline:z.3f}."
    )


def error_sizes(residuals: Array) -> dict[str, float]:
    return {
        "root mean square": float(np.sqrt(np.mean(residuals**2))),
        "mean absolute": float(np.abs(residuals).mean()),
    }


def error_sections(scored: Any) -> Iterator[Section]:
    if scored.residuals is not None:
        quantiles = zip(_RESIDUAL_QUANTILES, np.quantile(scored.residuals, _RESIDUAL_QUANTILES), strict=True)
        figures = error_sizes(scored.residuals) | {f"{share:.0%}": own for share, own in quantiles}
        yield Section("Residuals", [list(figures), list(map(rounded, figures.values()))])
    if scored.confusion is not None:
        yield _confusion(scored.confusion, [str(label) for label in scored.classes])


def rounded(number: float) -> str:
    """To four digits, without an exponent for everyday sizes."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:z.4g}"


def _confusion(counts: Array, names: list[str]) -> Section:
    if len(names) <= _SHOWN_CLASSES:
        rows = [[name, *map(str, own)] for name, own in zip(names, counts, strict=True)]
        return Section("Confusion (true class down, predicted across)", [["", *names], *rows])
    mistakes = counts - np.diag(counts.diagonal())
    worst = np.argsort(-mistakes, None, kind="stable")[: min(_SHOWN_CLASSES, np.count_nonzero(mistakes))]
    pairs = zip(*np.unravel_index(worst, counts.shape), strict=True)
    rows = [[names[true], names[given], str(counts[true, given])] for true, given in pairs]
    return Section("Commonest mistakes", [["true", "predicted", "rows"], *rows])
