"""The posterior as the sampler sees it: without bounds, and as near to a standard normal as its mode can tell."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from fitgraph._typing import Floats
from fitgraph.autodiff import derive
from fitgraph.codegen.runtime.program import Bound, Program
from fitgraph.errors import FitgraphError, InputError
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import Graph, placeholder, toposort
from fitgraph.graph.rewrite import separate_data
from fitgraph.inference.bayes.priors import LogDensity, OfEach
from fitgraph.inference.fit.fitting import find_minimum
from fitgraph.likelihood.compiled.structure import at_vector
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import BoundedProblem, Point
from fitgraph.optimize.convergence import inverse_on
from fitgraph.optimize.problem import Problem
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.recording import recording

# For the derivatives of a prior, in the unbounded variable. The sampler is exact whatever their error.
_STEPS = np.array([-1e-4, 0, 1e-4])
# In errors. A bound that is farther than this bends nothing, to rounding.
_FAR = 1e4
# More terms than this are better off sharing their kernels.
_MAX_INLINED = 8


def _softplus(x: Floats) -> tuple[Floats, Floats]:
    """log(1 + exp(x)), and the same of -x."""
    is_positive = x > 0
    rest = np.log1p(np.exp(np.where(is_positive, -x, x)))
    return np.where(is_positive, x + rest, rest), np.where(is_positive, rest, rest - x)


class Unbounded:
    """x = centre + scale·u, but bent softly at each bound so that it never crosses it.

    A logarithm would bend the whole range, and turn a Gaussian's tail into a wall that trajectories diverge on.
    """

    def __init__(self, centre: Floats, scale: Floats, lower: Floats, upper: Floats) -> None:
        self._centre, self._scale, self._bounds = centre, scale, (lower, upper)
        self.low, self.high = (lower - centre) / scale, (upper - centre) / scale

    def values(self, u: Floats, which: int | slice = slice(None)) -> Floats:
        """From the nearer bound where there is one nearby, which keeps the digits of the distance to it."""
        low, high, scale = self.low[which], self.high[which], self._scale[which]
        lower, upper = (each[which] for each in self._bounds)
        with np.errstate(invalid="ignore"):
            above, below = u - low, high - u
            (past_low, short_of_low), (past_high, short_of_high) = _softplus(above), _softplus(below)
            plain = self._centre[which] + scale * (u + short_of_low - short_of_high)
            from_lower, from_upper = (
                lower + scale * (past_low - short_of_high),
                upper - scale * (past_high - short_of_low),
            )
        return np.where((above < 0) & (above < below), from_lower, np.where(below < 0, from_upper, plain))

    def log_jacobian(self, u: Floats) -> Any:
        """Up to a constant."""
        return -np.sum(_softplus(u - self.low)[1] + _softplus(self.high - u)[1])

    def linearised(self, u: Floats) -> tuple[Floats, Floats, float, Floats]:
        """The values and their slopes; and `log_jacobian` with its gradient."""
        left, right, logarithm = expit(u - self.low), expit(self.high - u), float(self.log_jacobian(u))
        x = self._centre + self._scale * (u + np.log(right / left)) if logarithm > -10 else self.values(u)
        return x, self._scale * (left + right - 1), logarithm, right - left

    def bends(self, u: Floats) -> Floats:
        """The second derivative of the logarithm of the Jacobian."""
        left, right = expit(u - self.low), expit(self.high - u)
        return -left * (1 - left) - right * (1 - right)  # type: ignore[no-any-return]


class PosteriorDensity:
    """Of the problem's free parameters. `best` is its fit. The sampler's z gives u = mode + root·z."""

    is_exact = False

    def __init__(self, problem: Problem, priors: Mapping[int, LogDensity]) -> None:
        self.problem, self.free = problem, np.flatnonzero(~problem.fixed)
        self._priors = {int(self.free.searchsorted(index)): each for index, each in priors.items()}
        self._weight = -0.5 / problem.loss.errordef
        best = find_minimum(problem, for_errors=False)
        self._x, bounds = best.x.copy(), (problem.lower[self.free], problem.upper[self.free])
        scale = np.minimum(_errors(problem, best)[self.free], (bounds[1] - bounds[0]) / 2)
        self._unbounded = Unbounded(best.x[self.free], scale, *bounds)
        self._mode, self._root = np.zeros(len(self.free)), np.eye(len(self.free))
        self._whiten()
        self._check_proper()

    def afresh(self) -> PosteriorDensity:
        """With an objective of its own, for one chain."""
        other, problem = copy.copy(self), self.problem
        objective = problem.loss._objective(self._x).at_level(problem.objective.level, self._x)
        other.problem = dataclasses.replace(problem, objective=objective)
        return other

    def values(self, z: Floats) -> Floats:
        """Of all parameters, with a row for each of z."""
        x = np.tile(self._x, (len(z), 1))
        x[:, self.free] = self._unbounded.values(self._mode + z @ self._root.T)
        return x

    def __call__(self, z: Floats) -> tuple[float, Floats]:
        """The logarithm of the density, and its gradient."""
        logarithm, gradient = self._at(self._mode + self._root.dot(z))
        return logarithm, gradient.dot(self._root)

    def compiled(self) -> Bound | None:
        """From z to that gradient and logarithm in one native call, if the loss is no more than a few such."""
        objective, loss = self.problem.objective, self.problem.loss
        if not objective.is_native or len(loss._terms()) > _MAX_INLINED:
            return None
        z, places = placeholder("z", self._mode.shape), self.free.searchsorted(np.arange(len(self._x)))
        with recording():
            u = self._mode + np.sum(self._root * Array(z), axis=1)
            x = np.where(self.problem.fixed, self._x, self._unbounded.values(u)[places.clip(0, len(self.free) - 1)])
            of_loss = Array(at_vector([loss._node], loss.names, lift(x))[0])
            if (of_priors := self._traced_priors(x)) is None:
                return None
            logarithm = lift(self._unbounded.log_jacobian(u) + self._weight * of_loss + of_priors)
        graph, tables = separate_data(Graph((z,), (*derive.gradient(logarithm, [z]), logarithm)))
        return Program(graph, 1).bind([each.attr.array for each in tables])

    def _traced_priors(self, x: Any) -> Any:
        """None unless each is a function that can be traced."""
        own = {self.free[place]: each.function for place, each in self._priors.items() if isinstance(each, OfEach)}
        try:
            found = sum((call(function, x[int(index)]) for index, function in own.items()), 0.0)
        except Exception:
            # Calling it from the sampler shows whatever is really wrong.
            return None
        return found if len(own) == len(self._priors) and not any(map(calls_python, toposort([lift(found)]))) else None

    def prior_probes(self) -> list[Any]:
        """For a checkpoint to know the priors by: each one's name, and its logarithm at three values near the fit."""
        names, u = self.problem.loss.names, np.array([-1.0, 0.0, 2.0])
        with np.errstate(all="ignore"):
            found = {place: prior(self._unbounded.values(u, place)) for place, prior in self._priors.items()}
        return [[names[self.free[place]], *(f"{each:.5g}" for each in own)] for place, own in found.items()]

    def _at(self, u: Floats) -> tuple[float, Floats]:
        x = self._x.copy()
        x[self.free], slopes, logarithm, gradient = self._unbounded.linearised(u)
        try:
            value, of_loss = self.problem.objective.gradient(x)
        except FitgraphError:
            return -math.inf, np.zeros(len(u))
        gradient = gradient + self._weight * slopes * of_loss[self.free]
        for place in self._priors:
            before, here, after = self._prior_near(place, u)
            logarithm += here
            gradient[place] += (after - before) / (2 * _STEPS[2])
        return logarithm + self._weight * value, gradient

    def _prior_near(self, place: int, u: Floats) -> list[float]:
        with np.errstate(all="ignore"):
            try:
                return self._priors[place](self._unbounded.values(u[place] + _STEPS, place)).tolist()  # type: ignore[no-any-return]
            except (ValueError, ArithmeticError):
                # As math.log raises where NumPy's gives NaN.
                return [math.nan] * 3

    def curvature(self, u: Floats) -> tuple[float, Floats, Floats]:
        """Of the negative logarithm, for the minimiser."""
        (logarithm, gradient), x = self._at(u), self._x.copy()
        if not math.isfinite(logarithm):
            return math.inf, gradient, np.eye(len(u))
        x[self.free], slopes, _, of_jacobian = self._unbounded.linearised(u)
        _, of_loss, hessian = self.problem.objective.hessian(x)
        bends = self._unbounded.bends(u) + self._weight * of_loss[self.free] * slopes * of_jacobian
        for place in self._priors:
            bends[place] += np.dot([1, -2, 1], self._prior_near(place, u)) / _STEPS[2] ** 2
        own = self._weight * hessian[np.ix_(self.free, self.free)] * np.outer(slopes, slopes)
        return -logarithm, -gradient, -own - np.diag(bends)

    def _whiten(self) -> None:
        ends, nothing = np.full(len(self.free), _FAR), np.zeros(len(self.free), bool)
        problem = BoundedProblem(self, self._mode, -ends, ends, nothing)
        if not problem.is_finite(start := problem.at(self._mode)):
            broken = [place for place in self._priors if not np.isfinite(self._prior_near(place, self._mode)).all()]
            if broken:
                raise InputError(
                    f"The prior of '{self.problem.loss.names[self.free[broken[0]]]}' has no finite logarithm near the "
                    "best fit. Give bounds= within which it has."
                )
            raise InputError("The likelihood is not finite just inside the bounds, beside the best fit.")
        point = trust_region.minimise(problem, start, for_errors=False)
        self._mode, (curvatures, directions) = point.x, np.linalg.eigh(point.hessian)
        self._flattest = directions[:, 0] if curvatures[0] < 1e-7 else None
        # The symmetric root leaves each variable nearest to a parameter, which suits the sampler's diagonal tuning.
        self._root = directions / np.sqrt(np.maximum(curvatures, 1e-7)) @ directions.T

    def _check_proper(self) -> None:
        """The density must fall faster than 1/distance, along each parameter with no constraint and any flat valley."""
        names, axes = np.array(self.problem.loss.names)[self.free], np.eye(len(self.free))
        unconstrained = np.isinf(self.problem.loss._constraint_widths[self.free])
        directions = [*axes[unconstrained], *([] if self._flattest is None else [self._flattest])]
        unbounded = self._unbounded
        for direction in (sign * each for each in directions for sign in (-1, 1)):
            place = int(abs(direction).argmax())
            end = (unbounded.high if direction[place] > 0 else unbounded.low)[place]
            with np.errstate(all="ignore"):
                if math.isinf(end):
                    near, far = (self._at(self._mode + t * direction)[0] + math.log(t) for t in (_FAR, 100 * _FAR))
                else:
                    u = np.clip(self._mode, unbounded.low - 1, unbounded.high + 1)
                    near, far = (self._at(np.where(axes[place], end + t * direction, u))[0] for t in (10, 20))
            top = self._at(np.clip(self._mode, unbounded.low - 1, unbounded.high + 1))[0]
            if far > near - 0.1 and far > top - 30:
                where = "without end" if math.isinf(end) else "to its bound"
                raise InputError(
                    f"The posterior is improper: it does not fall off as '{names[place]}' "
                    f"{'rises' if direction[place] > 0 else 'falls'} {where}. Give that bounds, or a proper prior."
                )


def _errors(problem: Problem, best: Point) -> Floats:
    """Rough ones, also for a parameter that is pressed against a bound or not determined."""
    unit, curvature = problem.loss.errordef, best.hessian.diagonal()
    with np.errstate(all="ignore"):
        inverse = inverse_on(best, problem.free_at(best))
        variances = 1 / curvature if inverse is None else np.fmax(inverse.diagonal(), 1 / curvature)
        errors = np.sqrt(2 * unit * variances)
        errors = np.where(problem.free_at(best), errors, np.fmin(errors, 2 * unit / abs(best.gradient)))
    return np.where((errors > 0) & np.isfinite(errors), errors, np.maximum(abs(best.x), 1))
