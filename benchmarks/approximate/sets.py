"""Near-duplicate texts: MinHash beside datasketch, and beside exact search."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

import nearkin as nk
from benchmarks import datasets, report
from benchmarks.approximate.peers import K
from benchmarks.timing import best_time

RECALL, QUERIES = 0.9, 2000
_BANDS = [
    (rows, bands) for rows in (6, 4, 3, 2) for bands in (4, 6, 8, 12, 16, 24, 32) if rows * bands <= 128
]


def _as_lists(sets: sparse.csr_array) -> list[list[int]]:
    return [sets.indices[start:stop].tolist() for start, stop in pairwise(sets.indptr)]


def _datasketch(rows: sparse.csr_array, queries: sparse.csr_array, limits: np.ndarray) -> tuple[float, ...]:
    """Build seconds, query seconds and recall, with the quickest bands that reach the recall.

    It is handed ready integers to hash, and ranks its candidates by their true similarity, as nearkin does.
    """
    from datasketch import MinHash, MinHashLSH

    members, asked = _as_lists(rows), _as_lists(queries)
    sets, hashes, outcomes = [*map(frozenset, members)], [], []
    hashing = best_time(lambda: hashes.extend(MinHash.bulk(members, hashfunc=hash)))

    def try_bands(length: int, bands: int) -> bool:
        tables, found = MinHashLSH(params=(bands, length)), []

        def search() -> None:
            found.clear()
            for own, sketch in zip(map(frozenset, asked), MinHash.bulk(asked, hashfunc=hash), strict=True):
                shared = ((len(own & sets[row]), len(own) + len(sets[row])) for row in tables.query(sketch))
                found.append(sorted(1 - both / max(total - both, 1) for both, total in shared)[:K])

        building = best_time(
            lambda: [tables.insert(*own, check_duplication=False) for own in enumerate(hashes)]
        )
        seconds = best_time(search, 2)
        hits = sum(
            sum(own <= limit + 1e-12 for own in part) for part, limit in zip(found, limits, strict=True)
        )
        if reached := hits >= RECALL * K * len(found):
            outcomes.append((hashing + building, seconds, hits / (K * len(found))))
        return reached

    for length in dict(_BANDS):
        any(try_bands(*own) for own in _BANDS if own[0] == length)
    return min(outcomes, key=lambda outcome: outcome[1])


def _nearkin(rows: sparse.csr_array, queries: sparse.csr_array, **settings: object) -> tuple[float, ...]:
    indexes = [nk.Index(rows[:5000], "jaccard", **settings)]
    indexes[0].search(queries[:1])  # Loads the kernels.

    def build() -> None:
        indexes[0] = nk.Index(rows, "jaccard", **settings)
        indexes[0].search(queries[:1])

    building = best_time(build)
    return (
        building,
        best_time(lambda: indexes[0].search(queries, K), 3),
        indexes[0].measure_recall(queries, K),
    )


def measure(folders: list[str]) -> str:
    datasets.FOLDERS[:0] = map(Path, folders)
    lines = [["sets of shingles", "", "build, s", "µs a query", "recall"]]
    for count in 10**5, 10**6:
        for letters in True, False:
            rows, queries, _ = datasets.near_duplicates(count, QUERIES, letters)()
            outcomes = {
                "nearkin `lsh`": _nearkin(rows, queries, algorithm="lsh", recall=RECALL),
                "nearkin exact": _nearkin(rows, queries),
            }
            if count == 10**5:
                limits = nk.Index(rows, "jaccard").search(queries, K).distances[:, -1]
                outcomes["datasketch"] = _datasketch(rows, queries, limits)
            name = f"{count:,}, of {'five letters' if letters else 'three words'}"
            for contender, (building, seconds, recall) in outcomes.items():
                lines.append(
                    [name, contender, f"{building:.2g}", f"{seconds / QUERIES * 1e6:.1f}", f"{recall:.3f}"]
                )
                name = ""
    return report.grid(lines)
