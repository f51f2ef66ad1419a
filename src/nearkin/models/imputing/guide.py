"""A linear model of a table, which tells how much each column says about each other."""

import dataclasses
from typing import Any

import numpy as np

from nearkin.learning.channels import Channels, choose_channels
from nearkin.models.imputing.algebra import completed, product
from nearkin.runtime.arrays import expect
from nearkin.runtime.jit import Array
from nearkin.search.engine import Recipe
from nearkin.tables.schema import Cells, Schema

MAX_CHANNELS = 5000
_SAMPLE_CELLS, _LEAST_SAMPLE = 2**19, 5000
_ROUNDS = 3
_MOST_AXES, _MOST_GUESSES = 24, 6
_FARTHEST = 1e20


@dataclasses.dataclass(frozen=True)
class Lens:
    """The space for filling one column. A crowd in it takes cells that were already `seen`."""

    factors: Array  # From each channel, to each coordinate.

    def seen(self, values: Array, rows: Array) -> Cells:
        return Cells(product(values, rows, self.factors), [])

    @property
    def width(self) -> int:
        return self.factors.shape[1]

    def recipe(self, schema: Schema) -> Recipe:
        return Recipe("euclidean", None, "auto", "X")

    def coordinates(self, cells: Cells, n_jobs: int | None = 1) -> Array:
        return cells.matrix

    def with_words(self, coordinates: Array, texts: list[Any]) -> Array:
        return coordinates


@dataclasses.dataclass(frozen=True)
class Guide:
    channels: Channels
    means: Array
    scales: Array
    covariance: Array
    precision: Array

    @classmethod
    def of(cls, schema: Schema, cells: Array) -> "Guide":
        """The `cells` must be in random order."""
        channels, drafts = choose_channels(schema.measured, cells, None, False)
        if len(drafts) > MAX_CHANNELS:
            raise ValueError(f"X needs {len(drafts):,} coordinates, and the limit is {MAX_CHANNELS:,}.")
        values = _read(channels, cells[: max(_SAMPLE_CELLS // len(drafts), _LEAST_SAMPLE)])
        known = ~np.isnan(values)
        counts, origins = known.sum(axis=0).clip(min=1), np.nan_to_num(np.fmin.reduce(values))
        means = origins + np.nansum(values - origins, axis=0) / counts
        spreads = np.sqrt(np.nansum((values - means) ** 2, axis=0) / counts)
        # A rare level must not loom larger than a common one.
        spreads = np.where([own.use == "measure" for own in drafts], spreads, 0.5) * (spreads > 0)
        scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-300)
        values, precision = (values - means) * scales, np.eye(len(drafts))
        ridge = np.diag(0.003 + np.count_nonzero(scales) / counts)
        for later in range(_ROUNDS):
            whole = completed(values, precision) if later else np.nan_to_num(values)
            # A guess varies less than the value that it stands for.
            unexplained = (1 - known.mean(axis=0)) / precision.diagonal() * (scales > 0)
            covariance = whole.T @ whole / len(whole) + np.diag(
                unexplained * (1 if later else whole.var(axis=0))
            )
            precision = np.linalg.inv(covariance + ridge)
        return cls(channels, means, scales, covariance, precision)

    def check(self, schema: Schema) -> int:
        """Refuse arrays from a file that do not fit together, and return the number of channels."""
        self.channels.check(schema.measured)
        count = len(self.channels.sources)
        for array, axes in (self.means, 1), (self.scales, 1), (self.covariance, 2), (self.precision, 2):
            expect(array, np.float64, (count,) * axes)
        return count

    def values(self, cells: Array) -> Array:
        """Standardised channels, with a guess for each blank."""
        values = np.clip((_read(self.channels, cells) - self.means) * self.scales, -_FARTHEST, _FARTHEST)
        return completed(values, self.precision)

    def lenses(self, column: int) -> list[Lens]:
        """From the one that most trusts the linear model to the one that ignores it."""
        varies = self.scales > 0
        own, others = (
            np.flatnonzero(varies & ((self.channels.sources == column) == side)) for side in (True, False)
        )
        if not len(own) or not len(others):
            return [Lens(np.zeros((len(varies), 1)))]
        slopes = -np.linalg.solve(self.precision[np.ix_(own, own)], self.precision[np.ix_(own, others)]).T
        spreads, shared = np.sqrt(self.covariance.diagonal()), self.covariance[np.ix_(others, own)]
        # What a channel adds to the others, and what it says alone.
        relevance = np.linalg.norm(slopes, axis=1) + np.linalg.norm(shared, axis=1) / spreads[others] / 2
        relevance /= np.linalg.norm(relevance * spreads[others]) or 1
        guesses = slopes @ np.linalg.eigh(slopes.T @ shared)[1][:, -_MOST_GUESSES:]
        guesses /= np.sqrt(np.abs((slopes * shared).sum())) or 1
        axes = np.argsort(-relevance * spreads[others], kind="stable")[:_MOST_AXES]

        def lens(trust: float, power: float) -> Lens:
            factors, weights = np.zeros((len(varies), len(axes) + guesses.shape[1])), relevance[axes] ** power
            factors[others[axes], np.arange(len(axes))] = weights / (
                np.linalg.norm(weights * spreads[others[axes]]) or 1
            )
            factors[others, len(axes) :] = trust * guesses
            return Lens(factors if trust else factors[:, : len(axes)].copy())

        return [lens(1.5, 1), lens(0.5, 0.5), lens(0, 0)]


def _read(channels: Channels, cells: Array) -> Array:
    return np.where(np.isnan(cells)[:, channels.sources], np.nan, channels.values(cells))
