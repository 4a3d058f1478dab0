"""Solves r(u) = 0 for a vector u, with tolerances that do not depend on the units."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph.autodiff.derive import jacobian
from fitgraph.graph import loops, ops
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import Node, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.recording import Recording
from fitgraph.tracing.solving.residuals import rounding_error

SOLVERS = {"newton": 1000, "gauss-seidel": 10_000}
_AIM, _ACCEPTED = 1e-14, 1e-10
_MAX_UNCERTAINTY = 1e-7
# How many times its estimated rounding error a residual may be.
_SLACK = 100.0
_MAX_GAIN = 1e3
_MAX_HALVINGS = 10
# Each pass of `with_implicit_derivatives` makes one more order of derivative exact.
_EXACT_ORDERS = 3


def root_of(
    trace: Recording, equations: Equations, start: Array, solver: str, failures: tuple[Failure, Failure]
) -> Array:
    """The first failure is raised with the residual if it does not converge, and the second if the root is unsure."""
    last, least_gap = _iterated(equations, start, solver)
    root = _with_zeros(equations, last, start)
    has_converged, uncertainty = equations.at(root, equations.has_converged(), equations.uncertainty(start))
    trace.add_effect(failures[0], (), [least_gap], (*trace.path, ~has_converged))
    trace.add_effect(failures[1], (), [uncertainty], (*trace.path, ~(uncertainty <= _MAX_UNCERTAINTY)))
    return Array(with_implicit_derivatives(equations, root))


class Equations:
    """A residual r(u), which for a cycle is G(u) - u. Each test compares quantities of one unit."""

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


def _iterated(equations: Equations, start: Array, solver: str) -> tuple[Node, Node]:
    """The last point, and the least residual on the way: where a cycle diverges, the last is not a number."""
    u, residual = equations.u, equations.residual
    going, turns, least = (state_like(like) for like in (True, 0, 0.0))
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


def state_like(like: Any) -> Any:
    node = lift(like)
    return Array(placeholder(object(), node.shape, node.dtype))


def _damped_newton(equations: Equations, start: Array, is_done: Any) -> tuple[Any, Any, list[tuple[Any, Any, Any]]]:
    """The next point, whether there is one, and more loop states with their first and next values.

    A step is halved until the last Jacobian would take a shorter one from where it lands. This is Deuflhard's natural
    monotonicity test. Unlike the norm of the residual, it does not depend on the units of the equations.
    """
    u, step = equations.u, equations.step
    zeros = np.zeros(equations.inverse.shape)
    halvings, last, last_metric, last_length = (state_like(like) for like in (0, u, zeros, 0.0))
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


def _with_zeros(equations: Equations, last: Node, start: Any) -> Node:
    """A root at 0 is never reached to a relative tolerance, so 0 is tried for the values that are nearly there."""
    u = equations.u
    is_good = equations.has_converged() & (equations.uncertainty(start) <= _MAX_UNCERTAINTY)
    is_small = abs(u) <= np.maximum(_AIM * abs(start), _SLACK * equations.blur)
    (candidate,) = equations.at(last, np.where(is_small & ~is_good, 0.0, u))
    (is_root,) = equations.at(candidate, equations.is_noise(_SLACK))
    return ops.stop_gradient(ops.where(is_root, candidate, last))


def with_implicit_derivatives(equations: Equations, root: Node) -> Node:
    """The root, with the derivatives of the implicit function theorem.

    From r(u, p) = 0, du = -(∂r/∂u)⁻¹ ∂r/∂p dp. That is the derivative of one Newton step from the root, with the
    matrix held constant. If u is right to order k in p, the next such step is right to order k + 1.
    """
    inverse = Array(ops.stop_gradient(equations.at(root, equations.inverse)[0]))
    model = root
    for _ in range(_EXACT_ORDERS):
        model = (Array(model) + inverse @ Array(equations.at(model, equations.residual)[0])).node
    return ops.follow(root, model)
