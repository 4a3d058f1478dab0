"""Toys in fitgraph, with its default settings."""

import numpy as np

import fitgraph as fg
from benchmarks.timing import Job, cold_and_warm, peak_bytes
from benchmarks.toys.problems import LIMITS, PARAMETERS, summary


def peak_nll() -> fg.Loss:
    x, p = fg.Observable("x", *LIMITS), {name: fg.Parameter(name, *each) for name, each in PARAMETERS.items()}
    shapes = [fg.pdf.Gaussian(x, p["mu"], p["sigma"]), fg.pdf.Exponential(x, p["slope"])]
    model = fg.pdf.Sum(shapes, yields=[p["nsig"], p["nbkg"]])
    return fg.NLL(model, model.sample(seed=0))


def time_toys(count: int, path: str | None) -> dict:
    def build() -> Job:
        nll = fg.load(path).nll() if path else peak_nll()

        def run() -> dict:
            study = fg.toys(nll, count, seed=1, values={})
            return summary(study.names, np.transpose(list(study.values.values())).tolist(), study.valid.tolist())

        return run

    return cold_and_warm(build, 5)


def measure_memory(count: int) -> dict:
    """The peak resident memory of a study, and the size of its results."""
    study = fg.toys(peak_nll(), count, seed=1, values={})
    peak = peak_bytes()
    arrays = [*study.values.values(), *study.errors.values(), study.fval, study.valid]
    return {"peak_bytes": peak, "result_bytes": sum(array.nbytes for array in arrays), "failed": study.failed}


def time_large_toys(events: int) -> dict:
    def build() -> Job:
        m = fg.Observable("m", 5, 7)
        peak = fg.pdf.Gaussian(m, fg.Parameter("mean", 5.28, 5, 6), fg.Parameter("sigma", 0.06, 0.005, 0.13))
        background = fg.pdf.Exponential(m, fg.Parameter("slope", -1, -10, 10))
        model = fg.pdf.Sum([peak, background], fractions=[fg.Parameter("share", 0.3, 0, 1)])
        return lambda: {
            "valid": int(sum(fg.toys(fg.NLL(model, model.sample(events, seed=9)), 100, seed=0, values={}).valid))
        }

    return cold_and_warm(build)
