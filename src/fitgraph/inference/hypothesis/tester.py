"""A profile-likelihood ratio as a test statistic."""

from __future__ import annotations

import dataclasses
import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, problem_for
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import inverse_on, listed, unidentified_in
from fitgraph.optimize.problem import Problem

_MAX_BIAS = 0.5
# The side of the tested value on which an estimate counts against it. 0 is both.
_SIDES = {"qtilde": -1, "q": -1, "q0": 1, "t": 0}


class Ratio(NamedTuple):
    """Twice the log-likelihood ratio for values of the parameters with these `indices`."""

    indices: tuple[int, ...]
    side: int = 0

    def is_zero(self, x: Floats, values: Sequence[float]) -> Any:
        """One-sided statistics do not count a fluctuation the other way. `x` may have a row for each of many fits."""
        excess = x[..., list(self.indices)] - values
        return (self.side * excess <= 0 if self.side else excess == 0).all(axis=-1)

    def of(self, fits: Fits, values: Sequence[float]) -> float:
        if self.is_zero(fits.best.x, values):
            return 0.0
        point = fits.held(dict(zip(self.indices, values, strict=True)))
        return 0.0 if self.is_zero(fits.best.x, values) else fits.twice_rise(point)


class Tester:
    """A test statistic as a function of the tested value, on the data and on Asimov data for `alternative`."""

    def __init__(
        self,
        loss: Loss,
        poi: Any,
        statistic: str,
        options: FitOptions,
        *,
        no_upper: bool = False,
        alternative: float = 0.0,
    ) -> None:
        if statistic not in _SIDES:
            raise InputError(f"There is no statistic {statistic!r}. The choices are {listed(_SIDES)}.")
        problem, (self.index,) = problem_for(loss, [poi], options)
        loss._require_model()
        self.name, self.statistic, self.upper = loss.names[self.index], statistic, float(problem.upper[self.index])
        start, lower, upper = problem.start.copy(), problem.lower.copy(), problem.upper.copy()
        if statistic == "q" and lower[self.index] >= 0:
            message = f"The statistic q assumes that '{self.name}' may be negative. Widen its bounds, or use qtilde."
            warnings.warn(message, FitgraphWarning, stacklevel=3)
        if statistic == "q0" and lower[self.index] > 0:
            raise InputError(
                f"A significance tests {self.name} = 0, which its lower bound ({lower[self.index]:g}) excludes."
            )
        if statistic == "qtilde":
            lower[self.index], start[self.index] = max(lower[self.index], 0), max(start[self.index], 0)
        if no_upper:
            upper[self.index] = math.inf
        self.bounded = statistic == "qtilde" or (statistic == "t" and lower[self.index] == 0)
        self.lower, self.alternative = float(lower[self.index]), alternative
        self.ratio, self.has_cls = Ratio((self.index,), _SIDES[statistic]), _SIDES[statistic] < 0
        self.problems: list[str] = []
        self.observed = self._fitted(dataclasses.replace(problem, start=start, lower=lower, upper=upper))
        self.observed.check_samples([self.index])
        self.problems += check_regularity(self.observed.problem, self.observed.best, self.index)

    def _fitted(self, problem: Problem) -> Fits:
        """Asimov data and toys change at first order with the fit that they come from, and a discovery rests on 0."""
        fits = Fits(problem, self.problems)
        fits.second_starts = [{self.index: value} for value in {0.0, self.alternative}]
        return fits

    def held(self, value: float) -> Point:
        point = self.observed.held({self.index: value})
        if point is None and value == 0 >= self.lower:
            # An event where only signal is expected makes 0 impossible, but the other parameters have a limit there.
            nearly = self.observed.held({self.index: 1e-9 * self.observed.best.x[self.index]})
            point = nearly and nearly._replace(x=np.where(np.arange(len(nearly.x)) == self.index, 0, nearly.x))
        if point is None:
            if value < self.lower:
                raise InputError(
                    f"A test needs '{self.name}' to reach {value:g}, but its lower bound is {self.lower:g}."
                )
            raise InputError(self._why_not_finite(value))
        return point

    def _why_not_finite(self, value: float) -> str:
        problem = self.observed.problem
        cause = problem.loss._why_not_finite(problem.named(self.observed.best.x) | {self.name: value})
        return f"The likelihood is not finite for {self.name} = {value:g}. {cause or ''}".strip()

    @functools.cached_property
    def asimov(self) -> Fits:
        """Drawn at the conditional fit to the data. Its free fit is known: the values it was drawn at."""
        problem, truth = self.observed.problem, self.held(self.alternative).x
        if not any(self.name in term._positions for term in problem.loss._terms() if not term._is_bare):
            raise InputError(f"Only a bare Loss depends on '{self.name}', so no data are expected to tell of it.")
        loss = problem.loss._asimov(problem.named(truth))
        problem = dataclasses.replace(problem, loss=loss, objective=loss._objective()).starting(truth)
        # A bare term stays as it is, and so may pull the fit elsewhere.
        if loss._has_bare_term:
            self._check_bias(problem, problem.at(truth))
        # So may an envelope's penalty.
        best = None if loss._has_bare_term or problem.switching else problem.at(truth)
        return Fits(problem, self.problems, best, " to the Asimov data")

    def _check_bias(self, problem: Problem, truth: Point) -> None:
        """The formulae take the estimate from Asimov data to be the value that they were made at."""
        free = problem.free_at(truth) | (np.arange(len(truth.x)) == self.index)
        if (inverse := inverse_on(truth, free)) is None:
            return
        sigma = math.sqrt(2 * problem.loss.errordef * inverse.diagonal()[self.index])
        if (bias := abs((inverse @ np.where(free, truth.gradient, 0))[self.index]) / sigma) > _MAX_BIAS:
            self.problems.append(
                f"The bare term biases '{self.name}' by {bias:.1f} σ in the Asimov data, which the asymptotic formulae "
                "do not allow for. If it is a measurement, write it as a GaussianConstraint. Otherwise use toys."
            )

    def q(self, fits: Fits, value: float) -> float:
        return self.ratio.of(fits, [value])

    def both(self, value: float) -> tuple[float, float]:
        """The observed statistic comes last, since any fit before it may have lowered the minimum."""
        q_asimov = self.q(self.asimov, value)
        return self.q(self.observed, value), q_asimov

    def allow_for_bounds(self, value: float) -> None:
        """The asymptotic formulae know no bound but 0. An upper one that holds the estimate back is left aside."""
        problem, x = self.observed.problem, self.observed.best.x
        if x[self.index] >= self.upper and not self.ratio.is_zero(x, [value]):
            message = f"'{self.name}' is fitted on its upper bound ({self.upper:g}), which the test leaves aside."
            warnings.warn(message, FitgraphWarning, stacklevel=3)
            upper = np.where(np.arange(len(x)) == self.index, math.inf, problem.upper)
            self.observed = self._fitted(dataclasses.replace(problem, start=x, upper=upper))
        elif x[self.index] <= self.lower and self.statistic in ("q", "t") and not self.bounded:
            self.problems.append(
                f"'{self.name}' is fitted on its lower bound ({self.lower:g}), which the formula for "
                f"{self.statistic} does not allow for. Widen the bound, or use qtilde or toys."
            )

    def rough_error(self, fits: Fits) -> float:
        with np.errstate(all="ignore"):
            inverse = inverse_on(fits.best, ~fits.problem.fixed)
        return 1.0 if inverse is None else math.sqrt(inverse.diagonal()[self.index])

    def check_finite(self, q: float) -> None:
        """An infinite significance shows a background that is missing from the model, not a discovery."""
        if self.statistic == "q0" and math.isinf(q):
            self.problems.append(self._why_not_finite(0.0))


def check_regularity(problem: Problem, best: Point, index: int) -> list[str]:
    """A test needs each other parameter to matter with no signal too, unlike a peak's free position."""
    is_poi = np.arange(len(best.x)) == index
    others = ~problem.fixed & ~is_poi & np.isinf(problem.loss._constraint_widths)
    if not problem.lower[index] <= 0 <= problem.upper[index] or not others.any():
        return []

    def idle_at(value: float) -> Mask:
        point = best if value == best.x[index] else problem.at(np.where(is_poi, value, best.x))
        return unidentified_in(point, ~is_poi)

    if not (idle := others & idle_at(0.0)).any() or not (idle := idle & ~idle_at(best.x[index] or 1e-3)).any():
        return []
    return [
        f"With {problem.loss.names[index]} = 0 the likelihood does not depend on "
        f"{listed(np.array(problem.loss.names)[idle])}, so it has a minimum at each fluctuation. No search for the "
        "lowest was made, and the asymptotic formulae do not hold. Fix or constrain them, for one hypothesis at a "
        "time, or give their ranges to the search= of fg.significance."
    ]
