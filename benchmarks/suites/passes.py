"""Nanoseconds per event for the value, gradient and Hessian of `mass`, beside JAX's."""

import numpy as np

from benchmarks.bench import Bench, NoResult
from benchmarks.report import Table, at_least, duration
from benchmarks.suites.fits import TOLERANCES
from benchmarks.unbinned.workloads import WORKLOADS

# (label, tool, threads)
ENTRIES = [("fitgraph, 1 thread", "fitgraph", 1), ("fitgraph, 2 threads", "fitgraph", 2), ("JAX", "jax", None)]


def run(bench: Bench) -> Table:
    events = bench.scaled(WORKLOADS["mass"].events)
    table = Table(f"passes: ns per event on mass, {events:,} events", ["Tool", "Value", "Gradient", "Hessian"])
    sample = bench.sample("mass", events)
    results = {}
    for label, tool, threads in ENTRIES:
        if tool not in ["fitgraph", *bench.peers]:
            continue
        function = f"unbinned.with_{tool}:time_passes"
        try:
            results[label] = bench.measure(tool, function, threads=threads, workload="mass", sample=sample)
        except NoResult as reason:
            (table.failures if tool == "fitgraph" else table.notes).append(f"{label} {reason}")
            continue
        seconds = results[label]["seconds"]
        table.add(label, *(f"{seconds[name] / events * 1e9:.1f}" for name in ("value", "gradient", "hessian")))

    if (reference := results.pop("JAX", None)) and results:
        table.notes.append("JAX may use every core.")
        for label, result in results.items():
            if not _same_derivatives(result, reference):
                table.failures.append(f"{label}: the derivatives differ from JAX's")
        for name, target in ("gradient", 12), ("hessian", 50):
            ratio = reference["seconds"][name] / min(result["seconds"][name] for result in results.values())
            table.notes.append(f"{name}: {ratio:.1f}× as fast as JAX; {at_least(ratio, target)}")
    if len(results) == 2:
        one, two = (result["seconds"]["hessian"] for result in results.values())
        table.notes.append(f"two threads: {one / two:.2f}× as fast as one; {at_least(one / two, 1.6)}")
    return table


def _same_derivatives(result: dict, reference: dict) -> bool:
    # The diagonal of the Hessian gives each parameter its natural unit.
    unit = np.sqrt(np.abs(np.diag(reference["hessian"])))
    scales = {"gradient": unit, "hessian": np.outer(unit, unit)}
    return all(
        np.allclose(result[name] / scale, reference[name] / scale, rtol=1e-7, atol=1e-7)
        for name, scale in scales.items()
    )


def run_split(bench: Bench) -> Table:
    """How much of a warm fit's speed-up is from faster passes over the events, and how much from fewer."""
    header = ["Fit", "JAX + Minuit", "fitgraph + Minuit", "fitgraph", "From the kernel", "From the minimiser"]
    table = Table("split: warm fits", header)
    for workload, definition in WORKLOADS.items() if "jax" in bench.peers else ():
        arguments = {"workload": workload, "sample": bench.sample(workload, bench.scaled(definition.events))}
        steps = ("jax", "time_fit"), ("fitgraph", "time_with_minuit"), ("fitgraph", "time_fit")
        fits = [bench.measure(tool, f"unbinned.with_{tool}:{function}", **arguments) for tool, function in steps]
        peer, mixed, ours = (fit["warm"] for fit in fits)
        table.add(workload, *map(duration, (peer, mixed, ours)), f"{peer / mixed:.1f}×", f"{mixed / ours:.1f}×")
        if not all(TOLERANCES[workload].agree(fit, fits[-1]) for fit in fits):
            table.failures.append(f"the fits of {workload} differ")
    return table
