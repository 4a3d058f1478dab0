"""A trust-region Newton method with bounds, on the exact Hessian, as a matrix or as products with vectors.

Variables are scaled by the Hessian's diagonal, so the path does not depend on the parameters' units.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.linalg import blas_threads
from fitgraph.linalg.cholesky import Factor
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize import conditioning, lbfgs
from fitgraph.optimize.bounded import BoundedProblem, Point
from fitgraph.optimize.newton_cg import IterativeQuadratic
from fitgraph.optimize.subproblem import Quadratic, Step, norm, with_third_order, within_box

# The estimated distance to the minimum at which to stop, in units of errordef.
TOLERANCE = 1e-9
# Enough where only the value is wanted, since a last Newton step then leaves about 1e-10.
_VALUE_TOLERANCE = 1e-7
_MAX_ITERATIONS = 3000
# Gains below this may drown in the rounding of the loss, so there the gradient judges a step.
_SMALL_GAIN = 1e-4
# Errors need the Hessian of the minimum to within this share.
_MAX_DRIFT = 2e-7
_EXACT = 1e-16
_SCALE_MEMORY = 0.7
_MAX_CROSSINGS = 50
_JUST_BELOW = -1e-100


def model_at(problem: BoundedProblem, point: Point, scale: Floats) -> Quadratic:
    hessian, free = point.hessian, problem.free_at(point)
    if not isinstance(hessian, LargeHessian):
        return Quadratic(point.gradient, hessian, free, scale)
    if hessian.preconditioner(~problem.fixed) is None:
        return Quadratic(point.gradient, hessian.exact, free, scale)
    return IterativeQuadratic(point.gradient, hessian, free, scale, ~problem.fixed)


def natural_scale(problem: BoundedProblem, point: Point, farthest: Floats | None = None) -> Floats:
    """One over the distance in each parameter at which the loss changes by about errordef."""
    root = math.sqrt(problem.unit(point.value))
    farthest = _farthest(problem) if farthest is None else farthest
    scale: Floats = np.fmax(np.sqrt(abs(point.hessian.diagonal())), root / farthest)
    if np.count_nonzero(scale) == len(scale) and math.isfinite(scale.dot(scale)):
        return scale
    flat = ~((scale > 0) & (scale < math.inf))
    return np.where(flat, root / np.where(point.x == 0, 1.0, abs(point.x)), scale)


def _farthest(problem: BoundedProblem) -> Floats:
    widths: Floats = problem.widths
    return np.minimum(problem.upper - problem.lower + problem.fixed, widths * math.sqrt(0.5))


class _Search:
    def __init__(self, problem: BoundedProblem, point: Point, for_errors: bool) -> None:
        self._problem, self._for_errors, self._farthest = problem, for_errors, _farthest(problem)
        self._radius, self._probe, self._damping = math.inf, math.inf, 0.0
        self._neared_bound: Mask | None = None
        # The point before this one, if an undamped step led from there.
        self._last: Point | None = None
        if isinstance(point.hessian, LargeHessian):
            # It gives the diagonal too, far sooner than the exact Hessian would.
            point.hessian.preconditioner(~problem.fixed)
        self._move_to(point, natural_scale(problem, point, self._farthest))

    def _move_to(self, point: Point, scale: Floats) -> None:
        problem = self._problem
        self._point, self._model, self._unit = point, model_at(problem, point, scale), problem.unit(point.value)
        self._scaled_bounds = (problem.lower - point.x) * scale, (problem.upper - point.x) * scale
        if self._model.factor is None and math.isinf(self._radius):
            self._radius = max(norm(self._model.gradient), math.sqrt(self._unit))

    def run(self, most_steps: int = _MAX_ITERATIONS, near_enough: float = 0.0) -> Point:
        distance = math.inf
        for number in range(1, most_steps):
            model, problem = self._model, self._problem
            if number % 100 == 0 and problem.is_meaningless(self._point.x):
                break
            before, distance, newton = distance, math.inf, None
            if factor := model.factor:
                newton = -factor.solve(model.gradient)
                distance = -0.5 * float(newton.dot(model.gradient)) / self._unit
                if distance < near_enough:
                    return self._point._replace(converged=True, factor=factor)
                if self._is_settled(factor, distance, before):
                    found = self._polished(factor, newton)
                    return found._replace(converged=True, factor=factor, is_steady=self._is_steady(factor))
                if self._last and model.has_cheap_solves:
                    newton = with_third_order(model, factor, newton, self._point, self._last)
            elif not model.free.any():
                break
            if newton is not None and norm(newton) <= 1.2 * self._radius:
                step = Step(newton, 0.0)
            else:
                step = model.within_radius(self._radius, self._damping, self._unit, min(self._probe, self._unit**0.5))
            shift, x = self._in_box(step)
            expected = distance * self._unit if shift is newton else model.gain(shift)
            if factor is None and expected < TOLERANCE * self._unit:
                shift = max(shift, *self._off_saddle(), key=model.gain)
                x, expected = self._moved(shift), model.gain(shift)
            if not self._try(step, shift, x, expected):
                break
        return self._point

    def _is_settled(self, factor: Factor, distance: float, before: float) -> bool:
        if not self._for_errors:
            return distance < _VALUE_TOLERANCE
        if distance >= TOLERANCE or not 0 < distance < before / 4:
            return distance < TOLERANCE
        # A curved valley looks like a weak minimum until its floor is reached, so go on while that helps.
        if not factor.least_pivot() > 1e-4:
            return False
        return distance < _EXACT or not self._model.has_cheap_solves or self._drift(distance, before) < _MAX_DRIFT

    def _is_steady(self, factor: Factor) -> bool:
        if self._last is None or not self._for_errors or isinstance(self._point.hessian, LargeHessian):
            return False
        now, before = self._point.hessian.diagonal(), self._last.hessian.diagonal()
        # The diagonal cannot show a change along a direction that is much flatter than the axes.
        return not (self._model.free & (abs(now - before) > 0.2 * now)).any() and factor.least_pivot() > 1e-3

    def _drift(self, distance: float, before: float) -> float:
        """By what share the Hessian would change in the next step, judging by its change in the last.

        A distance is a step's length squared. Where the Hessian changes by a share ε along a step, Newton's method
        leaves ε/2 of it, so ε = 2√(left / before). The next step is √(distance / before) times as long.
        """
        left = distance
        if last := self._last:
            # What Newton's own step would have left, had the third order not improved on it.
            shift = self._point.x - last.x
            turn = self._point.hessian.dot(shift)
            left = max(left, self._model.distance(0.5 * (turn - last.hessian.dot(shift))) / self._unit)
            before = min(before, 0.5 * abs(float(shift.dot(turn))) / self._unit)
        return 2 * math.sqrt(left * distance) / before if before > 0 else math.inf

    def _polished(self, factor: Factor, newton: Floats) -> Point:
        """One more Newton step, too small to be worth evaluating."""
        point, x = self._point, self._moved(newton)
        fall = self._model.gain((x - point.x) * self._model.scale)
        # The gradient stays as it was measured, so that the reported distance errs on the safe side.
        return point._replace(x=x, value=point.value - fall) if fall > 0 and factor.least_pivot() > 1e-4 else point

    def _in_box(self, step: Step) -> tuple[Floats, Floats]:
        """The shift that the bounds allow, and where it leads.

        A distant bound is first only approached: on it, a yield of 0 would leave its shape undetermined."""
        (low, high), stretched = self._scaled_bounds, step.shift / 0.9
        if not np.count_nonzero(((stretched < low) | (stretched > high)) & self._model.free):
            self._neared_bound = None
            return step.shift, self._point.x + step.shift / self._model.scale
        sigma = math.sqrt(self._unit)
        near = sigma if self._neared_bound is None else np.where(self._neared_bound, math.inf, sigma)
        low, high = (np.where(abs(wall) > near, 0.9 * wall, wall) for wall in (low, high))
        shift = within_box(self._model, step, np.minimum(low, 0.0), np.maximum(high, 0.0))
        return shift, self._moved(shift)

    def _off_saddle(self) -> list[Floats]:
        """Both ways along the direction of most negative curvature."""
        curvature, direction = self._model.least_curvature()
        length = min(self._radius, math.sqrt(self._unit)) if curvature < -1e-8 else 0.0
        return [
            np.where(self._model.free, np.clip(sign * length * direction, *self._scaled_bounds), 0) for sign in (1, -1)
        ]

    def _moved(self, shift: Floats) -> Floats:
        here = self._point.x
        return np.where(self._model.free, self._problem.moved(here, shift / self._model.scale), here)

    def _try(self, step: Step, shift: Floats, x: Floats, expected: float) -> bool:
        """Take the step if it is good, and adjust the radius. False when no step can help any more."""
        problem, here, unit = self._problem, self._point, self._unit
        length, self._damping = norm(shift), step.damping
        if expected <= 1e-24 * unit or not np.count_nonzero(x != here.x):
            # The bounds may have spoilt the step. A shorter one turns towards the gradient, which they allow.
            self._radius = min(self._radius, norm(step.shift)) / 4
            return shift is not step.shift and self._model.gain(step.shift) > TOLERANCE * unit
        factor = self._model.factor if shift is step.shift and not step.damping else None
        beyond = self._by_lbfgs(factor, shift) if factor else None
        there = problem.at(x if beyond is None else beyond)
        fall = here.value - there.value if problem.is_finite(there) else -math.inf
        ratio = fall / expected
        if ratio < 0.75 and max(expected, -fall) < _SMALL_GAIN * unit and self._has_less_slope(there):
            ratio = 1.0
        if ratio < 0.25 and step.probe > 1e-3 * length:
            # The dip beside a saddle may be far narrower than the trust region.
            self._probe = step.probe / 8
        elif ratio < 0.25:
            self._radius = min(self._radius, length) * (0.5 if ratio > 0 else 0.25)
        elif ratio > 0.75:
            self._radius, self._probe = max(self._radius, 3 * length), 3 * self._probe
        elif math.isinf(self._radius):
            self._radius = 2 * length
        self._last = here if ratio > 1e-4 and factor else None
        if ratio <= 1e-4:
            return expected > 1e-3 * TOLERANCE * unit
        if shift is not step.shift:
            nearer = (abs(there.x - bound) < 0.2 * abs(here.x - bound) for bound in (problem.lower, problem.upper))
            self._neared_bound = np.logical_or(*nearer)
        # A diagonal that passes through zero would otherwise allow a huge step.
        scale = np.maximum(natural_scale(problem, there, self._farthest), _SCALE_MEMORY * self._model.scale)
        self._move_to(there, scale)
        return math.isfinite(there.value * 1e10)

    def _by_lbfgs(self, factor: Factor, shift: Floats) -> Floats | None:
        """Only from an undamped step: where the model has no minimum, the trust region should choose the valley."""
        if len(shift) < lbfgs.MIN_PARAMETERS or not self._problem.objective.has_cheap_gradient:
            return None
        enough = (_EXACT if self._for_errors else _VALUE_TOLERANCE) * self._unit / 10
        return lbfgs.lbfgs_steps(self._problem, self._point, self._model, factor, shift, enough)

    def _has_less_slope(self, there: Point) -> bool:
        model = self._model
        if model.factor:
            return model.distance(there.gradient) < 0.5 * model.distance(self._point.gradient)
        return norm((there.gradient / model.scale)[model.free]) < 0.5 * norm(model.gradient)


def minimise(problem: BoundedProblem, start: Point, *, for_errors: bool = True) -> Point:
    """The best point found from a finite start. Without `for_errors` its Hessian may be a step old."""
    with np.errstate(all="ignore"), blas_threads.suited_to(len(start.x)):
        if (kinked := problem.kinked) is not None:
            return _with_kinks(problem, start, kinked, for_errors)
        return _search(problem, start, for_errors)


def approach(problem: BoundedProblem, start: Point, near_enough: float, most_steps: int) -> Point:
    """Only to within that distance of a minimum, in units of errordef."""
    with np.errstate(all="ignore"), blas_threads.suited_to(len(start.x)):
        return _Search(problem, start, False).run(most_steps, near_enough)


def _search(problem: BoundedProblem, start: Point, for_errors: bool) -> Point:
    found = _Search(problem, start, for_errors).run()
    if isinstance(found.hessian, LargeHessian):
        # Without the factor, which would keep the preconditioner's memory.
        return found._replace(factor=None)
    return conditioning.resolved(problem, found)


def _with_kinks(problem: BoundedProblem, point: Point, kinked: Mask, for_errors: bool) -> Point:
    """An active set: a kink at 0 acts as a bound, which a parameter crosses if the loss falls beyond it."""
    kinked = kinked & ~problem.fixed & (problem.lower < 0) & (problem.upper > 0)
    point = problem.at(point.x)
    for _ in range(_MAX_CROSSINGS):
        below = kinked & (point.x < 0)
        one_side = dataclasses.replace(
            problem,
            lower=np.where(kinked & ~below, 0, problem.lower),
            upper=np.where(below, _JUST_BELOW, problem.upper),
        )
        point = _search(one_side, point, for_errors)
        resting = kinked & (abs(point.x) <= -_JUST_BELOW)
        if not resting.any():
            return point
        across = np.where(below, 0, _JUST_BELOW)
        beyond = problem.at(np.where(resting, across, point.x))
        falling = resting & (np.where(below, -1, 1) * beyond.gradient > 1e-6 * natural_scale(problem, beyond))
        if not falling.any():
            return point._replace(x=np.where(resting, 0, point.x), gradient=np.where(resting, 0, point.gradient))
        point = problem.at(np.where(falling, across, point.x))
    return point
