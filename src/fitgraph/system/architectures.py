"""MDF, IDF and SAND as rewrites of one system (Martins and Lambe, AIAA Journal 51 (2013) 2049)."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph.errors import FitgraphError, InputError
from fitgraph.system.models import Model
from fitgraph.system.optimisation import Design, Optimum, optimise

_ARCHITECTURES = ("mdf", "idf", "sand")


def optimise_as(architecture: str, design: Design, maximize: bool, method: str, options: Mapping[str, Any]) -> Optimum:
    if architecture not in _ARCHITECTURES:
        raise InputError(f"There is no architecture {architecture!r}. The choices are {', '.join(_ARCHITECTURES)}.")
    system, objective = design.system, design.objective
    feedback = [name for block in system._blocks for name in block.feedback] if architecture != "mdf" else []
    opened = [name for name in feedback if architecture == "sand" or not system._producer[name].is_implicit]
    needed = system._part([objective, *design.constraints]).used
    opened = [name for name in opened if name in needed]
    best = optimise(_with_open_cycles(design, opened) if opened else design, maximize, method, options)
    values = {name: each for name, each in best.values.items() if not name.endswith((" gap", " itself"))}
    return dataclasses.replace(best, values=values, architecture=architecture, _design=design)


def _with_open_cycles(design: Design, opened: list[str]) -> Design:
    """Each of these becomes an input that is varied. Its gap to what its model computes must be 0."""
    system = design.system
    try:
        start = system.compute(opened, design.at)
    except FitgraphError:
        start = {name: system._guesses.get(name, 1.0) for name in opened}
    models = [
        m._replace(outputs=tuple(f"{n} computed" if n in opened else n for n in m.outputs)) for m in system._models
    ]
    for name in opened:
        size = np.where(start[name] == 0, 1.0, np.abs(start[name]))
        inputs = {"computed": f"{name} computed", "given": name}
        models.append(Model(f"{name} gap", functools.partial(_gap, size), inputs, (f"{name} gap",), {}))
        models.append(Model(f"{name} itself", _itself, {"value": name}, (f"{name} itself",), {}))
    guesses = {name: each for name, each in system._guesses.items() if name not in opened}
    solver = (
        system._solver
        if isinstance(system._solver, str)
        else {k: v for k, v in system._solver.items() if k not in opened}
    )
    constraints = {f"{name} itself" if name in opened else name: each for name, each in design.constraints.items()}
    return Design(
        type(system)(models, guesses=guesses, solver=solver),
        design.objective + " itself" * (design.objective in opened),
        [*design.names, *opened],
        {**design.at, **start},
        design.bounds,
        constraints | {f"{name} gap": (0, 0) for name in opened},
    )


def _gap(size: Any, computed: Any, given: Any) -> Any:
    return (computed - given) / size


def _itself(value: Any) -> Any:
    return value
