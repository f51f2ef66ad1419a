"""The table model for numbers."""

from typing import Any

import numpy as np

from nearkin.models.base import TableModel
from nearkin.models.polls import Poll
from nearkin.models.predictor import Asked, Named, check_coverage
from nearkin.models.sample import Sample
from nearkin.models.scores import Evaluation, score_numbers
from nearkin.models.study import Findings
from nearkin.models.targets import read_numbers
from nearkin.runtime.jit import Array
from nearkin.voting.intervals import Signs, fit_intervals, usual_distance
from nearkin.voting.weights import Ballots


class TableRegressor(TableModel):
    _stands_for = "AutoRegressor"

    def _read_targets(self, y: Any, hashes: Array, known: Array | None) -> tuple[Array, None]:
        return read_numbers(y, len(hashes)), None

    def _trust(self, sample: Sample, findings: Findings) -> Any:
        parts = []
        for poll in findings.polls:
            ballots, nearest = poll.ballots(findings.rule), poll.nearest(findings.rule.k)
            means = poll.means(ballots)
            parts.append((means, poll.spreads(ballots, means), nearest / usual_distance(nearest)))
        signs = Signs(*map(np.concatenate, zip(*parts, strict=True)))
        return fit_intervals(signs, sample.targets[findings.held_out], sample.targets)

    def _evaluation(self, truths: Array, predictions: Array, known: Array, labels: Any) -> Evaluation:
        return score_numbers(truths, predictions, known)

    def _outcomes(self, asked: Asked, poll: Poll, ballots: Ballots, in_full: bool) -> tuple[Array, ...]:
        means = poll.means(ballots)
        return (means, poll.spreads(ballots, means)) if in_full else (means,)

    def _hedges(self, asked: Asked, outcomes: list[Array], proba: bool, coverage: float | None) -> Named:
        if proba:
            raise ValueError("This model predicts numbers, which have no probabilities. Ask for an interval.")
        if coverage is None:
            return []
        return list(zip(("low", "high"), self._intervals(asked, outcomes, coverage).T, strict=True))

    def _intervals(self, asked: Asked, outcomes: list[Array], coverage: float) -> Array:
        model, (means, spreads) = asked.fitted.model, outcomes
        signs = Signs(means, spreads, asked.nearest / model.lookout.usual)
        return model.trust.around(signs, asked.oddities().doubts, coverage)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """A low and a high end for each row, of shape (rows, 2), that hold about `coverage` of the targets.

        They are wider where the neighbours disagree or are far, and for a flagged row.
        """
        check_coverage(coverage)
        asked = self._read(X)
        return self._intervals(asked, self._poll(asked, in_full=True), coverage)
