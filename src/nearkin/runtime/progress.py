"""A progress bar that appears only when work is long and a person is watching."""

import sys
import threading
import time
from typing import Any

QUIET_SECONDS = 1.5


def _is_watched() -> bool:
    import multiprocessing

    # Workers stay quiet, or a grid search would draw many bars over one another.
    if threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process():
        return False
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return sys.stderr is not None and (in_notebook or sys.stderr.isatty())


class Progress:
    """Shows on stderr the fraction of a job that is done. Used by one thread."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._due = time.monotonic() + QUIET_SECONDS
        self._bar: Any = None

    def show(self, fraction: float) -> None:
        if self._bar is not None:
            self._bar.update(min(fraction, 1.0) - self._bar.n)
        elif time.monotonic() >= self._due:
            self._due = float("inf")
            if _is_watched():
                from tqdm import tqdm

                layout = "{l_bar}{bar}| {remaining} left"
                self._bar = tqdm(
                    desc=self._label, total=1.0, initial=fraction, leave=False, bar_format=layout
                )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
