"""What the processor can do, and how many of its cores this process may use."""

import functools
import numbers
import os

import llvmlite.binding
import numba


def target_features() -> frozenset[str]:
    """The instruction sets that Numba compiles for, which `NUMBA_CPU_FEATURES` can set below the host's."""
    flags = numba.config.CPU_FEATURES
    if flags is None:
        try:
            flags = llvmlite.binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""
        except RuntimeError:  # LLVM cannot inspect every platform.
            flags = ""
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


@functools.cache
def _usable_cores() -> int:
    import joblib  # Slow to import, and small jobs never ask.

    return joblib.cpu_count()


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of threads, or -1 for all cores; got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """None is every usable core within `OMP_NUM_THREADS`, which joblib sets in its workers."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_usable_cores(), int(limit)) if limit.isdigit() and int(limit) else _usable_cores()
