"""Newton's method for thousands of parameters, with steps from conjugate gradients on Hessian-vector products.

The preconditioner is a factorisation of the Hessian's convex part at some earlier point. It is made again only when
the steps have become slow.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.linalg.schur import SchurFactor
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize.bounded import BoundedProblem, Point

_MAX_ITERATIONS = 200
_MAX_PRODUCTS = 40
_MAX_RESOLVES = 3
# In units of what the preconditioner's share adds. Less would allow a step far beyond where the model holds.
_MIN_CURVATURE = 0.2


class _Steps:
    """Where the Hessian H is not positive definite, a share of the preconditioner M is mixed in: (1 - s) H + s M."""

    def __init__(self, problem: BoundedProblem, point: Point, factor: SchurFactor, share: float) -> None:
        self._problem, self._point, self._factor, self.share = problem, point, factor, share
        self.is_slow = False

    def solved(self, free: Mask, shift: Floats) -> Floats:
        """For the free variables, starting from `shift`, which the others keep."""
        while (found := self._tried(free, shift.copy())) is None:
            self.share = min(max(2 * self.share, 0.1), 1.0)
        return found

    def _times(self, vector: Floats) -> Floats:
        exact: Any = (1 - self.share) * (self._point.hessian @ vector) if self.share < 1 else 0
        return exact + (self.share * self._factor.times(vector) if self.share else 0)  # type: ignore[no-any-return]

    def _tried(self, free: Mask, shift: Floats) -> Floats | None:
        """By conjugate gradients. None if they meet negative curvature."""
        slope = np.where(free, -self._point.gradient, 0)
        rest = slope - np.where(free, self._times(shift), 0) if shift.any() else slope
        direction = np.where(free, self._factor.solve(rest), 0)
        size = float(rest @ direction)
        # Loose far from the minimum, and tight enough near it to keep the convergence fast.
        whole = float(slope @ self._factor.solve(slope)) if shift.any() else size
        goal = whole * min(0.01, max(0.03 * math.sqrt(max(whole, 0) / self._problem.unit(self._point.value)), 1e-5))
        for _ in range(_MAX_PRODUCTS):
            if not size > goal:
                return shift
            product = np.where(free, self._times(direction), 0)
            if not (curvature := float(direction @ product)) > _MIN_CURVATURE * self.share * size:
                return shift if self.share == 1 else None
            shift, rest = shift + size / curvature * direction, rest - size / curvature * product
            solved = np.where(free, self._factor.solve(rest), 0)
            size, before = float(rest @ solved), size
            direction = solved + size / before * direction
        self.is_slow = True
        return shift

    def in_box(self, free: Mask, shift: Floats) -> Floats:
        """Each variable that would cross a bound is held there, and the others are solved again."""
        low, high = self._problem.lower - self._point.x, self._problem.upper - self._point.x
        for _ in range(_MAX_RESOLVES):
            if not (outside := (shift < low) | (shift > high)).any():
                break
            free = free & ~outside
            shift = self.solved(free, np.clip(shift, low, high))
        return shift


def minimise(problem: BoundedProblem, point: Point, tolerance: float) -> Point:
    """Until the distance to the minimum is below `tolerance`, in units of errordef."""
    unit, is_stale, share, distance = problem.unit(point.value), False, 0.0, math.inf
    for _ in range(_MAX_ITERATIONS):
        if not (free := problem.free_at(point)).any():
            return point._replace(converged=True)
        if (factor := _preconditioner(problem, point.hessian, is_stale)) is None:
            break
        steps = _Steps(problem, point, factor, share)
        shift = steps.solved(free, np.zeros(len(free)))
        before, distance = distance, -0.5 * float(shift @ np.where(free, point.gradient, 0)) / unit
        if distance < tolerance and factor.least_pivot() < 1e-6:
            # A curved valley looks like a weak minimum until its floor is reached, so go on while that helps.
            if not 0 < distance < before / 2:
                break
        elif distance < tolerance and not steps.is_slow:
            if steps.share and not share:
                # Flat, and curved downwards: a saddle.
                break
            if not steps.share:
                return point._replace(converged=True)
            share = 0.0
            continue
        there = _lower_along(problem, point, steps.in_box(free, shift)) or _lower_along(problem, point, shift)
        if there is None and is_stale:
            break
        point, is_stale = there or point, there is None or steps.is_slow
        share = steps.share / 4 if steps.share > 0.02 else 0.0
    return point


def _preconditioner(problem: BoundedProblem, hessian: LargeHessian, is_stale: bool) -> SchurFactor | None:
    """It serves any fit that holds the same parameters, or a few more."""
    known: SchurFactor | None = hessian.shared.get("preconditioner")
    if known is None or is_stale or (~problem.fixed & ~known.chosen).any():
        hessian.shared["preconditioner"], matrix = None, hessian.convex_part()
        diagonal = matrix.diagonal()
        # The loss is linear in a factor on bins with no events, whose step needs some scale.
        slight, more = (np.where(diagonal > 0, share * diagonal, 1.0) for share in (1e-9, 1e-3))
        known = matrix.factor(~problem.fixed, slight) or matrix.factor(~problem.fixed, more)
        hessian.shared["preconditioner"] = known
    return known


def _lower_along(problem: BoundedProblem, point: Point, shift: Floats) -> Point | None:
    low, high = problem.lower - point.x, problem.upper - point.x
    for share in 0.3 ** np.arange(12):
        step = share * shift
        x = np.where(step <= low, problem.lower, np.where(step >= high, problem.upper, point.x + step))
        slope = float((x - point.x) @ np.where(x == point.x, 0, point.gradient))
        # A gain near the rounding of the loss cannot be seen in its value.
        enough = point.value + 1e-4 * slope + 1e-13 * abs(point.value)
        if slope < 0 and problem.is_finite(there := problem.at(x)) and there.value <= enough:
            return there
    return None
