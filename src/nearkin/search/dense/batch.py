"""The state of some queries during a scan."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.arrays import borrow
from nearkin.runtime.jit import Array, inline
from nearkin.search.dense.table import Table
from nearkin.search.images import Prepared
from nearkin.simd.product import BLOCK, multiply_block

GROUP = 48  # Probes whose dot products with one block fit in the first-level cache beside it.
DOTS = GROUP * BLOCK

QUERY = np.dtype(
    [
        ("bound", np.float32),  # No neighbour is farther than this, in the frame.
        ("waiting", np.int32),  # The length of its shortlist,
        ("review_at", np.int32),  # and the length at which that is next cut down.
        ("crowd", np.int32),  # With this many rows of a block passing, they are checked at once.
        ("home", np.int32),  # The cell with the nearest centre.
    ],
    align=True,
)

# A probe is a query rounded relative to the centre of the cell that is being scanned.
PROBE = np.dtype(
    [
        ("factor", np.float32),  # -2 times its scale
        ("slope", np.float32),  # -2 times its reach
        ("limit", np.float32),  # reach^2 - |q'|^2
        ("norm", np.float32),
        ("error", np.float32),
        ("query", np.int32),
    ],
    align=True,
)


class Batch(NamedTuple):
    # For each query:
    values: Array
    images: Array
    noise: Array  # The error of its image.
    queries: Array
    to_centres: Array
    depths: Array  # The radius from which it needs this cell's blocks, or infinity. Padded to whole blocks.
    lowers: Array  # Its shortlist: the rows' least and greatest possible distances, and their numbers.
    uppers: Array
    rows: Array
    # For each probe:
    probes: Array
    codes: Array
    starts: Array  # Cancels the 128 that was added to each code of the rows.


def new_batch(prepared: Prepared, room: int, words: int, centres: int) -> tuple[Batch, Array]:
    """With shortlists of so much `room`, in scratch that the caller is to give back."""
    count = len(prepared.values)
    scratch = borrow(12 * count * room)
    lists = np.ndarray((3, count, room), np.float32, scratch)
    batch = Batch(
        *prepared,
        np.empty(count, QUERY),
        np.empty((count, centres)),
        np.empty(count + BLOCK, np.float32),
        lists[0],
        lists[1],
        lists[2].view(np.int32),
        np.empty(count, PROBE),
        np.empty((count, words), np.int32),
        np.empty(count, np.int32),
    )
    return batch, scratch


@inline
def multiply_group(table: Table, block: int, batch: Batch, first: int, last: int, dots: Array) -> None:
    """Fill `dots` for the probes from `first` to `last`."""
    multiply_block(table.codes[block], batch.codes[first:last], batch.starts[first:last], dots)
