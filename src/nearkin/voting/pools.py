"""Copies of a row vote as one, so that a million tied rows cost no more than a few.

A pool is the copies of one row that agree on a key: their labels, or nothing for a mean. Voters are numbered
so that voter r, below the number of rows, is the pool of row r without r, which is what a leave-one-out vote
needs. The whole pools follow.
"""

from collections.abc import Callable

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.grouping import Groups, group_by, subdivide
from nearkin.search.results import Neighborhoods
from nearkin.voting.sums import sum_groups


class PooledCopies:
    """Only with `leave_one_out` do the voters below the number of rows get values, which takes far longer."""

    def __init__(self, repeats: Groups, keys: list[Array], masses: Array | None, leave_one_out: bool) -> None:
        self._rows, self.leave_one_out = subdivide(repeats, keys), leave_one_out
        self._by_repeat = group_by(repeats.of_item[self._rows.first_items()])
        self._size = len(repeats.of_item)
        self._member_masses = None if masses is None else masses[self._rows.items]
        if self._member_masses is None:
            sizes = self._rows.sizes()
            self.masses = self._for_voters(sizes, lambda: sizes.repeat(sizes) - 1)
        else:
            self.masses = self._sums(self._member_masses)

    def _for_voters(self, wholes: Array, rests: Callable[[], Array]) -> Array:
        """From a value for each pool, and for each member that of the rest of its pool."""
        values = np.zeros(self._size + len(wholes))
        values[self._size :] = wholes
        if self.leave_one_out:
            values[self._rows.items] = rests()
        return values

    def _sums(self, values: Array) -> Array:
        """Each voter's sum, from each member's value."""
        wholes, rests = np.empty(len(self._rows.offsets) - 1), np.empty(self._size * self.leave_one_out)
        sum_groups(self._rows.offsets, values, wholes, rests)
        return self._for_voters(wholes, lambda: rests)

    def voters(self, found: Neighborhoods, left_out: Array | None) -> Neighborhoods:
        """Turn distinct rows into their pools, less each query's own row if it is `left_out`."""
        starts = self._by_repeat.offsets[found.rows]
        counts = self._by_repeat.offsets[found.rows + 1] - starts
        before = np.concatenate([[0], np.cumsum(counts)])
        pools = self._by_repeat.items[np.arange(before[-1]) + (starts - before[:-1]).repeat(counts)]
        voters = Neighborhoods(
            before[found.offsets], found.distances.repeat(counts), pools + np.int64(self._size)
        )
        if left_out is not None:
            own_rows = left_out.repeat(voters.sizes())
            np.copyto(voters.rows, own_rows, where=pools == self._rows.of_item[own_rows])
        return voters

    def keys(self, row_keys: Array) -> Array:
        """Each voter's key, from each row's."""
        return np.concatenate([row_keys, row_keys[self._rows.first_items()]])

    def means(self, targets: Array) -> Array:
        """Each voter's mean target, from each row's."""
        means, used = (
            np.zeros((len(self.masses), targets.shape[1])),
            slice(0 if self.leave_one_out else self._size, None),
        )
        for output, column in enumerate(targets.T):
            values = column[self._rows.items]
            shrink = 2.0**-100 if max(values.max(), -values.min()) > 1e200 else 1.0  # No sum may overflow.
            terms = values * shrink if self._member_masses is None else values * shrink * self._member_masses
            totals, masses = self._sums(terms)[used], self.masses[used]
            quotients = np.divide(totals, masses, out=totals, where=masses > 0) / shrink
            # Rounding must not carry a mean outside its terms: copies that agree give their own value.
            means[used, output] = np.clip(quotients, self._least(values)[used], -self._least(-values)[used])
        return means

    def _least(self, values: Array) -> Array:
        """Each voter's least value among the members that have any mass."""
        starts, sizes = self._rows.offsets[:-1], self._rows.sizes()
        if self._member_masses is not None:
            values = np.where(self._member_masses > 0, values, np.inf)
        least = np.minimum.reduceat(values, starts)

        def of_rests() -> Array:
            is_least = values == least.repeat(sizes)
            second = np.minimum.reduceat(np.where(is_least, np.inf, values), starts)
            alone = is_least & (np.add.reduceat(is_least, starts) == 1).repeat(sizes)
            return np.where(alone, second.repeat(sizes), least.repeat(sizes))

        return self._for_voters(least, of_rests)
