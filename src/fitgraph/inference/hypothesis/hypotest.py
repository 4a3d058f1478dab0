"""Tests of a parameter of interest, whose value 0 means no signal."""

from __future__ import annotations

import dataclasses
import functools
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Unpack

import numpy as np

from fitgraph._typing import Mask
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, Outcome, problem_for, reported
from fitgraph.inference.hypothesis import asymptotics
from fitgraph.inference.hypothesis.asymptotics import BAND, tail
from fitgraph.inference.hypothesis.toy_calculator import ToyStatistics, share_from, too_few_toys
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import complete, number
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import inverse_on, listed, unidentified_in
from fitgraph.optimize.problem import Problem

_MAX_BIAS = 0.5
_STATISTICS = ("qtilde", "q", "q0", "t")


@dataclass(frozen=True, eq=False, kw_only=True)
class HypoTest(Outcome):
    """`expected` is the band from -2 to +2 σ, rising. `q` is the observed statistic.

    `p_value` is CLs+b. With the statistics q0 and t, which have no CLs, `cls` and `expected` are p-values too.
    From toys, `q_asimov` is NaN, `failed_toys` counts those whose fits are not valid, and `seed` repeats them.
    """

    cls: float
    expected: tuple[float, ...]
    p_value: float
    clb: float
    statistic: str
    q: float
    q_asimov: float
    failed_toys: int = 0
    seed: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Significance(Outcome):
    """`z` standard deviations, and the one-sided `p_value`. `failed_toys` and `seed` are as for a hypothesis test."""

    z: float
    p_value: float
    failed_toys: int = 0
    seed: int | None = None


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
        if statistic not in _STATISTICS:
            raise InputError(f"There is no statistic {statistic!r}. The choices are {listed(_STATISTICS)}.")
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
        self.lower, self._alternative = float(lower[self.index]), alternative
        self.problems: list[str] = []
        self.observed = Fits(dataclasses.replace(problem, start=start, lower=lower, upper=upper), self.problems)
        self.observed.check_samples([self.index])
        self._check_regularity()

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
        problem, truth = self.observed.problem, self.held(self._alternative).x
        if not any(self.name in term._positions for term in problem.loss._terms() if not term._is_bare):
            raise InputError(f"Only a bare Loss depends on '{self.name}', so no data are expected to tell of it.")
        loss = problem.loss._asimov(problem.named(truth))
        problem = dataclasses.replace(problem, loss=loss, objective=loss._objective(), start=truth)
        # A bare term stays as it is, and so may pull the fit elsewhere.
        if loss._has_bare_term:
            self._check_bias(problem, problem.at(truth))
        return Fits(problem, self.problems, None if loss._has_bare_term else problem.at(truth), " to the Asimov data")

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
        if self.is_zero(fits.best.x[self.index], value):
            return 0.0
        point = fits.held({self.index: value})
        return 0.0 if self.is_zero(fits.best.x[self.index], value) else fits.twice_rise(point)

    def is_zero(self, estimate: Any, value: float) -> Any:
        """One-sided statistics do not count a fluctuation the other way against the hypothesis."""
        if self.statistic == "t":
            return estimate == value
        return estimate <= value if self.statistic == "q0" else estimate >= value

    def both(self, value: float) -> tuple[float, float]:
        """The observed statistic comes last, since any fit before it may have lowered the minimum."""
        q_asimov = self.q(self.asimov, value)
        return self.q(self.observed, value), q_asimov

    def _check_regularity(self) -> None:
        """A test needs each other parameter to matter with no signal too, unlike a peak's free position."""
        problem, best = self.observed.problem, self.observed.best
        is_poi = np.arange(len(best.x)) == self.index
        others = ~problem.fixed & ~is_poi & np.isinf(problem.loss._constraint_widths)
        if not self.lower <= 0 <= self.upper or not others.any():
            return

        def idle_at(value: float) -> Mask:
            point = best if value == best.x[self.index] else problem.at(np.where(is_poi, value, best.x))
            return unidentified_in(point, ~is_poi)

        if (idle := others & idle_at(0.0)).any() and (idle := idle & ~idle_at(best.x[self.index] or 1e-3)).any():
            names = listed(np.array(problem.loss.names)[idle])
            self.problems.append(
                f"With {self.name} = 0 the likelihood does not depend on {names}, so it has a minimum at each "
                "fluctuation. No search for the lowest was made, and the asymptotic formulae do not hold. Fix or "
                "constrain them, for one hypothesis at a time."
            )

    def allow_for_bounds(self, value: float) -> None:
        """The asymptotic formulae know no bound but 0. An upper one that holds the estimate back is left aside."""
        problem, x = self.observed.problem, self.observed.best.x
        if x[self.index] >= self.upper and not self.is_zero(x[self.index], value):
            message = f"'{self.name}' is fitted on its upper bound ({self.upper:g}), which the test leaves aside."
            warnings.warn(message, FitgraphWarning, stacklevel=3)
            upper = np.where(np.arange(len(x)) == self.index, math.inf, problem.upper)
            self.observed = Fits(dataclasses.replace(problem, start=x, upper=upper), self.problems)
        elif x[self.index] <= self.lower and self.statistic in ("q", "t") and not self.bounded:
            self.problems.append(
                f"'{self.name}' is fitted on its lower bound ({self.lower:g}), which the formula for "
                f"{self.statistic} does not allow for. Widen the bound, or use qtilde or toys."
            )

    def check_finite(self, q: float) -> None:
        """An infinite significance shows a background that is missing from the model, not a discovery."""
        if self.statistic == "q0" and math.isinf(q):
            self.problems.append(self._why_not_finite(0.0))


def hypotest(
    loss: Loss,
    poi: Any,
    value: float = 1.0,
    *,
    statistic: str = "qtilde",
    toys: int | None = None,
    executor: Any = None,
    **options: Unpack[FitOptions],
) -> HypoTest:
    """Test `poi` = `value` with the asymptotic formulae, or that many `toys` for each hypothesis, drawn from `seed`.

    `statistic` is "qtilde", "q", "t" or "q0". q0 tests 0, and its
    expected band is for a signal of `value`, or of 1 if that is 0. An `executor` shares out the toys.
    """
    value = number(value, "The tested value")
    if math.isinf(value) or (value < 0 and statistic != "t"):
        raise InputError(f"The tested value must be finite, and for a one-sided test not negative. Got {value:g}.")
    value, alternative = (0.0, value or 1.0) if statistic == "q0" else (value, 0.0)
    tester = Tester(loss, poi, statistic, options, alternative=alternative)
    bounded, lower, upper = tester.bounded, tester.lower, tester.upper
    if statistic == "t" and not lower <= value <= upper:
        raise InputError(
            f"The tested value {value:g} is outside the bounds of '{tester.name}', [{lower:g}, {upper:g}]."
        )
    if toys is not None:
        return tested_with_toys(tester, ToyStatistics(tester, toys, options.get("seed"), executor), value, alternative)
    tester.allow_for_bounds(value)
    if statistic == "t" and not lower <= 0 <= upper:
        q, q_asimov = tester.q(tester.observed, value), math.nan
    else:
        q, q_asimov = tester.both(value)
    tester.check_finite(q)
    p_value, clb = map(tail, asymptotics.significances(q, q_asimov, bounded=bounded))
    if statistic == "q0":
        cls, expected = p_value, [tail(math.sqrt(q_asimov) - sigmas) for sigmas in BAND]
    elif statistic == "t":
        p_value, clb = asymptotics.two_sided(q, q_asimov, bounded=bounded)
        cls, expected = p_value, [asymptotics.expected_two_sided(q_asimov, sigmas, bounded=bounded) for sigmas in BAND]
    else:
        cls = math.exp(asymptotics.log_cls(q, q_asimov, bounded=bounded))
        expected = [math.exp(asymptotics.log_expected_cls(q_asimov, sigmas)) for sigmas in BAND]
    return HypoTest(
        cls=cls,
        expected=tuple(expected),
        p_value=p_value,
        clb=clb,
        statistic=statistic,
        q=q,
        q_asimov=q_asimov,
        problems=reported(tester.problems),
    )


def tested_with_toys(tester: Tester, toys: ToyStatistics, value: float, alternative: float = 0.0) -> HypoTest:
    null = toys.of(value, value)
    has_alternative = tester.lower <= alternative <= tester.upper or tester.statistic != "t"
    other = null if value == alternative else toys.of(value, alternative) if has_alternative else None
    q = tester.q(tester.observed, value)
    tester.check_finite(q)
    p_value, clb, has_cls = share_from(null, q), math.nan, tester.statistic in ("qtilde", "q")
    expected = [math.nan] * len(BAND)
    if other is not None:
        clb = share_from(other, q)
        band = np.quantile(np.nan_to_num(other), [tail(sigmas) for sigmas in BAND], method="inverted_cdf")
        expected = [share_from(null, each) / (share_from(other, each) if has_cls else 1) for each in band]
    if not p_value or (has_cls and not clb):
        tester.problems.append(too_few_toys(toys.count))
    return HypoTest(
        cls=(p_value / clb if clb else math.nan) if has_cls else p_value,
        expected=tuple(expected),
        p_value=p_value,
        clb=clb,
        statistic=tester.statistic,
        q=q,
        q_asimov=math.nan,
        failed_toys=toys.failed,
        seed=toys.seed,
        problems=reported(tester.problems + toys.problems()),
    )


def significance(
    loss: Loss, poi: Any, *, toys: int | None = None, executor: Any = None, **options: Unpack[FitOptions]
) -> Significance:
    """The one-sided significance of `poi` above 0: as √q0, or from that many `toys`, drawn from `seed`."""
    tester = Tester(loss, poi, "q0", options)
    if toys is not None:
        test = tested_with_toys(tester, ToyStatistics(tester, toys, options.get("seed"), executor), 0.0)
        z = math.inf if not test.p_value else -NormalDist().inv_cdf(test.p_value) if test.p_value < 0.5 else 0.0
        return Significance(
            z=z, p_value=test.p_value, failed_toys=test.failed_toys, seed=test.seed, problems=test.problems
        )
    tester.allow_for_bounds(0.0)
    tester.check_finite(z := math.sqrt(tester.q(tester.observed, 0.0)))
    return Significance(z=z, p_value=tail(z), problems=reported(tester.problems))


def asimov(loss: Loss, values: Mapping[Any, float] | None = None) -> Loss:
    """The loss with its data, auxiliary data included, replaced by what the model expects at `values`."""
    Problem.of(loss).loss._require_model()
    return loss._up_to_date()._asimov(complete(loss.parameters, values))
