"""Runs the tasks of a job on the calling thread and on a shared pool.

Kernels release the GIL and return every few milliseconds, so Python stays in charge: Ctrl-C, errors and
progress all work. The caller always takes part, so a job finishes even while other callers fill the pool.
"""

import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from nearkin.runtime.cpu import thread_count
from nearkin.runtime.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_HELPERS = 512  # The pool starts threads only as they are needed.
_pool: ThreadPoolExecutor


class ForkSafeLock:
    """Holds a `lock` that is free in a forked child, where whoever held it does not exist."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        _locks.add(self)


_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_HELPERS, thread_name_prefix="nearkin")
    for holder in _locks:
        holder.lock = threading.Lock()


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # Threads do not survive a fork.


class Job(Generic[Task]):
    """A queue of tasks that together amount to `size` units of work."""

    def __init__(self, label: str, size: float, tasks: Iterable[Task]) -> None:
        self._tasks = deque(tasks)
        self._size = size
        self._done = 0.0
        self._stopped = False
        self._caller = threading.get_ident()
        self._progress = Progress(label)

    def add(self, tasks: Iterable[Task]) -> None:
        self._tasks.extend(tasks)

    def advance(self, amount: float) -> None:
        """Report work done. Ends the current task if the job has failed or was interrupted."""
        if self._stopped:
            raise CancelledError
        self._done += amount  # A lost update only makes the bar lag.
        if threading.get_ident() == self._caller:
            self._progress.show(self._done / self._size)

    def run(self, work: Callable[[Task], None], threads: int) -> None:
        """Call `work` on every task, and raise the first error."""
        with self.in_stages():
            self.run_stage((), work, threads)

    def run_stage(self, tasks: Iterable[Task], work: Callable[[Task], None], threads: int) -> None:
        """Like `run`, within `in_stages`. The `tasks` join the queue first."""
        helpers: list[Future[None]] = []
        self.add(tasks)
        for _ in range(min(threads, len(self._tasks)) - 1):
            with contextlib.suppress(RuntimeError):  # No thread to be had, as during interpreter exit.
                helpers.append(_pool.submit(self._drain, work))
        self._drain(work)
        for helper in helpers:
            if not helper.cancel():
                while not wait([helper], timeout=0.1).done:
                    self._progress.show(self._done / self._size)
                helper.result()

    @contextlib.contextmanager
    def in_stages(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._stopped = True
            self._progress.close()

    def _drain(self, work: Callable[[Task], None]) -> None:
        try:
            while not self._stopped:
                try:
                    task = self._tasks.popleft()
                except IndexError:
                    return
                work(task)
        except CancelledError:
            if not self._stopped:
                raise
        except BaseException:
            self._stopped = True
            raise


def run_uninterrupted(function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` where Ctrl-C cannot reach it. Ctrl-C ends the wait, and the call finishes unseen."""
    # Signals go to the main thread alone. And a nested call must stay on the thread that holds its locks.
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    aside = ThreadPoolExecutor(1, thread_name_prefix="nearkin-aside")
    try:
        call = aside.submit(function, *arguments)
    except RuntimeError:  # No thread to be had, as during interpreter exit.
        return function(*arguments)
    aside.shutdown(wait=False)
    while not wait([call], timeout=0.1).done:
        pass
    aside.shutdown()
    return call.result()


def run_pieces(
    label: str, size: int, piece: int, work: Callable[[int, int], None], n_jobs: int | None
) -> None:
    """Call `work(first, last)` on consecutive pieces of `range(size)`."""

    def run(first: int) -> None:
        last = min(first + piece, size)
        work(first, last)
        job.advance(last - first)

    if 0 < size <= piece:
        return work(0, size)
    job = Job(label, size, range(0, size, piece))
    return job.run(run, thread_count(n_jobs))
