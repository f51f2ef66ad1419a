"""The table model for classes."""

from typing import Any

import numpy as np

from nearkin.models.base import TableModel
from nearkin.models.polls import Poll
from nearkin.models.predictor import Asked, Named, check_coverage
from nearkin.models.sample import Sample
from nearkin.models.scores import Evaluation, score_classes
from nearkin.models.study import Findings
from nearkin.models.targets import read_labels
from nearkin.runtime.jit import Array
from nearkin.voting.calibration import calibrate
from nearkin.voting.weights import Ballots

MAX_CLASSES = 5000


class TableClassifier(TableModel):
    _stands_for = "AutoClassifier"

    @property
    def classes_(self) -> Array:
        return np.sort(np.asarray(self._state().voters.labels))

    def _read_targets(self, y: Any, hashes: Array, known: Array | None) -> tuple[Array, Array]:
        targets, labels = read_labels(y, hashes, known)
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. Is it a number?"
            )
        return targets, labels

    def _trust(self, sample: Sample, findings: Findings) -> Any:
        shares = [poll.shares(poll.ballots(findings.rule), sample.classes)[1] for poll in findings.polls]
        return calibrate(np.vstack(shares), sample.targets[findings.held_out])

    def _evaluation(self, truths: Array, predictions: Array, known: Array, labels: Any) -> Evaluation:
        return score_classes(truths, predictions, known, labels)

    def _outcomes(self, asked: Asked, poll: Poll, ballots: Ballots, in_full: bool) -> tuple[Array, ...]:
        winners, shares = poll.shares(ballots, len(np.asarray(asked.fitted.voters.labels)))
        return (winners, shares) if in_full else (winners,)

    def _hedges(self, asked: Asked, outcomes: list[Array], proba: bool, coverage: float | None) -> Named:
        if not proba and coverage is None:
            return []
        table, names = self._probabilities(asked, *outcomes), self.classes_.astype(str)
        columns = [(f"proba_{name}", own) for name, own in zip(names, table.T, strict=True) if proba]
        if coverage is not None:
            sets = np.packbits(asked.fitted.model.trust.sets(table, coverage), axis=1)
            distinct, numbers = np.unique(
                np.ascontiguousarray(sets).view(f"V{sets.shape[1]}"), return_inverse=True
            )
            marks = np.unpackbits(distinct[:, None].view(np.uint8), axis=1, count=len(names)).view(bool)
            columns.append(
                ("possible", np.array(["|".join(names[own]) for own in marks], object)[numbers.ravel()])
            )
        return columns

    def _probabilities(self, asked: Asked, winners: Array, shares: Array) -> Array:
        table = asked.fitted.model.trust.probabilities(shares, asked.oddities().doubts)
        tops = table.max(axis=1)
        level = np.flatnonzero(
            (table == tops[:, None]).sum(axis=1) > (table[np.arange(len(table)), winners] == tops)
        )
        table[level, winners[level]] = np.nextafter(tops[level], 1)  # So that `predict` is the argmax.
        return table[:, np.argsort(np.asarray(asked.fitted.voters.labels))]

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, with a column for each of `classes_`. A flagged row's are flatter."""
        asked = self._read(X)
        return self._probabilities(asked, *self._poll(asked, in_full=True))

    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Marks the `classes_` that each row could be. The true one is marked for `coverage` of rows."""
        check_coverage(coverage)
        return self._state().model.trust.sets(self.predict_proba(X), coverage)
