"""Wall-clock timing on a noisy machine."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any


def fastest(*jobs: Callable[[], Any], seconds: float = 3.0, most: int = 200) -> list[float]:
    """Each job's best time. The jobs take turns, so that they see the same machine.

    Rounds go on until `seconds` have passed, and a job slower than that runs only once.
    """
    best, spent = [float("inf")] * len(jobs), [0.0] * len(jobs)
    for _ in range(most):
        for index, job in enumerate(jobs):
            if spent[index] < seconds:
                taken = timed(job)[0]
                best[index], spent[index] = min(best[index], taken), spent[index] + taken
    return best


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result
