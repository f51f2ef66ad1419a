"""The hash functions for each kind of distance. They depend on nothing but the arrays that `draw` makes."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from nearkin.metrics.cosine import Correlation, Cosine
from nearkin.metrics.terms import padded_width
from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array, Scalar, kernel
from nearkin.search.approximate.shortcut import Parts, Site
from nearkin.search.grouping import mix
from nearkin.search.images import fit_frame, framed_images
from nearkin.search.inputs import Matrix
from nearkin.simd import vector
from nearkin.simd.machine import stack_array

TABLES = 32
_SET_DIGITS = 6
_SET_HASHES = _SET_DIGITS * TABLES
_BIT_DIGITS = 32
_ABREAST = 128  # Projections that are summed together.
_SPACING_SAMPLE = 512
_SLOT_SPACINGS = 4


class Hashed(NamedTuple):
    """Each is uint32 or float32, of shape (rows, digits, TABLES)."""

    digits: Array  # In place in the key.
    changes: Array  # Xored into the key, this gives the digit its next likeliest value.
    margins: Array  # The less, the likelier that a neighbour has that value.


class Family(ABC):
    widths: ClassVar[tuple[int, ...]] = (1,) * _BIT_DIGITS  # The bits of each digit, from the top of the key.

    def __init__(self, site: Site, parts: Parts) -> None:
        self._site = site

    @staticmethod
    @abstractmethod
    def draw(site: Site, random: np.random.Generator) -> Parts: ...

    @abstractmethod
    def hash(self, data: Matrix, are_queries: bool = True) -> Hashed: ...

    def depths(self, rows: int) -> list[int]:
        """The prefixes that are worth trying, longest first."""
        return [*range(min(rows.bit_length() + 9, _BIT_DIGITS), 3, -3)]


_BIT_PLACES = (np.uint32(1) << np.arange(_BIT_DIGITS - 1, -1, -1, dtype=np.uint32))[:, None]


def _of_bits(bits: Array, margins: Array) -> Hashed:
    return Hashed(bits * _BIT_PLACES, np.broadcast_to(_BIT_PLACES, bits.shape), margins)


class Projections(Family):
    """A digit tells whether a Gaussian projection falls in an odd or an even slot (Datar et al., 2004).

    For angles the slots have no end, which makes them the two sides of a random hyperplane (Charikar, 2002).
    """

    @staticmethod
    def draw(site: Site, random: np.random.Generator) -> Parts:
        origin, zoom = fit_frame(site.metric, site.rows)
        numbers = random.choice(len(site.rows), min(_SPACING_SAMPLE, len(site.rows)), replace=False)
        sample = framed_images(site.metric, site.rows, numbers, origin, zoom).astype(np.float64)
        gaps = np.array([np.linalg.norm(sample - image, axis=1) for image in sample[:32]])
        spacing = min(np.median(gaps.min(axis=1, where=gaps > 0, initial=np.inf)), 2.0**20)
        slot = 2.0**20 if isinstance(site.metric.formula, Cosine | Correlation) else _SLOT_SPACINGS * spacing
        shape = _BIT_DIGITS * TABLES // _ABREAST, site.columns, _ABREAST
        planes = (random.standard_normal(shape) / max(slot, 2.0**-40)).astype(np.float32)
        return {"origin": origin, "zoom": zoom, "planes": planes}

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._origin = expect(parts["origin"], np.float64, (padded_width(site.columns),))
        self._zoom = float(parts["zoom"])
        shape = _BIT_DIGITS * TABLES // _ABREAST, site.columns, _ABREAST
        self._planes = expect(parts["planes"], np.float32, shape)

    def hash(self, data: Array, are_queries: bool = True) -> Hashed:
        numbers, rows = np.arange(len(data)), np.require(data, np.float64, ["C", "W"])
        images = framed_images(self._site.metric, rows, numbers, self._origin, self._zoom, are_queries)
        slots = np.empty((len(data), _BIT_DIGITS, TABLES), np.float32)
        _project(images, self._planes, slots.reshape(len(data), -1))
        halves = slots / 2
        return _of_bits(halves - np.floor(halves) >= 0.5, np.abs(slots - np.rint(slots)))


@kernel
def _project(images: Array, planes: Array, slots: Array) -> None:
    for group in range(len(planes)):
        own = planes[group]
        for row in range(len(images)):
            image = images[row]
            sums = vector.load_floats(own, 0, _ABREAST) * image[0]
            for column in range(1, len(image)):
                sums = vector.multiply_add(
                    vector.load_floats(own, column * _ABREAST, _ABREAST), image[column], sums
                )
            vector.store(slots[row], group * _ABREAST, sums)


class BitSampling(Family):
    """A digit is one column of the row (Indyk and Motwani, 1998)."""

    @staticmethod
    def draw(site: Site, random: np.random.Generator) -> Parts:
        """Columns are drawn by how often two rows differ in them."""
        ones = site.rows.unpacked(random.integers(0, site.size, _SPACING_SAMPLE)).mean(axis=0)
        odds = ones * (1 - ones) + 1e-6
        return {"columns": random.choice(len(odds), (_BIT_DIGITS, TABLES), p=odds / odds.sum())}

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._columns = expect(parts["columns"], np.int64, (_BIT_DIGITS, TABLES), range(site.columns))

    def hash(self, data: Array, are_queries: bool = True) -> Hashed:
        bits = data.take(self._columns, axis=1) != 0
        return _of_bits(bits, np.zeros(bits.shape, np.float32))


class MinHash(Family):
    """A digit stands for the member of a set that comes first in a random order (Broder, 1997).

    Two sets agree on it with a probability equal to their Jaccard similarity. Its next likeliest value is the
    member that comes second. The first digit is the widest, since it may be the only one in a prefix.
    """

    widths = (14, 6, 4, 3, 3, 2)

    @staticmethod
    def draw(site: Site, random: np.random.Generator) -> Parts:
        return {"salts": random.integers(0, 2**32, (2, _SET_HASHES), np.uint32) | np.uint32(1)}

    def __init__(self, site: Site, parts: Parts) -> None:
        super().__init__(site, parts)
        self._salts = expect(parts["salts"], np.uint32, (2, _SET_HASHES))
        widths = np.array(self.widths, np.uint32)
        self._masks = (((1 << widths) - 1) << (32 - widths.cumsum(dtype=np.uint32))).repeat(TABLES)

    def depths(self, rows: int) -> list[int]:
        return [*range(_SET_DIGITS, 0, -1)]

    def hash(self, data: Matrix, are_queries: bool = True) -> Hashed:
        if isinstance(data, np.ndarray):
            owners, members = np.nonzero(data)
            offsets, present = np.searchsorted(owners, np.arange(len(data) + 1)), np.ones(len(members), bool)
        else:
            offsets, members, present = data.indptr.astype(np.int64), data.indices, data.data != 0
        digits, changes, margins = np.empty((3, data.shape[0], _SET_HASHES), np.uint32)
        margins = margins.view(np.float32)
        _least_hashes(
            offsets, members.astype(np.int32), present, self._salts, self._masks, digits, changes, margins
        )
        return Hashed(*(own.reshape(-1, _SET_DIGITS, TABLES) for own in (digits, changes, margins)))


@kernel
def _least_hashes(
    offsets: Array,
    members: Array,
    present: Array,
    salts: Array,
    masks: Array,
    digits: Array,
    changes: Array,
    margins: Array,
) -> None:
    firsts, seconds = stack_array(np.uint32, _SET_HASHES), stack_array(np.uint32, _SET_HASHES)
    factors, shifts = stack_array(np.uint32, _SET_HASHES), stack_array(np.uint32, _SET_HASHES)
    for which in range(_SET_HASHES):
        factors[which], shifts[which] = salts[0, which], salts[1, which]
    for row in range(len(digits)):
        for which in range(_SET_HASHES):
            firsts[which] = seconds[which] = 2**32 - 1
        for entry in range(offsets[row], offsets[row + 1]):
            member = np.uint32(mix(np.uint64(members[entry])))
            for which in range(_SET_HASHES if present[entry] else 0):
                rank: Scalar = np.uint32(member * factors[which] + shifts[which])
                seconds[which] = min(seconds[which], max(firsts[which], rank))
                firsts[which] = min(firsts[which], rank)
        for which in range(_SET_HASHES):
            # The least ranks have their top bits clear, so they are spread again before some are kept.
            first, second = firsts[which] * np.uint32(0x9E3779B1), seconds[which] * np.uint32(0x9E3779B1)
            first, second = first ^ (np.uint32(first) >> 16), second ^ (np.uint32(second) >> 16)
            digits[row, which], changes[row, which] = first & masks[which], (first ^ second) & masks[which]
            margins[row, which] = np.float32(seconds[which]) - np.float32(firsts[which])
