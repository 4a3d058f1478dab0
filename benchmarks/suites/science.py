"""Ordinary SciPy code: a Gaussian process, a fit through differential equations, and an optimised beam."""

import numpy as np

from benchmarks.bench import Bench, NoResult
from benchmarks.report import Table, at_least, duration

# A title, the function and its arguments, the peer's environment and name, and the least speed-ups cold and warm.
JOBS = [
    ("Gaussian process, 100 points", "time_gaussian_process", {"points": 100}, "jax", "JAX", (1, 1 / 1.2)),
    ("Gaussian process, 1,000 points", "time_gaussian_process", {"points": 1000}, "jax", "JAX", (1, 1 / 1.2)),
    ("A fit through solve_ivp", "time_ode", {}, "jax", "curve_fit", (None, 20)),
    ("A beam of 50 elements", "time_beam", {"count": 50}, "openmdao", "OpenMDAO", (10, None)),
]


def run(bench: Bench) -> Table:
    table = Table("science: ordinary SciPy code", ["Job", "Phase", "fitgraph", "Peer", "Speed-up", "Target"])
    for title, function, arguments, tool, peer, targets in JOBS:
        try:
            ours = bench.measure("fitgraph", f"science.with_fitgraph:{function}", **arguments)
            theirs = tool in bench.peers and bench.measure(tool, f"science.with_{tool}:{function}", **arguments)
        except NoResult as reason:
            table.failures.append(f"{title} {reason}")
            continue
        if theirs and not np.allclose(ours["answer"], theirs["answer"], rtol=1e-5, atol=0):
            table.failures.append(f"{title}: {ours['answer']}, and {peer} gives {theirs['answer']}")
        for phase, target in zip(("cold", "warm"), targets, strict=True):
            beside = []
            if theirs:
                ratio = theirs[phase] / ours[phase]
                beside = [f"{peer}: {duration(theirs[phase])}", f"{ratio:.3g}×", at_least(ratio, target)]
            table.add(title, phase, duration(ours[phase]), *beside)
    return table
