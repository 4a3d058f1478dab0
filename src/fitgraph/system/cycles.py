"""Solves u = G(u) for the feedback variables u of a cycle, where G is one sweep through its models."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import placeholder
from fitgraph.graph.shapes import known
from fitgraph.system.wiring import Block
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.recording import Recording
from fitgraph.tracing.solving.newton import Equations, root_of
from fitgraph.tracing.solving.residuals import difference

_MAX_FEEDBACK = 2000

Sweep = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def _no_convergence(block: Block, solver: str) -> Failure:
    members = ", ".join(f"'{model.name}'" for model in block.models)
    return Failure(
        f"The cycle of {members} did not converge by {solver}: its residual is ",
        f". Give guesses for {', '.join(block.feedback)}, or try the other solver.",
    )


def _undetermined(block: Block) -> Failure:
    members = ", ".join(f"'{model.name}'" for model in block.models)
    return Failure(
        f"The cycle of {members} does not determine {', '.join(block.feedback)}: rounding leaves a relative error of ",
        ". A sweep returns almost what it was given. Scale the equations so that their terms are of like size, "
        "and check that they are independent.",
    )


def solved(trace: Recording, block: Block, sweep: Sweep, guesses: Mapping[str, Any], solver: str) -> dict[str, Any]:
    """The feedback variables. A guess is 1 by default, in the shape that a sweep gives it."""
    mark = trace.mark()
    first = sweep({name: Array(lift(guesses.get(name, 1.0))).astype(float) for name in block.feedback})
    trace.roll_back(mark)
    shapes = {name: known(*lift(first[name]).shape) for name in block.feedback}
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    if ends[-1] > _MAX_FEEDBACK:
        raise InputError(
            f"The cycle through {', '.join(shapes)} has {ends[-1]} feedback values, and the limit is {_MAX_FEEDBACK}."
        )

    def packed(values: Mapping[str, Any]) -> Any:
        parts = (np.broadcast_to(Array(lift(values.get(name, 1.0))), shape) for name, shape in shapes.items())
        return np.concatenate([part.ravel() for part in parts]).astype(float)

    def unpacked(vector: Any) -> dict[str, Any]:
        spans = zip(shapes.items(), [0, *ends], ends, strict=False)
        return {
            name: vector[start:end].reshape(shape) if shape else vector[start] for (name, shape), start, end in spans
        }

    u = Array(placeholder(object(), (ends[-1],)))
    try:
        before = unpacked(u)
        after, start = sweep(before), packed(guesses)
        change = packed({name: Array(difference(lift(after[name]), lift(before[name]))) for name in shapes})
    except ValueError as error:
        raise InputError(
            f"The shapes in the cycle of {', '.join(shapes)} are not settled. Give guesses. {error}"
        ) from error
    trace.roll_back(mark)
    failures = _no_convergence(block, solver), _undetermined(block)
    return unpacked(root_of(trace, Equations(u, change), start, solver, failures))
