"""Rows that are too many for memory. They stay in a file, which the system reads in as they are needed."""

import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.stores.dtypes import STORAGE_TYPES, DoesNotFit, copy_exactly

_PIECE_VALUES = 2**20


def in_pieces(items: Array, width: int) -> Iterator[Array]:
    """Rows of this `width`, or their numbers, a few megabytes' worth at a time."""
    step = _PIECE_VALUES // width + 1
    return (items[first : first + step] for first in range(0, len(items), step))


def _mapped(file: IO[bytes], dtype: Any, width: int) -> Array:
    file.flush()
    memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray((len(memory) // (width * np.dtype(dtype).itemsize), width), dtype, memory)


def spool(batches: Iterable[Array], types: tuple[Any, ...] = STORAGE_TYPES) -> Array:
    """At least one batch, end to end in a file with no name, in the first of the `types` that holds them."""
    pieces = (piece for batch in batches for piece in in_pieces(batch, batch.shape[1]))
    with tempfile.TemporaryFile(prefix="nearkin-") as file:
        for piece in pieces:
            stored = np.empty(piece.shape, types[0])
            try:
                copy_exactly(piece, stored)
            except DoesNotFit:
                so_far = [_mapped(file, types[0], piece.shape[1])] if file.tell() else []
                return spool(itertools.chain(so_far, [piece], pieces), types[1:])
            try:
                file.write(stored.data)
            except OSError as error:
                error.add_note(
                    f"The rows were being put in {tempfile.gettempdir()}. TMPDIR can name another folder."
                )
                raise
        return _mapped(file, types[0], piece.shape[1])
