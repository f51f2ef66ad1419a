"""Class votes, and the rules that settle tied ones."""

from typing import NamedTuple, Protocol

import numpy as np

from nearkin.runtime.jit import Array, kernel
from nearkin.voting.lottery import lottery
from nearkin.voting.sums import TIED, join, split, unit_for
from nearkin.voting.weights import Ballots

TIE_RULES = ("fair", "first", "random", "abstain")


class Classes(Protocol):
    """What a count needs to know about the voters' classes. A `Roll` is one."""

    @property
    def labels(self) -> Array: ...

    @property
    def classes(self) -> int: ...

    @property
    def class_weights(self) -> Array | None: ...

    def largest(self, queries: Array, labels: Array, left_out: Array | None) -> tuple[Array, Array]: ...


class Outcome(NamedTuple):
    labels: Array  # The class of each ballot,
    probabilities: Array  # and that class's share of its query's vote.
    winners: Array  # The class each query is given,
    tied: Array  # and whether another had as many votes.


def count_votes(ballots: Ballots, roll: Classes, ties: str, seed: int, left_out: Array | None) -> Outcome:
    """`left_out` holds the row that each query is, in a leave-one-out vote."""
    voters, weights = ballots
    labels, queries = roll.labels[voters.rows], len(voters.offsets) - 1
    if roll.class_weights is not None:
        weights = weights * roll.class_weights[labels]
    if ties == "fair":
        priorities = voters.distances
    else:
        priorities = lottery(voters, labels, seed + 1) if ties == "random" else labels.astype(np.float64)
    outcome = Outcome(labels, np.empty(len(labels)), np.empty(queries, np.int64), np.empty(queries, bool))
    level, sums = np.zeros(len(labels), bool), np.zeros((roll.classes, 2), np.int64)
    if _count(voters.offsets, weights, priorities, sums, outcome, level):
        settled, winners = roll.largest(voters.owners()[level], labels[level], left_out)
        outcome.winners[settled] = winners
    return outcome


def write_probabilities(table: Array, numbers: Array, ballots: Ballots, outcome: Outcome, ties: str) -> None:
    """Into the queries' rows of zeros. A tied vote's winner is raised a little, to be the argmax."""
    table[numbers.repeat(ballots.voters.sizes()), outcome.labels] = outcome.probabilities
    if ties in ("fair", "random") and outcome.tied.any():
        winning = numbers[outcome.tied], outcome.winners[outcome.tied]
        table[winning] = np.nextafter(table[winning], 1)


@kernel
def _count(
    offsets: Array, weights: Array, priorities: Array, sums: Array, outcome: Outcome, level: Array
) -> bool:
    """Fill in `outcome`, giving a tied vote to the class with the lowest priority on any of its ballots.

    Where that too is tied, marks those ballots in `level`, and returns true.
    """
    labels, probabilities, any_level = outcome.labels, outcome.probabilities, False
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        unit = unit_for(weights[start:stop])
        highs = lows = np.int64(0)
        for entry in range(start, stop):
            high, low = split(weights[entry], unit)
            sums[labels[entry], 0] += high
            sums[labels[entry], 1] += low
            highs, lows = highs + high, lows + low
        total, top = join(highs, lows), 0.0
        for entry in range(start, stop):
            probabilities[entry] = join(sums[labels[entry], 0], sums[labels[entry], 1]) / total
            top = max(top, probabilities[entry])

        chosen, tied, is_level = -1, False, False
        for entry in range(start, stop):
            sums[labels[entry], 0] = sums[labels[entry], 1] = 0
            if probabilities[entry] < top * TIED:
                continue
            probabilities[entry] = top
            rival = chosen >= 0 and labels[entry] != labels[chosen]
            tied |= rival
            if chosen < 0 or priorities[entry] < priorities[chosen]:
                chosen, is_level = entry, False
            elif rival and priorities[entry] == priorities[chosen]:
                is_level = True
        outcome.winners[query], outcome.tied[query] = labels[chosen], tied
        if is_level:
            any_level = True
            for entry in range(start, stop):
                level[entry] = probabilities[entry] == top and priorities[entry] == priorities[chosen]
    return any_level
