"""How many threads to run."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from fitgraph.errors import InputError

_this_thread = threading.local()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For the frames that this thread makes meanwhile, as one of several workers."""
    before, _this_thread.is_worker = getattr(_this_thread, "is_worker", False), True
    try:
        yield
    finally:
        _this_thread.is_worker = before


def thread_limit() -> int:
    """FITGRAPH_THREADS, or else every core that this process may use, within its container's CPU quota."""
    if getattr(_this_thread, "is_worker", False):
        return 1
    chosen = os.environ.get("FITGRAPH_THREADS")
    if not chosen:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return math.ceil(min(cores, cpu_quota()))
    if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
        raise InputError(f"FITGRAPH_THREADS must be a whole number from 1 to 1024, not {chosen!r}.")
    return int(chosen)


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow: the least of this group's and its ancestors'."""
    quotas = [math.inf]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 lists no controllers, and keeps the quota and its period in one file.
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(path.lstrip("/"))
        for each in group, *group.parents:
            words = " ".join(_text(root / "sys/fs/cgroup" / controllers / each / name) for name in files).split()
            # No limit is written as "max" or -1.
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
