"""scikit-learn's own neighbours tests, from its installed wheel, run on nearkin's classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

MODULES = ["test_neighbors", "test_graph", "test_lof", "test_neighbors_pipeline", "test_neighbors_tree"]


def test_every_case_passes_or_is_a_listed_difference(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "rebind_sklearn",
        "--noconftest",
        "--tb=short",
        "--pyargs",
    ]
    command += [f"sklearn.neighbors.tests.{module}" for module in MODULES]
    command += ["sklearn.impute.tests.test_knn", "sklearn.impute.tests.test_common"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 1000
