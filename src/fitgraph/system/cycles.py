"""Solves u = G(u) for the feedback variables u of a cycle, where G is one sweep through its models."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fitgraph.autodiff.derive import jacobian
from fitgraph.errors import InputError
from fitgraph.graph import loops, ops
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import Node, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import known
from fitgraph.system.wiring import Block
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.recording import Recording

SOLVERS = {"newton": 200, "gauss-seidel": 10_000}
_AIM, _ACCEPTED = 1e-14, 1e-10
_MOST_HALVINGS = 10
_MOST_FEEDBACK = 100
# Each pass of `_implicit` makes one more order of derivative exact.
_EXACT_ORDERS = 3

Sweep = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def _no_convergence(block: Block, solver: str) -> Failure:
    members = ", ".join(f"'{model.name}'" for model in block.models)
    return Failure(
        f"The cycle of {members} did not converge by {solver}: its residual is ",
        f". Give guesses for {', '.join(block.feedback)}, or try the other solver.",
    )


def solved(trace: Recording, block: Block, sweep: Sweep, guesses: Mapping[str, Any], solver: str) -> dict[str, Any]:
    """The feedback variables. A guess is 1 by default, in the shape that a sweep gives it."""
    mark = trace.mark()
    first = sweep({name: Array(lift(guesses.get(name, 1.0))).astype(float) for name in block.feedback})
    trace.roll_back(mark)
    shapes = {name: known(*lift(first[name]).shape) for name in block.feedback}
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    if ends[-1] > _MOST_FEEDBACK:
        raise InputError(
            f"The cycle through {', '.join(shapes)} has {ends[-1]} feedback values, and the limit is {_MOST_FEEDBACK}."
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
        swept, start = packed(sweep(unpacked(u))), packed(guesses)
    except ValueError as error:
        raise InputError(
            f"The shapes in the cycle of {', '.join(shapes)} are not settled. Give guesses. {error}"
        ) from error
    trace.roll_back(mark)
    slopes: Any = np.eye(ends[-1]) - Array(jacobian(swept.node, u.node))
    scale = np.maximum(abs(u), 1e-6 * np.maximum(abs(start), 1e-6))
    residual = np.max(abs(swept - u) / scale)
    step = np.linalg.solve(slopes, swept - u) if solver == "newton" else swept - u
    gap, size = np.max(abs(swept - u)), np.linalg.norm(swept - u) if solver == "newton" else None
    root, least_gap = _iterated(u, start, step, residual, gap, size, SOLVERS[solver])
    (relative,) = substitute([residual.node], {u.node: root})
    trace.add_effect(_no_convergence(block, solver), (), [least_gap], (*trace.path, ~(relative <= _ACCEPTED)))
    return unpacked(Array(_implicit(u.node, root, swept.node, slopes.node)))


def _iterated(u: Array, start: Array, step: Any, residual: Any, gap: Any, size: Any, most: int) -> tuple[Node, Node]:
    """The last point, and the least `gap` on the way: where a cycle diverges, the last is not a number.

    With `size`, a step that does not reduce it is halved.
    """
    going, turns, halvings, last_size, least = (
        Array(placeholder(object(), (), lift(like).dtype)) for like in (True, 0, 0, 0.0, 0.0)
    )
    last = Array(placeholder(object(), u.node.shape))
    is_done = residual <= _AIM
    back = (
        Array(lift(False))
        if size is None
        else ~(size < last_size) & (halvings < _MOST_HALVINGS) & (residual > _ACCEPTED) | np.isnan(size)
    )
    updates = [
        (going, True, ~is_done & (turns < most) & (back | np.isfinite(residual))),
        (u, start, np.where(is_done, u, np.where(back, (u + last) / 2, u + step))),
        (turns, 0, turns + 1),
        (halvings, 0, np.where(back, halvings + 1, 0)),
        (last, start, np.where(back, last, u)),
        (last_size, math.inf, last_size if size is None else np.where(back, last_size, size)),
        (least, math.nan, np.where(np.isnan(least) | (gap < least), gap, least)),
    ]
    states, initial, following = ([lift(update[k]) for update in updates] for k in range(3))
    final = loops.loop(initial, states, following, counted=True)
    return ops.stop_gradient(final[1]), ops.stop_gradient(final[-1])


def _implicit(u: Node, root: Node, swept: Node, slopes: Node) -> Node:
    """The root, with the derivatives of the implicit function theorem.

    From u = G(u, p), du = (I - ∂G/∂u)⁻¹ ∂G/∂p dp. That is the derivative of one Newton step from the root, with the
    matrix held constant. If u is right to order k in p, the next such step is right to order k + 1.
    """
    inverse = Array(ops.stop_gradient(substitute([lift(np.linalg.inv(Array(slopes)))], {u: root})[0]))
    model = root
    for _ in range(_EXACT_ORDERS):
        model = (Array(model) + inverse @ Array(substitute([swept], {u: model})[0] - model)).node
    return ops.follow(root, model)
