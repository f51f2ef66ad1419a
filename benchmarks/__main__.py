"""Times nearkin beside its peers, checks the answers, and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import distributions
from multiprocessing import get_context
from pathlib import Path

import llvmlite.binding

from benchmarks import (
    changes,
    commands,
    imputing,
    outliers,
    processes,
    recommending,
    report,
    scale,
    sweep,
    tables,
)
from benchmarks.approximate import dense, sets
from benchmarks.workloads import GROUPS
from nearkin.runtime.cpu import target_features, thread_count

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
FIGURES = {"changes": changes.measure, "processes": processes.measure, "scale": scale.measure}
FIGURES_ON_DATA = {"table-speed": tables.speed, "commands": commands.measure}
PAGES = {
    "tables": tables.accuracy,
    "outliers": outliers.measure,
    "imputing": imputing.measure,
    "recommending": recommending.measure,
    "sweep": sweep.measure,
    "cold": sweep.cold,
    "approximate": dense.measure,
    "near-duplicates": sets.measure,
}
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def run_group(group: str, folders: list[str]) -> report.Results:
    """Each group has its own process, since the libraries pick their instruction sets on import."""
    variables = os.environ | (AVX2_ONLY if group == "avx2" else {})
    command = [sys.executable, "-m", "benchmarks.measure", group, *folders]
    return [json.loads(line) for line in subprocess.check_output(command, env=variables).splitlines()]


def setting() -> str:
    wanted = (
        "numba",
        "scikit-learn",
        "scikit-learn-intelex",
        "faiss-cpu",
        "scipy",
        "pykdtree",
        "napf",
        "sparse-dot-topn",
        "pyod",
        "implicit",
        "scikit-surprise",
        "hnswlib",
        "scann",
        "rabitqlib",
        "datasketch",
    )
    versions = {package.name.replace("_", "-"): package.version for package in distributions()}
    packages = ", ".join(f"{name} {versions[name]}" for name in wanted if name in versions)
    machine = f"{thread_count(None)} cores of a `{llvmlite.binding.get_host_cpu_name()}` processor"
    return f"Measured on {machine}, with Python {platform.python_version()}, {packages}."


def main() -> None:
    choices = [*GROUPS, *FIGURES, *PAGES, *FIGURES_ON_DATA]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"some of {', '.join(choices)}; by default all"
    )
    parser.add_argument(
        "--data", action="append", default=[], metavar="FOLDER", help="where the real data sets are"
    )
    parser.add_argument("--write", action="store_true", help="also put the tables and the chart in the docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(choices):
        parser.error(f"there is no group {unknown.pop()!r}")

    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if "avx512f" in target_features():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"  # FAISS's OpenBLAS does not know newer processors.

    def publish(name: str, text: str) -> None:
        print(text, end="\n\n", flush=True)
        if arguments.write:
            report.replace_section(PAGE, name, text)

    publish("setting", setting())
    for group in arguments.groups or choices:
        if group in PAGES:
            with ProcessPoolExecutor(1, get_context("spawn")) as aside:
                drawing = {"draw": arguments.write} if group == "approximate" else {}
                publish(group, aside.submit(PAGES[group], arguments.data, **drawing).result())
            continue
        if group not in GROUPS:
            measure = FIGURES.get(group) or partial(FIGURES_ON_DATA[group], arguments.data)
            with ProcessPoolExecutor(1) as aside:  # A child's peak memory starts from its parent's.
                publish(group, report.figures(aside.submit(measure).result()))
            continue
        title, results = GROUPS[group][0], run_group(group, arguments.data)
        publish(group, f"### {title}\n\n{report.table(results)}")
        if arguments.write and group == "k10":
            report.chart(results, f"{title}: build and query", PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    main()
