"""Figures that need a process of their own: start-up, memory and Ctrl-C. Needs Linux or macOS."""

import os
import signal
import subprocess
import sys
import tempfile
import time

SMALL_SCRIPT = """
from sklearn.datasets import load_digits
from {} import KNeighborsClassifier
X, y = load_digits(return_X_y=True)
KNeighborsClassifier().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
"""
MEMORY_SCRIPT = """
import resource, sys, numpy as np
from nearkin import KNeighborsClassifier
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
random = np.random.default_rng(0)
X, y = random.standard_normal((1_000_000, 128), np.float32), random.integers(0, 10, 1_000_000)
before = peak()
KNeighborsClassifier(10).fit(X, y).predict(X[:10_000])
print((peak() - before) / X.nbytes)
"""
INTERRUPTED_SCRIPT = """
import time, numpy as np, nearkin as nk
index = nk.Index(np.random.default_rng(0).standard_normal((1_000_000, 128), np.float32))
index.search(np.zeros((1, 128)))
try:
    print(flush=True)
    index.search(None)
except KeyboardInterrupt:
    print(time.time())
"""


def _seconds(script: str, **variables: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
    return time.perf_counter() - start


def _interrupt_delay() -> float:
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED_SCRIPT], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(1)
        sent = time.time()
        child.send_signal(signal.SIGINT)
        return float(child.stdout.read()) - sent


def measure() -> dict[str, str]:
    ours, theirs = SMALL_SCRIPT.format("nearkin"), SMALL_SCRIPT.format("sklearn.neighbors")
    with tempfile.TemporaryDirectory() as empty:
        first = _seconds(ours, NUMBA_CACHE_DIR=empty)
        turns = [(_seconds(ours, NUMBA_CACHE_DIR=empty), _seconds(theirs)) for _ in range(7)]
    warm, peer = map(min, zip(*turns, strict=True))
    # The second run loads its kernels, so the compiler's memory is not counted.
    memory = [float(subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT])) for _ in range(2)][1]
    delay = max(_interrupt_delay() for _ in range(3))
    return {
        "A small script (digits), start to exit": f"{warm:.2f} s, {warm / peer:.2f} times scikit-learn's",
        "The same, the first time ever": f"{first - warm:.1f} s more",
        "Peak memory of fit and 10k predictions, 1M x 128 float32": f"{memory:.2f} times the input",
        "From Ctrl-C to `KeyboardInterrupt`, worst of three": f"{delay * 1e3:.0f} ms",
    }
