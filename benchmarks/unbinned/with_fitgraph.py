"""The unbinned workloads in fitgraph, with its default settings."""

import numpy as np

import fitgraph as fg
from benchmarks.timing import Job, cold_and_warm, peak_bytes, seconds_per_call
from benchmarks.unbinned.workloads import WORKLOADS, answer, formula_shape


def build_nll(workload: str, events: np.ndarray) -> "fg.NLL":
    definition = WORKLOADS[workload]
    x = fg.Observable("x", *definition.limits)
    p = {name: fg.Parameter(name, *setting) for name, setting in definition.parameters(len(events)).items()}
    if workload == "formula":
        signal = fg.pdf.Custom(x, lambda x, alpha: formula_shape(x, alpha), alpha=p["alpha"])
        background = fg.pdf.Chebyshev(x, [p["a0"], p["a1"]])
    else:
        shape = fg.pdf.DoubleCrystalBall if workload == "mass" else fg.pdf.Gaussian
        signal = shape(x, *(p[name] for name in definition.signal))
        background = fg.pdf.Exponential(x, p["slope"])
    return fg.NLL(fg.pdf.Sum([signal, background], yields=[p["nsig"], p["nbkg"]]), events)


def fit(nll: "fg.NLL") -> dict:
    result = fg.fit(nll)
    return answer(result.valid, ((name, result.values[name], result.errors[name]) for name in nll.names))


def time_fit(workload: str, sample: str, device: str = "cpu") -> dict:
    events = np.load(sample)

    def build() -> Job:
        nll = build_nll(workload, events).to(device)
        return lambda: fit(nll)

    return cold_and_warm(build)


def time_with_minuit(workload: str, sample: str) -> dict:
    """The same kernels under the peers' minimiser."""
    from benchmarks.unbinned import minuit

    nll = build_nll(workload, events := np.load(sample))
    parameters = WORKLOADS[workload].parameters(len(events))
    return cold_and_warm(
        lambda: lambda: minuit.fit({name: parameters[name] for name in nll.names}, lambda x: nll(x), nll.grad)
    )


def time_passes(workload: str, sample: str) -> dict:
    """Seconds per evaluation at the start values, and the derivatives there in the workload's order."""
    events = np.load(sample)
    nll = build_nll(workload, events)
    parameters = WORKLOADS[workload].parameters(len(events))
    start = np.array([parameters[name].start for name in nll.names])
    order = [list(nll.names).index(name) for name in parameters]
    passes = {"value": nll, "gradient": nll.grad, "hessian": nll.hessian}
    return {
        "seconds": {name: seconds_per_call(function, start) for name, function in passes.items()},
        "gradient": np.asarray(nll.grad(start))[order].tolist(),
        "hessian": np.asarray(nll.hessian(start))[np.ix_(order, order)].tolist(),
    }


def measure_memory(workload: str, sample: str) -> dict:
    """The peak resident memory of a process that loads a sample and fits it."""
    events = np.load(sample)
    result = fit(build_nll(workload, events))
    return {"peak_bytes": peak_bytes(), "data_bytes": events.nbytes, **result}
