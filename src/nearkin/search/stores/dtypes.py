"""Chooses the type in which rows are kept. It never changes a value that float64 can hold."""

from collections.abc import Iterator

import numpy as np

from nearkin.runtime.arrays import is_mapped
from nearkin.runtime.jit import Array

STORAGE_TYPES = np.uint8, np.float32, np.float64  # Few, since each compiles its own kernels.
_WORTH_NARROWING_BYTES = 2**25


class DoesNotFit(Exception):
    """Some value is not one that the type can hold."""


def can_borrow(data: Array) -> bool:
    """Whether kernels can use these rows where they are, and nobody will change them."""
    return is_mapped(data) and data.dtype in STORAGE_TYPES and data.flags.c_contiguous and data.flags.aligned


def storage_types(data: Array) -> Iterator[type]:
    """The types to try in turn. Pixels, counts and indicators often arrive in a needlessly wide one."""
    for dtype in STORAGE_TYPES[:-1]:
        if np.can_cast(data.dtype, dtype):
            yield dtype
        elif data.nbytes >= _WORTH_NARROWING_BYTES:
            sample = data[:: len(data) // 16 + 1]
            if _fits(sample, np.empty(sample.shape, dtype)):
                yield dtype
    yield np.float64


def _fits(source: Array, target: Array) -> bool:
    with np.errstate(all="ignore"):
        target[:] = source
    return bool((target == source).all())


def copy_exactly(source: Array, target: Array) -> None:
    if target.dtype == np.float64 or np.can_cast(source.dtype, target.dtype):
        target[:] = source
    elif not _fits(source, target):
        raise DoesNotFit
