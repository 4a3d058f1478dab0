"""The fits of three scripts in examples/, with errors."""

from benchmarks.agreement import Tolerance
from benchmarks.bench import Bench
from benchmarks.report import Table
from benchmarks.suites.fits import Entry, compare

TITLES = {
    "sin2beta": "tagged decays with a resolution of two Gaussians, scaled by each event's error",
    "phi-s": "the decay time and three angles, with per-event resolution, an acceptance and sWeights",
    "kstar-mumu": "three angles and the mass, with an acceptance and a background",
}
TARGETS = {
    "sin2beta": {"cold": 10, "warm": 100},
    "phi-s": {"warm": 20, "gigabytes": 2},
    "kstar-mumu": {"cold": 10, "warm": 100},
}
ENTRIES = [
    Entry("fitgraph", "fitgraph", tuple(TITLES)),
    # With the cpu back end of ROOT 6.40, RooBDecay does not reach this model's minimum.
    Entry("RooBDecay, legacy", "roofit", ("sin2beta",), {"decay": "RooBDecay", "backend": "legacy", "limit": 90}),
    Entry("RooBCPGenDecay, cpu", "roofit", ("sin2beta",), {"decay": "RooBCPGenDecay", "backend": "cpu"}),
    Entry("JAX + iminuit", "jax", ("phi-s",), {"exact_errors": False}),
    Entry("JAX + iminuit, jax.hessian", "jax", ("phi-s",), {"exact_errors": True}),
    Entry("RooFit, cpu", "roofit", ("kstar-mumu",), {"backend": "cpu"}),
    Entry("RooFit, codegen", "roofit", ("kstar-mumu",), {"backend": "codegen"}),
]


def run(bench: Bench, workload: str) -> Table:
    events, sample = bench.scaled(100_000), str(bench.folder / f"{workload}.npz")
    bench.measure("fitgraph", "flavour.samples:save", workload=workload, events=events, path=sample)
    title = f"{workload}: {TITLES[workload]}, {events:,} events"
    return compare(bench, title, "flavour", ENTRIES, workload, sample, Tolerance(), TARGETS[workload])
