"""Minima and errors for likelihoods with a kink at each event, as exp(-|x - mean|) has.

Between the kinks the exact Hessian misses their curvature, which a secant across many of them has.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

# How far each way a secant reaches, and how near the slope must change sign, in standard deviations.
_REACH = 2.0
_NEAR = 0.15


def refined(problem: Problem, point: Point, kinked: list[int]) -> Point:
    """The minimum near `point`, with the secant's curvature in the `kinked` parameters."""
    block = np.ix_(kinked, kinked)
    reaches = {i: 1e-3 * (abs(point.x[i]) or 1.0) for i in kinked}
    for _ in range(3):
        secants = np.array([_secant(problem, point, i, reaches)[kinked] for i in kinked])
        missing = np.zeros_like(point.hessian)
        missing[block] = (secants + secants.T) / 2 - problem.at(point.x).hessian[block]
        if not np.isfinite(missing).all():
            return point
        smoothed = dataclasses.replace(problem, added_curvature=missing)
        point = trust_region.minimise(smoothed, smoothed.at(point.x))
        # A kink stops every step that crosses it, so the other parameters finish alone.
        point = trust_region.minimise(smoothed.starting(point.x, kinked), point)
    gradient = point.gradient.copy()
    for i in kinked:
        (_, below), (_, above) = _either_side(problem, point.x, i, reaches[i] * _NEAR / _REACH)
        if below[i] <= 0 <= above[i]:
            gradient[i] = 0
    return point._replace(gradient=gradient)


def _either_side(problem: Problem, x: Floats, index: int, reach: float) -> list[tuple[float, Floats]]:
    """The parameter's value, and the gradient, below and above `x`."""
    moved = [
        np.clip(x + shift * (np.arange(len(x)) == index), problem.lower, problem.upper) for shift in (-reach, reach)
    ]
    return [(there[index], problem.at(there).gradient) for there in moved]


def _secant(problem: Problem, point: Point, index: int, reaches: dict[int, float]) -> Floats:
    """A row of the Hessian. The reach is adjusted until it matches the error that the row implies."""
    for _ in range(25):
        (low, below), (high, above) = _either_side(problem, point.x, index, reaches[index])
        row = (above - below) / (high - low)
        wanted = _REACH * math.sqrt(2 * problem.unit(point.value) / row[index]) if row[index] > 0 else math.inf
        ratio = wanted / reaches[index] if np.isfinite(row[index]) else 0.0
        if 0.8 < ratio < 1.25:
            break
        reaches[index] *= min(max(ratio, 0.1), 10) ** 0.7
    return row
