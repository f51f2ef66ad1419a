"""Chooses how to fill a column: some donors hide their cell, and are filled from the others."""

import dataclasses

import numpy as np

from nearkin.models.imputing.donors import Donors, Panel
from nearkin.models.imputing.guide import Lens
from nearkin.models.polls import Poll, Rule
from nearkin.models.study import usual_gap
from nearkin.runtime.jit import Array

_NARROW = 100
# A few donors rank the lenses as well as many do. The best rule depends on how near the nearest are.
_DONORS_FOR_LENS, _DONORS_FOR_RULE = 1024, 20_000
_CELLS_FOR_LENS, _CELLS_FOR_RULE = 128, 256
_EXTREMES = 32
_JUDGE = Rule(8, "distance")
_RULES = [Rule(32, "centred", 1), Rule(6, "distance"), Rule(32, "uniform")]


@dataclasses.dataclass(frozen=True)
class Filling:
    lens: Lens
    rule: Rule


class _Audition:
    """Donors are taken in a set order: those with extreme values, and then the rest, which are shuffled.

    In a heavy-tailed column the extremes make most of the error, and a plain sample would miss them.
    """

    def __init__(self, donors: Donors, k: int | None) -> None:
        self._donors, self._k, self._count = donors, k, len(donors.rows)
        self.order, self._extremes = np.arange(self._count), 0
        if not len(donors.choices) and self._count > _CELLS_FOR_LENS:
            gaps = np.abs(donors.targets - donors.targets.mean())
            far = np.flatnonzero(gaps >= np.partition(gaps, -_EXTREMES)[-_EXTREMES])
            far = far[np.argsort(-gaps[far], kind="stable")[:_EXTREMES]]
            self.order, self._extremes = np.append(far, np.delete(self.order, far)), _EXTREMES
        self._values = self._as_if_blank(donors.rows[self.order[:_CELLS_FOR_RULE]])

    def _as_if_blank(self, rows: Array) -> Array:
        known = self._donors.known
        if known.cells.shape[1] > _NARROW:  # Then one cell says little about the guesses at a row's blanks.
            return known.values[rows]
        cells = known.cells[rows]
        cells[:, self._donors.column] = np.nan
        return known.guide.values(cells)

    def fitting(self, rule: Rule, unit: float = 1) -> Rule:
        return Rule(min(self._k or rule.k, self._count - 1), rule.weights, rule.bandwidth * unit)

    def poll(self, panel: Panel, places: Array, rule: Rule) -> Poll:
        """For the first so many donors of the order, which have these `places` in the panel."""
        queries = panel.crowd.space.seen(self._values, np.arange(len(places)))
        own, targets = panel.pools.groups.of_item[places], self._donors.targets[self.order[: len(places)]]
        return panel.crowd.poll_without(queries, own, targets, self.fitting(rule).k)

    def loss(self, poll: Poll, rule: Rule) -> float:
        """An estimate of the sum over all donors."""
        losses = self._donors.losses(poll, rule, self.order[: len(poll.found.sizes())])
        return float(
            losses[: self._extremes].sum() + losses[self._extremes :].mean() * (self._count - self._extremes)
        )


def choose_filling(donors: Donors, k: int | None, n_jobs: int | None) -> tuple[Filling, Panel | None]:
    """With the panel of all the donors, if that was made on the way."""
    lenses, count = donors.known.guide.lenses(donors.column), len(donors.rows)
    if count == 1:
        return Filling(lenses[0], Rule(1, "uniform")), None
    audition = _Audition(donors, k)

    def cast(lens: Lens, most: int, cells: int, rule: Rule) -> tuple[Panel, Poll]:
        """A panel of all the donors has them in their own order."""
        some = audition.order[:most] if most < count else None
        panel = donors.panel(lens, n_jobs, some)
        return panel, audition.poll(panel, audition.order[:cells] if some is None else np.arange(cells), rule)

    def judge(lens: Lens) -> float:
        poll = cast(lens, _DONORS_FOR_LENS, _CELLS_FOR_LENS, _JUDGE)[1]
        return audition.loss(poll, audition.fitting(_JUDGE))

    lens = min(lenses, key=judge)
    panel, poll = cast(lens, _DONORS_FOR_RULE, _CELLS_FOR_RULE, _RULES[0])
    unit = usual_gap(poll)
    rule = min((audition.fitting(own, unit) for own in _RULES), key=lambda own: audition.loss(poll, own))
    return Filling(lens, rule), panel if count <= _DONORS_FOR_RULE else None
