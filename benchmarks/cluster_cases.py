"""Toys and partitioned fits on a Dask cluster of this machine, and a fit to a sample that fills its memory."""

import statistics
from time import perf_counter

import numpy as np

import fitgraph as fg
from benchmarks.timing import best_time, peak_bytes, seconds_per_call
from benchmarks.toys.with_fitgraph import peak_nll
from benchmarks.unbinned import samples
from benchmarks.unbinned.with_fitgraph import build_nll, fit
from fitgraph.parallel.executors import Workers

EMPTY_TASKS = 500
PARTITIONS = 64
PIECE = 1_000_000


def time_workers(workers: int, count: int) -> dict:
    """Starting the workers, and their first compilation, are off the clock."""
    import dask.array as da
    from distributed import Client, LocalCluster

    nll = peak_nll()
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        fg.toys(nll, 2000, seed=0, values={}, executor=client)
        seconds, study = best_time(lambda: fg.toys(nll, count, seed=1, values={}, executor=client), 1, 1)
        found = {"seconds": seconds, "failed": study.failed, "sum": study.values["nsig"].sum().hex()}

        empty = Workers(client, lambda: abs)
        found["round_trip"] = statistics.median(best_time(lambda: list(empty.map([0])), 1, 1)[0] for _ in range(30))
        found["task"] = best_time(lambda: list(empty.map(range(EMPTY_TASKS))), 2, 3)[0] / EMPTY_TASKS
        for name, partitions in ("step", workers), ("partition", PARTITIONS):
            parts = build_nll("peak", da.from_array(samples.peak(100 * partitions), 100))
            found[name] = seconds_per_call(parts.hessian, np.array([each.start for each in parts.parameters]))
        found["partition"] = (found["partition"] - found["step"]) / (PARTITIONS - workers)
    return found


def save_huge(events: int, path: str) -> None:
    """In pieces, each the same events with a little fresh noise, since drawing them all would take minutes."""
    piece, generator = samples.peak(min(events, PIECE)), np.random.default_rng(0)
    column = np.lib.format.open_memmap(path, "w+", np.float64, (events,))
    for start in range(0, events, PIECE):
        rows = column[start : start + PIECE]
        rows[:] = np.clip(piece[: len(rows)] + generator.uniform(-1e-6, 1e-6, len(rows)), 5, 5.6)
    column.flush()


def fit_huge(sample: str, mapped: bool) -> dict:
    """The peak counts the pages of a mapped file too, although the system may drop those."""
    events = np.load(sample, mmap_mode="r" if mapped else None)
    start = perf_counter()
    result = fit(build_nll("peak", events))
    seconds = perf_counter() - start
    peak = peak_bytes()
    return {"seconds": seconds, "peak_bytes": peak, "data_bytes": events.nbytes, **result}
