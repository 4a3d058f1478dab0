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
from fitgraph.system.residuals import difference, rounding_error
from fitgraph.system.wiring import Block
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.recording import Recording

SOLVERS = {"newton": 1000, "gauss-seidel": 10_000}
_AIM, _ACCEPTED = 1e-14, 1e-10
_MAX_UNCERTAINTY = 1e-7
# How many times its estimated rounding error a residual may be.
_SLACK = 100.0
_MAX_GAIN = 1e3
_MAX_HALVINGS = 10
_MAX_FEEDBACK = 100
# Each pass of `_implicit` makes one more order of derivative exact.
_EXACT_ORDERS = 3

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
    equations = _Equations(u, change)
    last, least_gap = _iterated(equations, start, solver)
    root = _with_zeros(equations, last, start)
    has_converged, uncertainty = equations.at(root, equations.has_converged(), equations.uncertainty(start))
    trace.add_effect(_no_convergence(block, solver), (), [least_gap], (*trace.path, ~has_converged))
    trace.add_effect(_undetermined(block), (), [uncertainty], (*trace.path, ~(uncertainty <= _MAX_UNCERTAINTY)))
    return unpacked(Array(_implicit(equations, root)))


class _Equations:
    """The residual r(u) = G(u) - u. Each test compares quantities of one unit, so none depends on the units."""

    def __init__(self, u: Any, residual: Any) -> None:
        self.u, self.residual = u, residual
        slopes: Any = -Array(jacobian(residual.node, u.node))
        self.has_slopes = np.all(np.isfinite(slopes))
        # Each equation is divided by its own size, or pivoting would choose by units.
        sizes = abs(slopes) @ abs(u) + abs(residual)
        sizes = np.where(sizes > 0, sizes, 1.0)
        self.inverse = np.linalg.inv(slopes / sizes[:, None]) / sizes
        self.is_regular = self.has_slopes & np.all(np.isfinite(self.inverse))
        # Where Newton has no step, a plain sweep moves on.
        self.preconditioner = np.where(self.is_regular, self.inverse, np.eye(u.shape[0]))
        self.step = self.preconditioner @ residual
        self.noise = Array(rounding_error(residual.node, u.node))
        # How far the rounding of the residual can move the root.
        self.blur = abs(self.preconditioner) @ self.noise

    def at(self, point: Node, *values: Any) -> list[Node]:
        return substitute([lift(value) for value in values], {self.u.node: point})

    def is_noise(self, slack: float = 1.0) -> Any:
        return np.all(abs(self.residual) <= slack * self.noise)

    def is_near(self, tolerance: float, slack: float = 1.0) -> Any:
        return self.is_regular & np.all(abs(self.step) <= tolerance * abs(self.u) + slack * self.blur)

    def has_converged(self) -> Any:
        return self.is_noise(_SLACK) | self.is_near(_ACCEPTED, _SLACK)

    def uncertainty(self, start: Any) -> Any:
        """The largest relative error. A value that is 0 within rounding has no size, so it takes its guess's."""
        error = self.blur + abs(self.step)
        size = np.where(self.u == 0, np.where(start == 0, 1.0, abs(start)), abs(self.u))
        # A small difference of large terms is as exact in a cycle as outside, unless the cycle magnifies its error.
        is_plain = (self.blur <= _MAX_GAIN * self.noise) & (self.noise <= _MAX_GAIN * self.blur)
        is_singular = self.has_slopes & ~self.is_regular & np.any(self.noise > 0)
        return np.where(is_singular, math.inf, np.max(np.where(is_plain, 0.0, error / size)))


def _iterated(equations: _Equations, start: Array, solver: str) -> tuple[Node, Node]:
    """The last point, and the least residual on the way: where a cycle diverges, the last is not a number."""
    u, residual = equations.u, equations.residual
    going, turns, least = (_state(like) for like in (True, 0, 0.0))
    gap = np.max(abs(residual))
    if solver == "newton":
        is_done = equations.is_noise() | equations.is_near(_AIM)
        following, can_go_on, more = _damped_newton(equations, start, is_done)
    else:
        is_done = np.all(abs(residual) <= np.maximum(equations.noise, _AIM * abs(u)))
        following, can_go_on, more = u + residual, np.isfinite(gap), []
    updates = [
        (going, True, ~is_done & (turns < SOLVERS[solver]) & can_go_on),
        (u, start, following),
        (least, math.nan, np.where(np.isnan(least) | (gap < least), gap, least)),
        (turns, 0, turns + 1),
        *more,
    ]
    states, initial, nexts = ([lift(update[k]) for update in updates] for k in range(3))
    final = loops.loop(initial, states, nexts, counted=True)
    return ops.stop_gradient(final[1]), ops.stop_gradient(final[2])


def _state(like: Any) -> Any:
    node = lift(like)
    return Array(placeholder(object(), node.shape, node.dtype))


def _damped_newton(equations: _Equations, start: Array, is_done: Any) -> tuple[Any, Any, list[tuple[Any, Any, Any]]]:
    """The next point, whether there is one, and more loop states with their first and next values.

    A step is halved until the last Jacobian would take a shorter one from where it lands. This is Deuflhard's natural
    monotonicity test. Unlike the norm of the residual, it does not depend on the units of the equations.
    """
    u, step = equations.u, equations.step
    zeros = np.zeros(equations.inverse.shape)
    halvings, last, last_metric, last_length = (_state(like) for like in (0, u, zeros, 0.0))
    scale = np.maximum(np.maximum(abs(u), abs(u + step)), equations.blur / _MAX_UNCERTAINTY)
    metric = np.where(scale[:, None] > 0, equations.preconditioner / scale[:, None], 0.0)
    length, new_length = (np.linalg.norm(each @ equations.residual) for each in (last_metric, metric))
    # Near a minimum of the residual that is no root, no step is shorter, and a longer one is the way out.
    is_shorter = length < last_length * np.where(halvings < _MAX_HALVINGS, 1.0, 2.0)
    back = ~is_shorter & ~equations.has_converged()
    states = [
        (halvings, 0, np.where(back, halvings + 1, 0)),
        (last, start, np.where(back, last, u)),
        (last_metric, zeros, np.where(back, last_metric, metric)),
        (last_length, math.inf, np.where(back, last_length, new_length)),
    ]
    forward = np.where(is_done & ~equations.is_near(_ACCEPTED), u, u + step)
    return np.where(back, (u + last) / 2, forward), ~back | np.any(u != last), states


def _with_zeros(equations: _Equations, last: Node, start: Any) -> Node:
    """A root at 0 is never reached to a relative tolerance, so 0 is tried for the values that are nearly there."""
    u = equations.u
    is_good = equations.has_converged() & (equations.uncertainty(start) <= _MAX_UNCERTAINTY)
    is_small = abs(u) <= np.maximum(_AIM * abs(start), _SLACK * equations.blur)
    (candidate,) = equations.at(last, np.where(is_small & ~is_good, 0.0, u))
    (is_root,) = equations.at(candidate, equations.is_noise(_SLACK))
    return ops.stop_gradient(ops.where(is_root, candidate, last))


def _implicit(equations: _Equations, root: Node) -> Node:
    """The root, with the derivatives of the implicit function theorem.

    From r(u, p) = 0, du = -(∂r/∂u)⁻¹ ∂r/∂p dp. That is the derivative of one Newton step from the root, with the
    matrix held constant. If u is right to order k in p, the next such step is right to order k + 1.
    """
    inverse = Array(ops.stop_gradient(equations.at(root, equations.inverse)[0]))
    model = root
    for _ in range(_EXACT_ORDERS):
        model = (Array(model) + inverse @ Array(equations.at(model, equations.residual)[0])).node
    return ops.follow(root, model)
