"""Lloyd's algorithm, for many small cells. The dense scan finds each row's nearest centre."""

import math
from collections.abc import Callable

import numpy as np

from nearkin.runtime.jit import Array
from nearkin.search.approximate.shortcut import EUCLIDEAN, Site
from nearkin.search.batches import Search
from nearkin.search.collector import Goal
from nearkin.search.dense import clusters
from nearkin.search.dense.scan import DenseScan
from nearkin.search.images import framed_images
from nearkin.search.results import Neighborhoods
from nearkin.search.scan import Demand

_LEAST_PER_CELL = 128
_SAMPLE_PER_CELL = 48
_ROUNDS = 7


def cell_count(rows: int) -> int:
    """This many make choosing the cells cost about as much as scanning them."""
    return max(min(2 * math.isqrt(rows), rows // _LEAST_PER_CELL), 2)


def _nearest_centres(
    fetch: Callable[[Array], Array], count: int, centres: Array, n_jobs: int | None
) -> tuple[Array, Array]:
    cells, radii = np.empty(count, np.int32), np.empty(count, np.float32)

    def note(numbers: Array, found: Neighborhoods) -> None:
        cells[numbers], radii[numbers] = found.rows, found.distances

    Search(
        DenseScan.of(EUCLIDEAN, centres, None, 1), Demand(fetch, np.arange(count), Goal(1), n_jobs), note
    ).run()
    return cells, radii


def train(site: Site, origin: Array, zoom: float) -> tuple[Array, list[Array], Array]:
    """Centres in the frame, the rows of each one's cell from the centre outward, and its typical radius."""

    def images(numbers: Array) -> Array:
        return framed_images(site.metric, site.rows, numbers, origin, zoom)

    count = cell_count(len(site.rows))
    others = np.delete(np.arange(len(site.rows)), site.held_out)
    size = min(_SAMPLE_PER_CELL * count, len(others))
    chosen = np.random.default_rng(site.seed).choice(others, size, replace=False)
    sample = images(np.sort(chosen))  # In order, for rows that are on disk.
    centres = sample[np.searchsorted(np.sort(chosen), chosen[:count])]
    for _ in range(_ROUNDS):
        cells, _ = _nearest_centres(
            lambda batch: sample[batch[0] : batch[-1] + 1], size, centres, site.n_jobs
        )
        centres = clusters.means(sample, cells).astype(np.float32)
    cells, radii = _nearest_centres(images, len(site.rows), centres, site.n_jobs)
    members = clusters.outward(cells, radii, len(centres))
    centres, members = centres[[len(cell) > 0 for cell in members]], [*filter(len, members)]
    return centres, members, radii[[cell[len(cell) // 4] for cell in members]]
