"""Runs batches of queries over one table."""

from functools import partial

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.jit import Array
from nearkin.search.collector import Collector, Goal
from nearkin.search.dense import clusters, shortlist
from nearkin.search.dense.batch import GROUP, new_batch
from nearkin.search.dense.rounding import frame_for
from nearkin.search.dense.sweep import sweep
from nearkin.search.dense.table import Table, make_table
from nearkin.search.images import Prepared, fit_frame, prepare
from nearkin.search.scan import Pause, Run, Scan, thin_samples_first
from nearkin.simd.product import TILE_QUERIES

_BATCH_BYTES = 2**23


def _make_table(metric: Metric, rows: Array, centres: Array | None, n_jobs: int | None) -> Table:
    centre, zoom = fit_frame(metric, rows)
    if centres is None:
        cells, centres = [np.arange(len(rows), dtype=np.int32)], centre[None]
    else:
        *members, outskirts = clusters.sort_into_cells(
            *clusters.assign(metric, rows, centres, zoom, n_jobs), len(centres)
        )
        cells = [*filter(len, members), outskirts]
        centres = np.vstack([centres[[len(cell) > 0 for cell in members]], centre])
    return make_table(
        metric, rows, cells, centres, frame_for(zoom, metric.image_width or rows.shape[1]), n_jobs
    )


class DenseScan(Scan):
    def __init__(self, metric: Metric, table: Table) -> None:
        signposts = clusters.as_signposts(table.centres[:-1, : metric.image_width or table.rows.shape[1]])
        self.metric, self.table = metric, table._replace(signposts=signposts)
        self.blocks = range(len(table.blocks))
        self._rows, self._words = len(table.rows), table.codes.shape[2]
        self._centres = len(signposts) * signposts.shape[2]

    @classmethod
    def of(cls, metric: Metric, rows: Array, centres: Array | None, n_jobs: int | None) -> "DenseScan":
        """With `centres`, the rows are sorted into cells around them."""
        return cls(metric, _make_table(metric, rows, centres, n_jobs))

    def batch_size(self, k: int) -> int:
        query_bytes = (36 + 32 * bool(self.metric.image_width)) * self._words + 8 * self._centres
        each = query_bytes + 32 * k + 12 * shortlist.capacity(k, self._rows, self._words)
        fitting = min(_BATCH_BYTES // each, 10 * GROUP)
        return fitting - fitting % TILE_QUERIES or max(fitting, 1)

    def seconds(self, queries: int) -> float:
        # Reading the rows costs as much as several queries.
        return (queries + 6) * (self._rows + 4096) * (self._words + 4) * 1e-11

    def _begin(self, queries: Prepared, k: int, blocks: range) -> Run:
        count, room = len(queries.values), shortlist.capacity(k, self._rows, self._words)
        batch, scratch = new_batch(queries, room, self._words, self._centres)
        order = np.arange(blocks.start, blocks.stop) if self._centres else thin_samples_first(blocks)
        steps = len(order) * (2 if self._centres else 1)
        advance = partial(sweep, self.metric.formula, self.table, order, steps, batch, np.zeros(1, np.int64))
        return Run(advance, steps + count, count * room, scratch=scratch)

    def begin_alone(self, query: Prepared, k: int) -> Run:
        return self._begin(query, k, self.blocks)

    def collect(
        self, data: Array, numbers: Array, goal: Goal, blocks: range, pause: Pause | None = None
    ) -> Collector:
        return self._begin(prepare(self.metric, data), goal.k, blocks).finish(goal, numbers, pause)
