"""What a metric declares."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from nearkin.runtime.jit import Array

MAX_VALUE = 1e300  # Keeps every difference, and every sum of them, finite.
MAX_FACTOR = 1e150  # The same for products.


class Formula(Protocol):
    """Only `distance` is required. The fields of `Metric` say which other methods there are."""

    def distance(self, query: Any, row: Any) -> float:
        """From a float64 query, which may be zero-padded, to a stored row; or between two `SparseRow`s.

        Infinity means that the two have no distance.
        """

    def to_image(self, values: Array, image: Array, is_query: bool) -> float:
        """Write the image of a row. Both are float64 and zero-padded. NaN means that it has none.

        Returns the image's share of the most by which `reach(distance)` is off the gap between two images,
        beyond a relative 2**-28.
        """

    def reach(self, distance: float, query: Array) -> float:
        """How far apart the images of the query and of a row at `distance` are."""

    def from_overlap(self, overlap: Any, query_size: float, row_sizes: Any) -> Any:
        """For a vector of rows, at most their distances, given at least their overlaps with the query."""


class Overlap(Enum):
    """What two rows have in common: a sum over the columns where neither is zero."""

    COSINE = auto()  # Products of unit vectors. A row's size is its length.
    MASS = auto()  # The smaller of the two magnitudes. A row's size is the sum of its magnitudes.
    COUNT = auto()  # Ones. A row's size is the number of its values that are not zero.
    PRODUCT = auto()  # Products of the values as they are.


@dataclass(frozen=True)
class Metric:
    """A formula for rows of one width, and what it allows."""

    formula: Any  # A `Formula`. Or, if not `compiled`, a function of two matrices, or None for precomputed.
    compiled: bool = True
    # The distance grows with the Minkowski distance of this order between the *images* of two rows.
    norm: float | None = None
    image_width: int | None = None  # None where a row is its own image.
    scales: Array | None = None  # Where an image is the row times a factor for each column.
    for_rows: Callable[[Array], Any] | None = None  # Makes the formula whose images suit some rows.
    overlap: Overlap | None = None
    overlap_squares: bool = False  # `from_overlap` bounds the squared distance, which spares a root.
    binary: bool = False  # It sees only whether a value is zero, and `from_overlap` is exact.
    counts_differences: bool = False  # It is the share of columns that differ, so `binary` on 0 and 1.
    ranges: Array | None = None  # It is Gower's distance with these, where 0 marks a category.
    words_from: int | None = None  # It is Manhattan before this column, plus the squares from it on.
    sparse: bool = True  # Columns that are zero in both rows can be skipped.
    signed: bool = False  # Distances can be negative.
    missing: bool = False  # NaN is a missing value.
    largest: float = MAX_VALUE
    check: Callable[[Any, str], None] | None = None  # Refuses further values in a named matrix.
