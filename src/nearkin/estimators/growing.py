"""Arrays that `partial_fit` can lengthen without copying them each time."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array


class Growing(NamedTuple):
    storage: Array
    length: int

    @classmethod
    def of(cls, values: Array) -> "Growing":
        return cls(values, len(values))

    @property
    def values(self) -> Array:
        return self.storage[: self.length]

    def plus(self, more: Array) -> "Growing":
        """A longer one. This one keeps its values, so that a failure later loses nothing."""
        storage, length = self.storage, self.length + len(more)
        if length > len(storage) or not storage.flags.writeable:
            storage = np.zeros((length + length // 2, *storage.shape[1:]), storage.dtype)
            storage[: self.length] = self.values
        storage[self.length : length] = more
        return Growing(storage, length)


def joined_weights(
    known: Growing | None, known_rows: int, new: Array | None, new_rows: int
) -> Growing | None:
    """Sample weights for the old rows and the new, where None means all ones."""
    if known is None and new is None:
        return None
    return (known or Growing.of(np.ones(known_rows))).plus(np.ones(new_rows) if new is None else new)
