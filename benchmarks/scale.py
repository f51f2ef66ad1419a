"""Rows past a memory cap, mapped files, and shards on a local cluster. Needs Linux."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import nearkin as nk
from benchmarks.timing import best_in_turns

CAP, ROWS, COLUMNS = 2 * 10**9, 2_000_000, 768
CAPPED_SCRIPT = f"""
import os, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, nearkin as nk
os.chdir(sys.argv[1])

def batch(seed, rows=10_000):
    return np.random.default_rng(seed).standard_normal((rows, {COLUMNS}), np.float32)

def uncache(path):
    with open(path) as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

def timed(call):
    start = time.perf_counter()
    result = call()
    print(time.perf_counter() - start)
    return result

rows = np.lib.format.open_memmap("rows.npy", "w+", np.float32, ({ROWS}, {COLUMNS}))
for seed in range({ROWS} // 10_000):
    rows[seed * 10_000 :][:10_000] = batch(seed)
queries = batch({ROWS}, 1000)
nk.Index(rows[:5000], algorithm="brute").search(queries)
del rows
uncache("rows.npy")
index = timed(lambda: nk.Index(np.load("rows.npy", "r"), algorithm="brute"))
found = timed(lambda: index.search(queries))
index.save("index.nk")
del index
uncache("index.nk")
index = timed(lambda: nk.load("index.nk", mmap=True))
assert np.array_equal(found, timed(lambda: index.search(queries)))
parts = np.array_split(np.load("rows.npy", "r"), 1000)
true = np.sort(np.concatenate([np.linalg.norm(own - queries[0].astype(float), axis=1) for own in parts]))[:10]
assert np.allclose(found.distances[0], true, rtol=1e-12)
"""


def _capped() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([sys.executable, "-c", CAPPED_SCRIPT, folder])
    building, searching, opening, again = map(float, printed.split())
    size = f"{ROWS * COLUMNS * 4 / 1e9:.1f} GB ({ROWS:,} x {COLUMNS}) under a cap of {CAP / 1e9:.0f} GB"
    return {
        f"{size}: building from a mapped `.npy`": f"{building:.1f} s",
        "1,000 exact queries on it": f"{searching:.1f} s",
        "Opening its saved file with `mmap=True`, and the same queries": f"{opening:.2f} s and {again:.1f} s",
    }


def _sharded() -> dict[str, str]:
    import dask.array as da
    from distributed import Client

    from nearkin.distributed import ShardedIndex

    figures = {}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for rows, columns, count in (
            (1_000_000, 128, 10_000),
            (200_000, 32, 100_000),
            (1_000_000, 3, 1_000_000),
        ):
            X = da.random.default_rng(0).standard_normal((rows, columns), (50_000, -1)).astype(np.float32)
            queries = np.random.default_rng(1).standard_normal((count, columns), np.float32)
            searches = [
                partial(index.search, queries) for index in (nk.Index(X.compute(), n_jobs=2), ShardedIndex(X))
            ]
            if not np.array_equal(searches[0](), searches[1]()):
                raise AssertionError("the shards' answer differs from one machine's")
            threads, workers = best_in_turns(searches, 2)
            name = f"Two one-thread workers beside two threads: {rows:,} x {columns}, {count:,} queries"
            figures[name] = f"{workers:.2f} s against {threads:.2f} s: {threads / workers:.0%}"
    return figures


def measure() -> dict[str, str]:
    return _capped() | _sharded()
