"""Approaches the minimum of an opaque model without its second derivatives, which take hundreds of calls.

The Hessian is Gauss-Newton's, plus a matrix that learns the rest from the gradients by symmetric rank-one updates, as
in Dennis, Gay and Welsch, ACM TOMS 7 (1981) 348. The exact Hessian then judges the point that this reaches.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from fitgraph._typing import Floats
from fitgraph.likelihood.compiled.objective import Objective
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.staged_start import staged_prefit

_MAX_ITERATIONS = 200
_PROBE = 1e-3
# A fall of the loss, in units of errordef.
_FAR = 10.0
# An update whose denominator is this small beside its terms is noise.
_SKIP = 1e-4


def approached(problem: Problem, x: Floats) -> Floats:
    """A start that is about the minimum already; or `x`, where the exact Hessian is cheap."""
    if (rough := problem.objective.gauss_newton()) is None or problem.kinked is not None or problem.fixed.all():
        return x
    own = dataclasses.replace(problem, objective=_Secants(rough, problem))  # type: ignore[arg-type]
    if own.is_finite(start := own.at(x)):
        x = trust_region.approach(own, staged_prefit(own, start), trust_region.TOLERANCE / 10, _MAX_ITERATIONS).x
    problem.objective.evaluations = rough.evaluations
    return x


class _Secants:
    has_cheap_gradient = False

    def __init__(self, rough: Objective, problem: Problem) -> None:
        self._rough, self._problem = rough, problem
        self._best: Point | None = None
        self._rest = np.zeros((len(problem.start),) * 2)

    def curvature(self, x: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, hessian = self._rough.hessian(x)
        free = ~self._problem.fixed
        if not np.isfinite([value, gradient[free].sum(), hessian[np.ix_(free, free)].sum()]).all():
            return value, gradient, hessian
        here = Point(x, value, np.where(free, gradient, 0), np.where(np.outer(free, free), hessian, 0))
        if self._best is None:
            for index in np.flatnonzero(free & (hessian.diagonal() == 0)).tolist():
                self._rest[index, index] = self._bend(x, value, gradient[index], index)
        elif value > self._best.value:
            # A step that failed may have led anywhere.
            return value, gradient, hessian + self._rest
        else:
            self._learn(self._best, here, is_complete=bool(hessian.diagonal()[free].all()))
        self._best = here
        return value, gradient, hessian + self._rest

    hessian = curvature

    def _learn(self, before: Point, after: Point, *, is_complete: bool) -> None:
        step = after.x - before.x
        if is_complete and after.value < before.value - _FAR * self._problem.unit(after.value):
            # Far from the minimum Gauss-Newton's steps are the better ones, and the rest changes too fast to learn.
            self._rest[:] = 0
            return
        miss = after.gradient - before.gradient - ((before.hessian + after.hessian) / 2 + self._rest) @ step
        if abs(along := miss @ step) > _SKIP * (abs(miss) @ abs(step)):
            self._rest += np.outer(miss, miss) / along

    def _bend(self, x: Floats, value: float, slope: float, index: int) -> float:
        """The second derivative in a parameter of which Gauss-Newton knows nothing, from one more value."""
        there, lower, upper = x.copy(), self._problem.lower[index], self._problem.upper[index]
        step = min(_PROBE * (abs(x[index]) or 1.0), (upper - lower) / 2)
        there[index] += (step := step if x[index] + step <= upper else -step)
        return float(np.nan_to_num(abs(2 * (self._rough.value(there) - value - slope * step) / step**2), posinf=0))
