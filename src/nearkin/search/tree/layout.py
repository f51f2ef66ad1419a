"""How a tree is stored."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array

FAN = 16
LEAF = 64
MAX_DEPTH = 48
# Framed values are clamped to this, so that sums of squares stay finite. That never widens a gap.
LARGEST = 2.0**40
SLOPE = 2.0**-44  # Lets far outliers have large errors without blunting every query.

CHILD = np.dtype(
    [
        ("start", np.int32),  # The place of its first row.
        ("count", np.int32),  # With at most LEAF rows it is a leaf.
        ("node", np.int32),  # Otherwise this is its number.
        ("side", np.int32),  # During the build, which of the two copies holds its rows.
    ]
)


class Tree(NamedTuple):
    rows: Array  # As they were given.
    numbers: Array  # The row at each place.
    columns: Array  # (width, places and padding): the framed images.
    children: Array  # (nodes, FAN)
    # (nodes, 2, width, FAN): the children's lowest and highest values; or centres, and radii in [1, 0].
    bounds: Array
    # (nodes, FAN, padded width): the value of each column that is constant in a child, or else NaN.
    # Empty unless many are, as with categories.
    constants: Array
    balls: bool
    centre: Array
    zoom: float
    noise: float  # No image's error, in the frame, is more than this plus SLOPE times its size.
    strays: int  # Rows with no image. Each is placed at the origin, where it seems nearer than it is.
