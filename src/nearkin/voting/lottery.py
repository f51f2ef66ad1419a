"""Random draws for `ties="random"`."""

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.grouping import scramble
from nearkin.search.results import Neighborhoods


def lottery(found: Neighborhoods, keys: Array, seed: int) -> Array:
    """A random number in [0, 1) for each entry, equal for equal keys of one query.

    It is drawn from the seed and the query's own neighbours, so a query's batch has no say.
    """
    entries = scramble(scramble(found.rows.view(np.uint64)) ^ found.distances.view(np.uint64))
    salts = scramble(np.add.reduceat(entries, found.offsets[:-1]) + np.uint64(seed))
    return (scramble(salts[found.owners()] + keys.astype(np.uint64)) >> np.uint64(11)) * 2.0**-53
