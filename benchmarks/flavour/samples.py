"""Each example's events and settings, taken from the example itself."""

import fitgraph as fg
from benchmarks.flavour.problem import Problem
from benchmarks.flavour.with_fitgraph import EXAMPLES, build_nll
from benchmarks.unbinned.workloads import Parameter

CONSTANTS = {"sin2beta": ["DELTA_M"], "phi-s": ["MEAN_ETA", "KNOTS", "ACCEPTANCE"], "kstar-mumu": []}


def save(workload: str, events: int, path: str) -> None:
    example = EXAMPLES[workload]
    columns = example.generate(events, seed=1)
    if workload == "phi-s":
        columns["weight"] = fg.sweights(example.fit_mass(columns))["signal"]
    observables = [each for each in vars(example).values() if isinstance(each, fg.Observable)]
    parameters = build_nll(workload, columns).parameters
    Problem(
        columns,
        ranges={each.name: (each.low, each.high) for each in observables},
        parameters={each.name: Parameter(each.start, each.lower, each.upper) for each in parameters},
        constraints={name: (example.TRUE[name], width) for name, width in getattr(example, "CONTROL", {}).items()},
        constants={name: getattr(example, name) for name in CONSTANTS[workload]},
    ).save(path)
