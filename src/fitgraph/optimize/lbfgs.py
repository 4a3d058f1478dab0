"""Carries a step further on gradients alone, where those cost a small part of a Hessian and its factor.

This is L-BFGS, with the factor that gave the step as its first guess. It only chooses the next point: whether that is
a minimum is judged by the exact Hessian there.
"""

from __future__ import annotations

import math

import numpy as np

from fitgraph._scipy import blas
from fitgraph._typing import Floats
from fitgraph.linalg.cholesky import Factor
from fitgraph.optimize.bounded import BoundedProblem, Point
from fitgraph.optimize.subproblem import Quadratic

# With fewer, Python's share of each step outweighs what is saved.
MIN_PARAMETERS = 150
# About as many steps as cost one Hessian and its factor.
_PARAMETERS_PER_STEP = 20
_ROUNDING = 1e-10


def lbfgs_steps(
    problem: BoundedProblem, here: Point, model: Quadratic, factor: Factor, shift: Floats, enough: float
) -> Floats | None:
    """A lower point than `shift` leads to, if one is found. It stops at a distance from the minimum of `enough`."""
    x, value, gradient = here.x, here.value, model.gradient
    # Well clear of the bounds, which the minimiser proper deals with.
    low, high = (np.where(model.free, x + 0.9 * (bound - x), x) for bound in (problem.lower, problem.upper))
    pairs: list[tuple[Floats, Floats, float]] = []
    for _ in range(len(x) // _PARAMETERS_PER_STEP):
        tried, slope = x + shift / model.scale, float(shift.dot(gradient))
        if np.count_nonzero((tried < low) | (tried > high)):
            break
        if pairs and -slope < 2 * enough:
            return tried
        found, unscaled = problem.objective.without_hessian(tried)
        if not found < value + 0.1 * slope + _ROUNDING:
            if not pairs or not math.isfinite(found):
                break
            # To the minimum of the parabola.
            shift = shift * max(0.5 * slope / (slope - (found - value)), 0.1)
            continue
        following = model.scaled(unscaled)
        if not (curvature := float(shift.dot(change := following - gradient))) > 0:
            break
        pairs.append((shift, change, curvature))
        x, value, gradient = tried, found, following
        shift = -_solved(factor, pairs, gradient)
    return x if len(pairs) > 1 else None


def _solved(factor: Factor, pairs: list[tuple[Floats, Floats, float]], vector: Floats) -> Floats:
    """Nocedal's two loops, in BLAS, which is called with less overhead than NumPy."""
    shares, vector, size = [], vector.copy(), len(vector)
    for shift, change, curvature in reversed(pairs):
        shares.append(blas.ddot(shift, vector) / curvature)
        vector = blas.daxpy(change, vector, size, -shares[-1])
    vector = factor.solve(vector)
    for shift, change, curvature in pairs:
        vector = blas.daxpy(shift, vector, size, shares.pop() - blas.ddot(change, vector) / curvature)
    return vector
