"""The profile of a loss: its minimum with some parameters held, and where that has risen by a given amount."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.linalg import blas_threads
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize import envelopes, quasi_newton
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

_MAX_FITS = 60
_MAX_APPROACHES = 8
# A conditional fit this far below the free one, in units of errordef, leads to a new free fit.
_LOWER = 1e-6


class LowerMinimumError(Exception):
    """A fit with parameters held came out below the free fit, which was therefore not the lowest."""

    def __init__(self, point: Point) -> None:
        super().__init__("The profile leads to a lower minimum.")
        self.point = point


class Profile:
    """Conditional fits near one minimum. Each starts from the nearest solution so far, moved along the valley."""

    def __init__(self, problem: Problem, best: Point) -> None:
        self.problem, self.best = problem.matching(best.x), best
        self._held: list[int] = []
        self._solved: deque[Point] = deque(maxlen=8)

    def at(self, held: Mapping[int, float]) -> Point | None:
        """The minimum with parameters at these values, or None if no start is found where the loss is finite."""
        index, target = list(held), np.array(list(held.values()))
        if index != self._held:
            # Solutions with other parameters held lie on another profile.
            self._held = index
            self._solved.clear()
        found, share = self._solve(target), 0.5
        # The other parameters may have to give way first, so follow the profile there in steps.
        for _ in range(_MAX_APPROACHES):
            if found:
                break
            known = self._nearest(target).x[index]
            if self._solve(known + share * (target - known)):
                found = self._solve(target)
            else:
                share /= 2
        return found

    def also_from_start(self, found: Point) -> Point:
        """The lower of the minimum that `at` has just found, and the one that the problem's own start leads to."""
        x = self.problem.start.copy()
        x[self._held] = found.x[self._held]
        problem = self.problem.starting(x, self._held)
        if not problem.is_finite(start := problem.at(quasi_newton.approached(problem, x))):
            return found
        other = envelopes.minimise(problem, start, for_errors=False)
        is_lower = other.converged and other.value < found.value - _LOWER * problem.unit(found.value)
        if not is_lower or problem.loss._problems(problem.named(other.x)):
            return found
        self._solved.clear()
        self.learn(other)
        return other

    def _nearest(self, target: Floats) -> Point:
        if not self._solved:
            return self.best
        scale = np.sqrt(abs(self.best.hessian.diagonal()[self._held])) + 1e-300
        return min([self.best, *self._solved], key=lambda point: float(abs(point.x[self._held] - target) @ scale))

    def _solve(self, target: Floats) -> Point | None:
        nearest = self._nearest(target)
        plain = nearest.x.copy()
        plain[self._held] = target
        # A minimum of this problem stays one when a parameter is held where it is.
        if nearest.converged and plain.tobytes() == nearest.x.tobytes():
            return nearest
        problem = self.problem.starting(plain, self._held)
        for x in self._starts(problem, nearest):
            if problem.is_finite(start := problem.at(quasi_newton.approached(problem, x))):
                self.learn(found := envelopes.minimise(problem, start, for_errors=False))
                return found
        return None

    def learn(self, found: Point) -> None:
        """Of a conditional minimum. One that lies below the free fit leads to a new free fit."""
        if found.value < self.best.value - _LOWER * self.problem.unit(self.best.value):
            self._refit(found)
        self._solved.append(found)

    def _starts(self, problem: Problem, nearest: Point) -> Iterator[Floats]:
        yield self._along_valley(problem, nearest, problem.start)
        yield problem.start
        for x in self.problem.start, problem.loss._defaults[0]:
            yield np.where(problem.fixed, problem.start, np.clip(x, problem.lower, problem.upper))

    def _refit(self, lower: Point) -> None:
        problem = self.problem.matching(lower.x)
        start = problem.at(np.clip(lower.x, problem.lower, problem.upper))
        if problem.is_finite(start) and (found := envelopes.minimise(problem, start)).value < self.best.value:
            self.best, self.problem = found, problem.matching(found.x)

    def crossing(self, index: int, direction: int, rise: float, guess: float) -> tuple[float, bool]:
        """How far a parameter moves until the profile has risen by `rise`; and whether it stopped short of that."""
        first, centre = self.best, self.best.x[index]
        reach = abs((self.problem.upper if direction > 0 else self.problem.lower)[index] - centre)
        # An envelope may dip below that height again, and the interval takes in every such dip.
        dips = (each for each in first.alternatives if each.rise * self.problem.unit(first.value) < rise)
        inside = max([0.0, *(direction * (each.x[index] - centre) for each in dips if each.errors[index] > 0)])
        outside, distance = math.inf, min(inside + guess, reach)
        for _ in range(_MAX_FITS if reach else 0):
            point = self.at({index: centre + direction * distance})
            risen = math.inf if point is None else (point.value - self.best.value) / rise
            if self.best.value < first.value - 1e-3 * rise:
                raise LowerMinimumError(self.best)
            if risen < 1 and distance == reach:
                break
            inside, outside = (distance, outside) if risen < 1 else (inside, distance)
            following = math.nan
            if point and risen > 0 and (slope := direction * point.gradient[index] / rise) > 0:
                # Newton's method on the square root, which is straight for a parabola.
                following = distance + 2 * (math.sqrt(risen) - risen) / slope
                if abs(risen - 1) < 1e-4:
                    return direction * min(following, reach), False
            if not inside < following < min(outside, 10 * distance):
                following = (inside + outside) / 2 if outside < math.inf else 4 * distance
            if outside - inside < 1e-9 * inside:
                return direction * inside, point is None
            distance = min(following, reach)
        return direction * reach, True

    def _along_valley(self, problem: Problem, known: Point, x: Floats) -> Floats:
        """`x`, with the free parameters moved as the Hessian at a known solution predicts."""
        if isinstance(known.hessian, LargeHessian):
            return x
        free, moved = problem.free_at(known), (x != known.x).nonzero()[0]
        with np.errstate(all="ignore"), blas_threads.suited_to(len(x)):
            if (factor := known.factor_on(free)) is None:
                return x
            shift, hessian = x - known.x, known.hessian
            pull = shift[moved].dot(hessian[moved]) if isinstance(hessian, np.ndarray) else hessian @ shift
            shift = factor.unscaled_solve(np.where(free & np.isfinite(pull), pull, 0.0))
        return np.where(free, (x - shift).clip(problem.lower, problem.upper), x)
