"""Checks each numerical approximation by its effect on the fit, and refines it until that is negligible."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import inverse_on
from fitgraph.optimize.problem import Problem

_MAX_REFINEMENTS = 4
# In standard deviations, as a share of an error, and in units of errordef.
_MAX_SHIFT, _MAX_ERROR_CHANGE, _MAX_LOSS_CHANGE = 0.05, 0.02, 2.0
# An integral that is known no better than this may be as wrong on every grid, as one that diverges is.
_MAX_RELATIVE_ERROR = 1e-3


def refined(problem: Problem, point: Point, minimise: Callable[[Problem, Point], Point]) -> Point:
    """The minimum on grids that the next finer ones confirm. If there are none, its `doubts` say so."""
    objective = problem.objective
    if not objective.grids:
        return point
    for remaining in reversed(range(_MAX_REFINEMENTS + 1)):
        # Grids that agree at a point about 1 σ away agree in their slopes too.
        doubtful = objective.doubtful_grids(_beside(problem, point))
        if not doubtful:
            return point
        finer = objective.refined(point.x)
        there = dataclasses.replace(problem, objective=finer).at(point.x)
        effect = _effect(problem, problem.at(point.x), there, _inverse(problem, point))
        if effect is None or not remaining or not problem.is_finite(there):
            break
        objective.adopt(finer)
        point = minimise(problem, there)
    grids = objective.grids
    worst = max(doubtful, key=lambda each: grids[each].relative_error)
    if not (error := grids[worst].relative_error) <= _MAX_RELATIVE_ERROR:
        return point.doubted(f"The integral of '{worst.name}' is only known to {error:.1g}. {worst.advice}")
    if effect:
        return point.doubted(f"On the finest grid for '{worst.name}', another grid still {effect}. {worst.advice}")
    return point


def with_remarks(problem: Problem, point: Point) -> Point:
    """With what the approximations have to say of themselves at the minimum."""
    for each in problem.objective.grids:
        if remark := each.remark(problem.named(point.x)):
            text, is_doubt = remark
            point = point.doubted(text) if is_doubt else point._replace(notes=(*point.notes, text))
    return point


def _inverse(problem: Problem, point: Point) -> Floats:
    """Of the Hessian, or where that is not positive definite, of its diagonal."""
    free = problem.free_at(point)
    with np.errstate(all="ignore"):
        if (inverse := inverse_on(point, free)) is not None:
            return np.asarray(inverse)
        return np.diag(np.where(free & (point.hessian.diagonal() > 0), 1 / point.hessian.diagonal(), 0))


def _beside(problem: Problem, point: Point) -> Floats:
    """Each parameter moves by up to its error with the others held, towards its farther bound."""
    room = np.where(problem.upper - point.x > point.x - problem.lower, problem.upper, problem.lower) - point.x
    curvature = np.where(~problem.fixed & (point.hessian.diagonal() > 0), point.hessian.diagonal(), math.inf)
    sigma = np.sqrt(2 * problem.unit(point.value) / curvature)
    reach = np.minimum(sigma / math.sqrt(len(sigma)), 0.1 * np.minimum(abs(room), abs(point.x) + 1))
    return point.x + np.sign(room) * reach  # type: ignore[no-any-return]


def _effect(problem: Problem, here: Point, there: Point, inverse: Floats) -> str | None:
    """What going from one grid to the other does to the fit, if that matters."""
    if not problem.is_finite(there):
        return "makes the loss undefined"
    names, unit, variances = problem.loss.names, problem.unit(here.value), inverse.diagonal()
    is_known = variances > 0
    with np.errstate(all="ignore"):
        moves = inverse @ np.where(is_known, there.gradient - here.gradient, 0)
        shifts = np.where(is_known, abs(moves) / np.sqrt(2 * unit * variances), 0)
        bend = np.where(np.outer(is_known, is_known), np.subtract(there.hessian, here.hessian), 0)
        changes = np.where(is_known, 0.5 * abs((inverse @ bend @ inverse).diagonal()) / variances, 0)
    if shifts.max(initial=0) > _MAX_SHIFT:
        return f"moves '{names[shifts.argmax()]}' by {shifts.max():.2g} σ"
    if changes.max(initial=0) > _MAX_ERROR_CHANGE:
        return f"changes the error of '{names[changes.argmax()]}' by {changes.max():.0%}"
    if abs(there.value - here.value) > _MAX_LOSS_CHANGE * unit:
        return f"changes the loss by {abs(there.value - here.value):.2g}"
    # A parameter on a bound has no error to judge by, but must stay there.
    released = problem.free_at(there) & ~problem.free_at(here)
    released &= there.gradient**2 > 2 * unit * _MAX_SHIFT**2 * there.hessian.diagonal()
    return f"moves '{names[released.argmax()]}' off its bound" if released.any() else None
