"""The binned jobs in fitgraph, with its default settings."""

from time import perf_counter

import fitgraph as fg
from benchmarks.timing import Job, cold_and_warm, peak_bytes
from benchmarks.unbinned.workloads import answer


def cls(nll: fg.Loss, poi: str) -> dict:
    test = fg.hypotest(nll, poi, 1.0)
    return {"valid": test.valid, "cls": test.cls}


def fit(nll: fg.Loss, poi: str) -> dict:
    result = fg.fit(nll)
    return answer(result.valid, ((name, result.values[name], result.errors[name]) for name in nll.names))


def rank(nll: fg.Loss, poi: str) -> dict:
    ranking = fg.rank(nll, poi, prefit=True, around="constraint")
    return {"valid": ranking.valid, "shifts": ranking.shifts, "error": ranking.result.errors[poi]}


def build(job: str, path: str) -> Job:
    workspace = fg.load(path)
    nll, function = workspace.nll(), {"cls": cls, "fit": fit, "rank": rank}[job]
    return lambda: function(nll, workspace.poi)


def time_job(job: str, path: str, budget: float) -> dict:
    return cold_and_warm(lambda: build(job, path), budget)


def run_once(job: str, path: str) -> dict:
    return build(job, path)()


def time_reading(path: str) -> float:
    fg.load(path)
    start = perf_counter()
    fg.load(path)
    return perf_counter() - start


def fit_combination(channels: int, bins: int) -> dict:
    start = perf_counter()
    nll = fg.Workspace(fg.histfactory.combination(channels, bins=bins)).nll()
    built, result = perf_counter(), fg.fit(nll)
    times = {"building": built - start, "fitting": perf_counter() - built}
    return {"parameters": len(nll.names), "valid": result.valid, "peak_bytes": peak_bytes(), **times}
