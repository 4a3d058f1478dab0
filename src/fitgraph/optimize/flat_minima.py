"""Points where Newton's method comes to rest although there is no minimum, as on exp(-a) or a³.

At a true minimum the Hessian stops changing as the steps shrink. At these points each step changes it by half or more
(Kantorovich's condition fails), and the errors that it gives mean nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fitgraph._typing import Floats
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem

_MAX_CHANGE = 0.25
_MAX_ESCAPES = 3
# By this factor either way, the rise at 1 σ may differ from the parabola's.
_MAX_RISE_RATIO = 20.0


def checked(problem: Problem, point: Point, minimise: Callable[[Problem, Point], Point]) -> Point:
    """The point, with a doubt if it is one of those; or a true minimum that lies beyond it."""
    with np.errstate(all="ignore"):
        for remaining in reversed(range(_MAX_ESCAPES + 1)):
            if isinstance(point.hessian, LargeHessian):
                # The errors need this factor too.
                point.hessian.forget_preconditioner()
                point = point._replace(factor=point.factor_on(problem.free_at(point)))
            if (step := _unsteady_direction(problem, point)) is None:
                return point
            probes = [_moved(problem, point, sign * step / 4**k) for k in range(8) for sign in (1, -1)]
            lowest = min(probes, key=lambda each: each.value if problem.is_finite(each) else math.inf)
            if not remaining or not lowest.value < point.value - 1e-5 * problem.unit(point.value):
                break
            point = minimise(problem, lowest)
        assert step is not None
        shifts = [(each.value - point.value, each.x - point.x) for each in probes[:2]]
        ratios = [rise / (0.5 * d @ _times(point, d)) for rise, d in shifts if d.any()]
    if all(1 / _MAX_RISE_RATIO < ratio < _MAX_RISE_RATIO for ratio in ratios):
        return point
    shares = abs(step) * np.sqrt(np.nan_to_num(point.hessian.diagonal()).clip(0))
    names = listed(np.array(problem.loss.names)[shares > 0.1 * shares.max()])
    if any(ratio < 1 for ratio in ratios):
        return point.doubted(f"There is no minimum in {names}: the loss levels off. Fix or constrain it.")
    return point.doubted(f"The loss has no curvature in {names} at its minimum, so errors need fg.scan.")


def _unsteady_direction(problem: Problem, point: Point) -> Floats | None:
    """1 σ in the direction in which Newton's step changes the Hessian most, if that is much."""
    if point.is_steady:
        return None
    free = problem.free_at(point)
    if (factor := point.factor_on(free)) is None:
        return None
    slope = np.where(free, point.gradient, 0)
    step = -factor.unscaled_solve(slope)
    curvature, unit = -float(step @ slope), problem.unit(point.value)
    if not 0 < curvature < 1e-3 * unit:
        return None
    spares_work = problem.objective.has_cheap_gradient or problem.objective.gauss_newton()
    if spares_work and _is_parabola(problem, point, step * math.sqrt(unit / curvature)):
        return None
    after = _moved(problem, point, step)

    def change(along: Floats) -> Floats:
        return np.where(free, _times(after, along) - _times(point, along), 0)

    # One power iteration drops what another minimiser left to do in the directions that are well behaved.
    direction = factor.unscaled_solve(push := change(step))
    curvature = float(direction @ push)
    is_unsteady = abs(direction @ change(direction)) > _MAX_CHANGE * curvature > 0
    return direction * math.sqrt(2 * unit / curvature) if is_unsteady else None


def _is_parabola(problem: Problem, point: Point, sigma: Floats) -> bool:
    """Whether the Hessian predicts the gradient a hundredth of `sigma` away, which spares a second Hessian."""
    free, shift = problem.free_at(point), np.clip(point.x + 0.01 * sigma, problem.lower, problem.upper) - point.x
    turn, factor = np.where(free, point.hessian @ shift, 0), point.factor_on(free)
    objective = problem.objective
    gradient = objective.without_hessian if objective.has_cheap_gradient else objective.gradient
    miss = np.where(free, gradient(point.x + shift)[1] - point.gradient - turn, 0)
    return factor is not None and bool(miss @ factor.unscaled_solve(miss) < 0.01 * (shift @ turn))


def _times(point: Point, direction: Floats) -> Floats:
    """Derivatives in a variable that is held may be NaN."""
    hessian = np.nan_to_num(point.hessian) if isinstance(point.hessian, np.ndarray) else point.hessian
    product: Floats = np.nan_to_num(hessian @ direction)
    return product


def _moved(problem: Problem, point: Point, step: Floats) -> Point:
    return problem.at(np.clip(point.x + step, problem.lower, problem.upper))
