"""Minuit and SciPy as minimisers, on our gradient."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.trust_region import model_at, natural_scale

_ROUNDS = 8


def with_minuit(problem: Problem, start: Point) -> Point:
    try:
        from iminuit import Minuit
    except ImportError:
        raise InputError("minimizer='minuit' needs iminuit: pip install 'fitgraph[minuit]'.") from None

    def migrad(point: Point, scale: Floats) -> Floats:
        objective = problem.objective
        minuit = Minuit(objective.value, point.x, grad=lambda x: objective.gradient(x)[1], name=problem.loss.names)
        minuit.errordef, minuit.tol = problem.unit(point.value), 1e-3
        minuit.errors = math.sqrt(2 * minuit.errordef) / scale
        minuit.limits, minuit.fixed = list(zip(problem.lower, problem.upper, strict=True)), problem.fixed
        return np.array(minuit.migrad().values)

    return _in_rounds(problem, start, migrad)


def with_scipy(problem: Problem, start: Point) -> Point:
    from scipy import optimize

    def lbfgsb(point: Point, scale: Floats) -> Floats:
        free, unit = ~problem.fixed, problem.unit(point.value)
        sigma = (math.sqrt(unit) / scale)[free]

        def position(shift: Floats) -> Floats:
            x = point.x.copy()
            x[free] = np.clip(x[free] + shift * sigma, problem.lower[free], problem.upper[free])
            return x

        def scaled(shift: Floats) -> tuple[float, Floats]:
            value, gradient = problem.objective.gradient(position(shift))
            if math.isfinite(value) and np.isfinite(gradient[free]).all():
                return (value - point.value) / unit, gradient[free] * sigma / unit
            # L-BFGS-B gives up at NaN, but backs away from a bowl that lies above the start.
            return 1 + float(shift @ shift), 2 * shift

        box = optimize.Bounds((problem.lower - point.x)[free] / sigma, (problem.upper - point.x)[free] / sigma)
        options = {"ftol": 0.0, "gtol": 1e-6, "maxcor": 30}
        return position(
            optimize.minimize(scaled, 0 * sigma, jac=True, method="L-BFGS-B", bounds=box, options=options).x
        )

    return _in_rounds(problem, start, lbfgsb)


def _in_rounds(problem: Problem, point: Point, search: Callable[[Point, Floats], Floats]) -> Point:
    """Start again with fresh scales until the exact Hessian confirms the minimum."""
    if isinstance(point.hessian, LargeHessian):
        problem, point = dataclasses.replace(problem, is_dense=True), point._replace(hessian=np.asarray(point.hessian))
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS if not problem.fixed.all() else 0):
            found = _onto_bounds(problem, problem.at(search(point, natural_scale(problem, point))))
            if not problem.is_finite(found) or found.value >= point.value:
                break
            point = found
            if model_at(problem, point, natural_scale(problem, point)).distance(point.gradient) < 1e-6 * problem.unit(
                point.value
            ):
                break
    return point


def _onto_bounds(problem: Problem, point: Point) -> Point:
    """Minuit's change of variables leaves a parameter just short of the bound that it is pressed against."""
    bound = np.where(point.gradient > 0, problem.lower, problem.upper)
    gap = abs(bound - point.x)
    pressed = ~problem.fixed & (gap > 0) & (gap * abs(point.hessian.diagonal()) < abs(point.gradient))
    if not pressed.any():
        return point
    moved = problem.at(np.where(pressed, bound, point.x))
    return (
        moved if problem.is_finite(moved) and moved.value <= point.value + 1e-6 * problem.unit(point.value) else point
    )
