"""The lifetime and amplitude fits in fitgraph, written as a user would, with its default settings."""

import numpy as np

import fitgraph as fg
from benchmarks.analyses import problems
from benchmarks.timing import Job, cold_and_warm
from benchmarks.unbinned.workloads import answer


def lifetime_nll(events: np.ndarray, accepted: bool) -> fg.NLL:
    t, error = fg.Observable("t", *problems.TIMES), fg.Observable("error", *problems.ERRORS)
    tag = fg.Observable.discrete("tag", [-1, 1])
    p = {name: fg.Parameter(name, *each) for name, each in problems.lifetime_parameters(accepted).items()}
    sigma = problems.LIFETIME["scale"].start * error
    model = fg.pdf.Decay(t, p["tau"], sigma, delta_m=p["delta_m"], cos=tag * p["dilution"])
    if accepted:
        model = fg.pdf.Product([model, 1 - np.exp(-p["rise"] * t)])
    return fg.NLL(model, dict(zip(("t", "error", "tag"), events, strict=True)))


def _intensity(s, c, couplings):
    return abs(1 + sum(coupling * wave for coupling, wave in zip(couplings, problems.waves(s, c), strict=True))) ** 2


def amplitude_nll(data: np.ndarray, simulated: np.ndarray) -> fg.NLL:
    observables = [fg.Observable("s", *problems.MASSES), fg.Observable("c", *problems.ANGLES)]
    p = [fg.Parameter(name, *each) for name, each in problems.AMPLITUDE.items()]
    couplings = [real + 1j * imaginary for real, imaginary in zip(p[::2], p[1::2], strict=True)]
    model = fg.pdf.Custom(observables, _intensity, couplings=couplings, sample=dict(zip("sc", simulated, strict=True)))
    return fg.NLL(model, dict(zip("sc", data, strict=True)))


def _fit(nll: fg.NLL) -> dict:
    """The error of a normalising sample is worked out and timed, but not compared, since the peers leave it out."""
    result = fg.fit(nll)
    errors = np.sqrt(result._plain_variances).tolist()
    return answer(result.valid, zip(result.names, result.values.values(), errors, strict=True))


def time_fit(workload: str, sample: str) -> dict:
    given = (
        problems.read_amplitude(sample) if workload == "amplitude" else (np.load(sample), workload != "lifetime-plain")
    )

    def build() -> Job:
        nll = (amplitude_nll if workload == "amplitude" else lifetime_nll)(*given)
        return lambda: _fit(nll)

    return cold_and_warm(build)
