"""Nanoseconds per event for the value, gradient and Hessian of `mass`, beside JAX's."""

import numpy as np

from benchmarks.bench import Bench, NoResult
from benchmarks.report import Table, at_least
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
