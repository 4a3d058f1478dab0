"""The examples' own likelihoods, fitted with fitgraph's default settings."""

import numpy as np

import fitgraph as fg
from benchmarks.flavour.problem import Problem
from benchmarks.timing import Job, cold_and_warm, peak_bytes
from benchmarks.unbinned.with_fitgraph import fit
from examples import kstar_mumu, phi_s, sin2beta

EXAMPLES = {"sin2beta": sin2beta, "phi-s": phi_s, "kstar-mumu": kstar_mumu}


def build_nll(workload: str, events: dict[str, np.ndarray]) -> fg.NLL:
    if workload == "phi-s":
        return phi_s.likelihood(phi_s.model(), events, events["weight"])
    return EXAMPLES[workload].likelihood(events)


def time_fit(workload: str, sample: str) -> dict:
    events = Problem.read(sample).events

    def build() -> Job:
        nll = build_nll(workload, events)
        return lambda: fit(nll)

    result = cold_and_warm(build)
    peak = peak_bytes()
    return {"peak_bytes": peak, **result}
