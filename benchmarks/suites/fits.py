"""An unbinned fit with errors, cold and warm, in fitgraph and in every peer that has the model."""

import subprocess
from dataclasses import dataclass, field

from benchmarks.agreement import Tolerance, differences
from benchmarks.bench import Bench, NoResult
from benchmarks.report import Speedup, Table, at_least, at_most, duration
from benchmarks.unbinned.workloads import WORKLOADS

# How many times faster than the fastest correct peer.
TARGETS = {"formula": {"cold": 10, "warm": 60}, "mass": {"cold": 10, "warm": 80}, "peak": {"cold": 6, "warm": 40}}

# Minuit's numerical Hessian puts the errors of the Crystal Ball's tails up to 3% off the exact ones. Refusing a
# peer for that would flatter fitgraph.
TOLERANCES = {"formula": Tolerance(), "mass": Tolerance(errors=0.05), "peak": Tolerance()}


@dataclass
class Entry:
    """A tool at one of its settings. Where the best setting depends on the workload, each is an entry."""

    label: str
    tool: str
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    options: dict = field(default_factory=dict)


ENTRIES = [
    Entry("fitgraph", "fitgraph"),
    Entry("JAX + iminuit", "jax"),
    Entry("RooFit, cpu", "roofit", options={"backend": "cpu"}),
    # The code generator has no integral for the double-sided Crystal Ball.
    Entry("RooFit, codegen", "roofit", ("formula", "peak"), {"backend": "codegen"}),
    Entry("zfit, Minuit's gradient", "zfit", options={"autograd": False}),
    Entry("zfit, its own gradient", "zfit", options={"autograd": True}),
    Entry("numba-stats + iminuit", "numba", ("mass",)),
    Entry("NextStat", "nextstat", ("mass", "peak")),
]


def run(bench: Bench, workload: str) -> Table:
    events = bench.scaled(WORKLOADS[workload].events)
    title, sample = f"{workload}: {WORKLOADS[workload].description}, {events:,} events", bench.sample(workload, events)
    return compare(bench, title, "unbinned", ENTRIES, workload, sample, TOLERANCES[workload], TARGETS[workload])


def compare(
    bench: Bench,
    title: str,
    package: str,
    entries: list[Entry],
    workload: str,
    sample: str,
    tolerance: Tolerance,
    targets: dict,
) -> Table:
    table = Table(title, ["Tool", "Cold", "Warm", "Values off by", "Errors off by", "Answer"])
    fits = {}
    for entry in entries:
        if workload in entry.workloads and entry.tool in ["fitgraph", *bench.peers]:
            function = f"{package}.with_{entry.tool.partition('-')[0]}:time_fit"
            try:
                fits[entry.label] = bench.measure(
                    entry.tool, function, workload=workload, sample=sample, **entry.options
                )
            except NoResult as reason:
                (table.failures if entry.tool == "fitgraph" else table.notes).append(f"{entry.label} {reason}")

    ours = fits.get("fitgraph")
    for label, fit in fits.items():
        table.add(label, duration(fit["cold"]), duration(fit["warm"]), *_comparison(fit, ours, tolerance))
    if ours:
        _judge(table, ours, {label: fit for label, fit in fits.items() if fit is not ours}, tolerance, targets)
        if "gigabytes" in targets:
            peak = ours["peak_bytes"] / 1e9
            table.notes.append(f"peak memory of fitgraph: {peak:.2f} GB; {at_most(peak, targets['gigabytes'], ' GB')}")
    return table


def _comparison(fit: dict, ours: dict | None, tolerance: Tolerance) -> list[str]:
    if ours is None or fit is ours:
        return ["", "", "valid" if fit["valid"] else "not valid"]
    values, errors = differences(fit, ours)
    return [f"{values:.3f} σ", f"{errors:.2%}", "agrees" if tolerance.agree(fit, ours) else "differs: not counted"]


def _judge(table: Table, ours: dict, peers: dict[str, dict], tolerance: Tolerance, targets: dict) -> None:
    if not ours["valid"]:
        table.failures.append("fitgraph's fit is not valid")
    elif not peers:
        table.notes.append("No peer ran, so the answer is unchecked.")
    elif not tolerance.confirmed(ours, list(peers.values())):
        table.failures.append("the peers do not confirm fitgraph's answer")
    else:
        correct = {label: fit for label, fit in peers.items() if tolerance.agree(fit, ours)}
        ratios = []
        for phase in "cold", "warm":
            seconds, fastest = min((fit[phase], label) for label, fit in correct.items())
            ratios.append(ratio := seconds / ours[phase])
            table.notes.append(f"{phase}: {ratio:.1f}× as fast as {fastest}; {at_least(ratio, targets.get(phase))}")
        table.speedups.append(Speedup(table.title.partition(":")[0], fastest, *ratios))


def run_on_gpu(bench: Bench) -> Table:
    events = bench.scaled(10_000_000)
    entries = [
        Entry("fitgraph", "fitgraph", options={"device": "cuda"}),
        Entry("JAX on the same GPU", "jax-cuda", options={"platform": "gpu"}),
    ]
    card = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=True).stdout
    title, sample = f"gpu: mass, {events:,} events, on {card.partition(' (')[0]}", bench.sample("mass", events)
    table = compare(bench, title, "unbinned", entries, "mass", sample, TOLERANCES["mass"], {"warm": 10})
    table.notes.append("On an H100 the target for fitgraph's warm time is 50 ms.")
    return table
