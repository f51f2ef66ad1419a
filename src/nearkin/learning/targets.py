"""Targets as the learner sees them."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import Array

_MAX_INDICATORS = 16
_RARE = 0.03


class Targets(NamedTuple):
    values: Array  # Class numbers, the largest class first; or numbers with mean 0 and variance 1.
    classes: int  # 0 for numbers.

    def take(self, rows: Array) -> "Targets":
        return self._replace(values=self.values[rows])

    def columns(self) -> Array:
        """The numbers as one column, or an indicator of each class. The smallest classes share the last."""
        if not self.classes:
            return self.values[:, None]
        count = min(self.classes, _MAX_INDICATORS)
        return np.eye(count)[np.minimum(self.values, count - 1).astype(np.int64)]

    def draw(self, count: int, lots: Array) -> Array:
        """The rows with the lowest `lots`, from 0 to 1. Rare classes are favoured, or they would be lost."""
        if self.classes:
            labels = self.values.astype(np.int64)
            lots = lots * np.minimum(np.bincount(labels) / (_RARE * len(labels)), 1)[labels]
        return np.sort(np.argpartition(lots, count)[:count]) if count < len(lots) else np.arange(len(lots))
