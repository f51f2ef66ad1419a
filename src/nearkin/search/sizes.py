"""Answers that would be too large to hold, or that come up short."""

import math

import numpy as np

from nearkin.runtime.jit import Array

MAX_ANSWER = 2**30  # Neighbours, which take 16 GB.
_FORECAST_QUERIES = 64


def _refusal(size: str, remedy: str) -> ValueError:
    return ValueError(
        f"The answer would hold {size} neighbours, and the limit is {MAX_ANSWER:,}. "
        f"Ask for {remedy}, or for fewer queries at a time."
    )


def check_answer(queries: int, k: int) -> None:
    if queries * k > MAX_ANSWER:
        raise _refusal(f"{queries * k:,}", "a smaller k")


def forecast_sample(queries: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(queries, min(queries, _FORECAST_QUERIES), replace=False))


def check_forecast(sizes: Array, queries: int) -> None:
    """From the `sizes` of a sample's answers. It refuses only what is well past doubt."""
    if (sizes.mean() - 4 * np.std(sizes) / math.sqrt(len(sizes))) * queries > MAX_ANSWER:
        raise _refusal(f"about {sizes.mean() * queries:,.0f}", "a smaller radius")


class Budget:
    """Counts the neighbours of one answer as they come."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, neighbours: int) -> None:
        self.spent += neighbours
        if self.spent > MAX_ANSWER:
            raise _refusal(f"over {self.spent:,}", "a smaller k or radius")


def short_answer(who: str, size: int, k: int) -> ValueError:
    return ValueError(
        f"k is {k}, but {who} has a distance to only {size} rows. "
        "There is none where a precomputed graph has no entry, where two rows have no column in common, "
        "or where it overflows or is infinite."
    )
