"""The clocks, shared by every tool so that all get the same statistic."""

import resource
import sys
from collections.abc import Callable
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

Job = Callable[[], dict[str, Any]]


def best_time(call: Callable[[], Any], repeats: int, budget_seconds: float) -> tuple[float, Any]:
    """The shortest of up to `repeats` calls, and the last result. No call starts once the budget is spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget_seconds:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result


def cold_and_warm(build: Callable[[], Job], budget_seconds: float = 30) -> dict[str, Any]:
    """A job's result, with the time to build it and run it once (cold) and the time to run it again (warm)."""
    start = perf_counter()
    job = build()
    job()
    cold = perf_counter() - start
    warm, result = best_time(job, repeats=5, budget_seconds=budget_seconds)
    return {"cold": cold, "warm": warm, **result}


def seconds_per_call(function: Callable[[np.ndarray], Any], point: np.ndarray) -> float:
    """The time of one call near `point`, compilation excluded."""
    function(point)
    # The point moves a little each time, so that a remembered result cannot pass for a fast one.
    points = (point * (1 + 1e-9 * step) for step in count(1))
    return best_time(lambda: function(next(points)), repeats=30, budget_seconds=5)[0]


def peak_bytes() -> int:
    """The most memory that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
