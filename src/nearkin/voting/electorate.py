"""Who votes: the training rows, each with its mass, or the pools of their copies."""

import math
from typing import Any

from nearkin.runtime.jit import Array
from nearkin.search.engine import Engine
from nearkin.search.repeats import are_many
from nearkin.voting.places import FULL
from nearkin.voting.pools import PooledCopies


class Electorate:
    """Copies of a row are pooled only if they agree on all the `keys`."""

    def __init__(self, engine: Engine, masses: Array | None, keys: list[Array], leave_one_out: bool) -> None:
        self.masses = masses
        self.total_mass = engine.size if masses is None else math.fsum(masses) * (1 + FULL / 2)
        found = [segment.repeats for segment in engine.view().segments if segment.repeats]
        many = any(are_many(groups.sizes(), engine.size) for groups in found)
        repeats = engine.view(as_one=True).segments[0].repeats if many else None
        self.pools = None if repeats is None else PooledCopies(repeats, keys, masses, leave_one_out)
        self.records: Any = None  # What the estimator has made of its targets, for these voters.
