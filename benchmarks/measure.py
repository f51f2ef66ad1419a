"""Times one group of workloads and checks the answers. Prints a line of JSON for each."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.answers import all_distances
from benchmarks.contenders import SINGLE_QUERIES, Calls, classify_singly, search_singly
from benchmarks.datasets import Data
from benchmarks.report import OURS
from benchmarks.workloads import GROUPS, Workload

TURNS = 6
SETTLE_SECONDS = 0.15  # The peers' idle threads spin for a while after a call.


def best_times(calls: Calls, memory: int) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Each contender's best time over several turns, of which the first warms it up, and its answer."""
    seconds, answers = dict.fromkeys(calls, np.inf), {}
    for turn in range(TURNS):
        fastest_peer = min(value for name, value in seconds.items() if name != OURS)
        if turn >= 3 and fastest_peer > 2:
            break
        for name, call in calls.items():
            if name != OURS and turn >= 2 and seconds[name] > max(2 * fastest_peer, 0.5):
                continue  # More turns would not bring it into the running.
            time.sleep(SETTLE_SECONDS)
            # A virtual machine hands idle memory back to its host, and the next to touch it pays tenfold.
            np.ones(memory, np.uint8)
            start = time.perf_counter()
            answers[name] = call()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds, answers


def share_right(workload: Workload, data: Data, answers: dict[str, Any]) -> dict[str, float]:
    if workload.check is None:
        return dict.fromkeys(answers, 1.0)
    distances = all_distances(data, workload.metric)
    return {
        name: float(np.mean(workload.check(data, distances, answer, workload.k)))
        for name, answer in answers.items()
    }


def _count(number: int) -> str:
    if number >= 10**6:
        return f"{number / 10**6:g}M"
    return f"{number / 1000:.0f}k" if number >= 1000 else str(number)


def measure(workload: Workload) -> dict[str, Any]:
    rows, queries, labels = workload.load()
    data = Data(rows.astype(workload.dtype, copy=False), queries.astype(workload.dtype, copy=False), labels)
    seconds, answers = best_times(
        workload.job(data, workload.k, workload.metric),
        3 * getattr(rows, "nbytes", 0) + 32 * workload.k * queries.shape[0],
    )
    right = share_right(workload, data, answers)
    if right[OURS] < 1:
        raise AssertionError(f"nearkin's answer on {workload.name} differs from brute force")
    singly = workload.job in (search_singly, classify_singly)
    name = f"{workload.name}, {_count(rows.shape[0])} x {rows.shape[1]:,}"
    return {
        "name": name if singly or not workload.check else f"{name}, {_count(queries.shape[0])} queries",
        "seconds": {name: value / (SINGLE_QUERIES if singly else 1) for name, value in seconds.items()},
        "right": right,
    }


if __name__ == "__main__":
    group, *folders = sys.argv[1:]
    datasets.FOLDERS[:0] = map(Path, folders)
    for workload in GROUPS[group][1]:
        try:
            print(json.dumps(measure(workload)), flush=True)
        except FileNotFoundError as error:
            print(f"Skipped {workload.name}: {error}", file=sys.stderr)
