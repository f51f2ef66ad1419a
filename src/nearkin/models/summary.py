"""Sums up a study: what to look out for in new rows, and the report."""

from collections.abc import Callable

import numpy as np

from nearkin.models.flags import Lookout
from nearkin.models.leaks import leaking_columns
from nearkin.models.report import ColumnReport, Report
from nearkin.models.sample import Sample
from nearkin.models.scores import Evaluation
from nearkin.models.study import Findings, Options
from nearkin.runtime.jit import Array

_SURVEYED_ROWS = 1000


def survey(sample: Sample, findings: Findings) -> Lookout:
    """What ordinary rows are like in the chosen space."""
    rows = sample.originals[:_SURVEYED_ROWS]
    cells, others = sample.cells.take(rows), sample.cells.take(np.roll(rows, 1))
    parts = findings.crowd.space.parts(sample.schema, cells, others)
    weights = parts.sum(axis=0) / parts.sum() if parts.any() else np.full(parts.shape[1], 1 / parts.shape[1])
    nearest = sample.poll_others(findings.crowd, rows, 1).nearest(1)
    return Lookout.of(sample.schema, cells, weights, nearest, np.median(parts.sum(axis=1)))


def make_report(
    sample: Sample,
    findings: Findings,
    options: Options,
    lookout: Lookout,
    judge: Callable[[Array], Evaluation],
) -> Report:
    schema, leaks = sample.schema, leaking_columns(sample)
    weights = {
        field.name: own
        for field, own in zip(schema.measured + schema.texts, lookout.weights.tolist(), strict=True)
    }
    usual = {"learned": "learned", "gower": "minmax"}.get(findings.metric, "zscore")
    honest = judge(findings.honest)
    return Report(
        score=honest.score,
        standard_error=honest.standard_error,
        baseline=honest.baseline,
        rows=len(sample.targets),
        held_out=len(findings.held_out),
        copies=len(sample.targets) - len(sample.originals),
        settings={
            "metric": findings.metric,
            "scaling": usual if options.scaling == "auto" or findings.metric == "gower" else options.scaling,
            "n_neighbors": findings.rule.k,
            "weights": findings.rule.weights,
        },
        columns={
            field.name: ColumnReport(
                field.role,
                weights.get(field.name, 0.0),
                "it gives the target away" if field.name in leaks else field.note,
            )
            for field in schema.fields
        },
        leaks=leaks,
        k_curve={k: judge(predictions).score for k, predictions in findings.by_k.items()},
        metric_scores={name: judge(predictions).score for name, predictions in findings.by_metric.items()},
        classes=honest.classes,
        confusion=honest.confusion,
        residuals=honest.residuals,
    )
