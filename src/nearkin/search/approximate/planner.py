"""Decides, for one store, whether a call is served by an approximate index, and at what effort."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.runtime.threads import ForkSafeLock
from nearkin.search.approximate.calibration import SAMPLE, Exam, Setting, can_vouch
from nearkin.search.approximate.shortcut import Shortcut, ShortcutScan, Site
from nearkin.search.collector import Goal
from nearkin.search.inputs import Matrix
from nearkin.search.results import Neighbors, Plan
from nearkin.search.scan import Demand, Scan
from nearkin.search.solo import Solos

USUAL_K = 10

_LEAST_ROWS = 256
_MAX_SHARE = 1 / 8  # Of the rows, for k.
_REPAID_AFTER = 10_000  # Building and calibrating cost about as much as this many exact queries.
_WORTH_THE_LOSS = 0.7  # The most of exact search's time that `auto` will spend on an approximate answer.
_HOPELESS = 200  # Times exact search's time, past which even an index that was asked for is passed over.


class Aim(NamedTuple):
    """What the user asked of approximate search."""

    recall: float = 1.0
    seed: int = 0
    sample: Matrix | None = None  # Queries to calibrate on, in place of some rows.
    eager: bool = False  # Build without waiting for enough queries to repay it.


class Source(NamedTuple):
    """What a store lends. `exact_seconds` is an estimate for one query of many like those demanded."""

    size: int
    rows: Callable[[Array], Matrix]
    site: Callable[[Array], Site]
    exact: Callable[[Demand], Scan]
    exact_seconds: Callable[[Demand], float]


class _Choice(NamedTuple):
    """Exact search, if there is no `setting`. Then the plan has only a reason."""

    plan: Plan
    setting: Setting | None = None
    scan: ShortcutScan | None = None
    solos: Solos | None = None


def _exact(reason: str) -> _Choice:
    return _Choice(Plan("", reason))


_TOO_FEW_QUERIES = _exact("there have been too few queries to repay an approximate index")
_NO_SUCH_RADIUS = _exact("an approximate index takes one radius, finite and above 0")


def _key(goal: Goal) -> tuple[int, float] | None:
    """The k and the radius to calibrate for. Both are rounded up, so that there are few in all."""
    if goal.k or goal.radii is None:
        step = 1 << max(goal.k.bit_length() - 5, 0)
        return -(-goal.k // step) * step, 0.0
    radius = float(goal.radii.max())
    if not 0 < radius < 2.0**1000 or goal.radii.min() < radius:
        return None
    fraction, exponent = math.frexp(radius)
    return 0, math.ldexp(math.ceil(fraction * 64) / 64, exponent)


class Approximation:
    """`kind` was `named` by the user, or else is used only where it beats exact search."""

    def __init__(self, kind: type[Shortcut], named: bool, aim: Aim, n_jobs: int | None) -> None:
        self.kind, self._named, self._aim, self._n_jobs = kind, named, aim, n_jobs
        self._shortcut: Shortcut | None = None
        self._choices: dict[tuple[int, float], _Choice] = {}
        self._latest: _Choice | None = None
        self._asked, self._changing = 0, ForkSafeLock()

    @property
    def is_built(self) -> bool:
        return self._shortcut is not None

    def plan(self, exact: Plan) -> Plan:
        """For the latest call."""
        if not (choice := self._latest):
            return exact
        return choice.plan if choice.setting else exact._replace(reason=f"exact, since {choice.plan.reason}")

    def scan(self, source: Source, demand: Demand) -> Scan | None:
        """None where exact search is to be used."""
        self._asked += len(demand.numbers)
        if not (key := _key(demand.goal)):
            choice = _NO_SUCH_RADIUS
        elif self._aim.eager or self._named or self._asked >= _REPAID_AFTER:
            choice = self._choice(source, key, demand.n_jobs)
        else:
            choice = _TOO_FEW_QUERIES
        self._latest = choice
        return choice.scan

    def stop_waiting(self) -> None:
        """Act as it will once many queries have come."""
        self._asked = max(self._asked, _REPAID_AFTER)

    def nearest_one(self, query: Array, k: int) -> Neighbors | None:
        """A quick way for a k that has been calibrated. With None, take the usual one."""
        choice = self._choices.get((k, 0.0))
        if not choice or choice.solos is None:
            return None
        self._latest = choice
        return choice.solos.nearest(query, k)

    def build(self, source: Source) -> None:
        if (self._aim.eager or self._named) and not self._choices:
            self._latest = self._choice(source, (USUAL_K, 0.0), self._n_jobs)

    def _choice(self, source: Source, key: tuple[int, float], n_jobs: int | None) -> _Choice:
        if key not in self._choices:
            with self._changing.lock:
                if key not in self._choices:
                    self._choices[key] = self._calibrate(source, *key, n_jobs)
        return self._choices[key]

    def _site(self, source: Source) -> Site:
        random = np.random.default_rng([self._aim.seed, 1])
        return source.site(random.choice(source.size, min(SAMPLE, source.size // 2), replace=False))

    def _calibrate(self, source: Source, k: int, radius: float, n_jobs: int | None) -> _Choice:
        kind, aim = self.kind, self._aim
        if source.size < _LEAST_ROWS or k > _MAX_SHARE * source.size:
            return _exact(f"there are too few rows for {kind.name} to skip any")
        if not (k or kind.takes_radius):
            return _exact(f"{kind.name} cannot search by radius")
        site, own = self._site(source)._replace(n_jobs=n_jobs), aim.sample is None
        goal = Goal(k, radii=None if k else np.array([radius]))
        twins_count = kind.is_for_twins or site.metric.signed  # Below 0, a jump in distance means nothing.
        exam = Exam(source.rows(site.held_out) if own else aim.sample, own, twins_count, goal, n_jobs)
        if not can_vouch(count := len(exam.demand.numbers), aim.recall):
            return _exact(f"a sample of {count:,} is too small to vouch for a recall of {aim.recall:g}")
        most_seconds = source.exact_seconds(exam.demand) * (_HOPELESS if self._named else _WORTH_THE_LOSS)
        if not self._named and 2 * kind.least_seconds(site) > most_seconds:
            return _exact("that is as quick here as an approximate index could be")
        exam.learn_answers(source.exact(exam.demand), source.size)
        shortcut = self._shortcut or kind(site, kind.make_parts(site))
        setting = exam.calibrate(shortcut, aim.recall, max(most_seconds, 1e-3 * self._named))
        # One that fails at its first try is not worth its memory.
        if setting or self._named or self._choices:
            self._shortcut = shortcut
        if not setting:
            return _exact(f"a sample did not show that {kind.name} gives the recall in good time")
        return self._chosen(shortcut, k, radius, setting)

    def _chosen(self, shortcut: Shortcut, k: int, radius: float, setting: Setting) -> _Choice:
        scan = ShortcutScan(shortcut, shortcut.ladders(k)[setting.ladder][setting.rung], setting.seconds)
        reason = (
            f"{'it was asked for' if self._named else 'it is quicker than exact search'}, and calibrated on "
            f"{setting.queries:,} {'rows' if self._aim.sample is None else 'queries'} "
            f"for {f'k = {k}' if k else f'a radius of {radius:.3g}'}"
        )
        solos = Solos(shortcut.metric, scan) if shortcut.can_go_solo else None
        return _Choice(Plan(shortcut.name, reason, round(setting.recall, 4)), setting, scan, solos)

    def saved(self) -> dict[str, Any]:
        with self._changing.lock:
            choices = [
                [*key, list(own.setting) if own.setting else own.plan.reason]
                for key, own in self._choices.items()
            ]
            return {
                "name": self.kind.name,
                "parts": self._shortcut and self._shortcut.parts,
                "choices": choices,
            }

    def restore(self, source: Source, saved: dict[str, Any]) -> None:
        if saved["name"] != self.kind.name:
            return
        if saved["parts"]:
            self._shortcut, self._asked = self.kind(self._site(source), saved["parts"]), _REPAID_AFTER
        for k, radius, outcome in saved["choices"]:
            if self._shortcut and not isinstance(outcome, str):
                choice = self._chosen(self._shortcut, k, radius, Setting(*outcome))
            else:
                choice = _exact(outcome)
            self._latest = self._choices[k, radius] = choice
