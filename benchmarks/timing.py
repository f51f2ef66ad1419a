"""Times calls."""

import time
from collections.abc import Callable


def best_time(call: Callable[[], object], turns: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(turns))


def best_in_turns(calls: list[Callable[[], object]], turns: int) -> list[float]:
    return [
        min(own) for own in zip(*([best_time(call) for call in calls] for _ in range(turns)), strict=True)
    ]
