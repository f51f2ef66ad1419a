"""A recommender's settings."""

import numbers
from typing import Any, NamedTuple

from nearkin.metrics.likeness import SIMILARITIES, Likeness
from nearkin.search.inputs import check_choice, check_k

MAX_JOINT = 1000
_CHOICES = {"based_on": ("item", "user"), "similarity": SIMILARITIES, "weights": ("joint", "similarity")}


class Settings(NamedTuple):
    based_on: str
    similarity: str
    n_neighbors: int
    shrinkage: float
    weights: str
    min_support: int

    def likeness(self, width: int) -> Likeness:
        kind = SIMILARITIES.index(self.similarity)
        return Likeness(kind, float(self.shrinkage), float(self.min_support), float(width))


def fixed_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Those that are not "auto", once they are checked."""
    fixed = {name: own for name, own in given.items() if not (isinstance(own, str) and own == "auto")}
    for name, choices in _CHOICES.items():
        check_choice(name, given[name], ("auto", *choices))
    check_k(given["min_support"], float("inf"), name="min_support")
    k, shrinkage = (
        check_k(fixed.get("n_neighbors", 1), float("inf"), name="n_neighbors"),
        fixed.get("shrinkage", 0),
    )
    if not isinstance(shrinkage, numbers.Real) or not 0 <= float(shrinkage) <= 1e9:
        raise ValueError(f"shrinkage must be 'auto' or a number from 0 to 1e9, but it is {shrinkage!r}.")
    if k > MAX_JOINT and fixed.setdefault("weights", "similarity") == "joint":
        raise ValueError(f"Joint weights are for at most {MAX_JOINT:,} neighbours, but n_neighbors is {k:,}.")
    return fixed
