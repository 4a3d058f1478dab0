"""Upper limits: where CLs falls to 1 - level."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome, check_level, reported
from fitgraph.inference.hypothesis import asymptotics
from fitgraph.inference.hypothesis.hypotest import Tester
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import number
from fitgraph.optimize.convergence import inverse_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RELATIVE_PRECISION = 1e-6
_MAX_ITERATIONS = 80


@dataclass(frozen=True, eq=False, kw_only=True)
class Limit(Outcome):
    """`expected` has a limit for each of `quantiles`, for data with no signal."""

    poi: str
    observed: float
    expected: tuple[float, ...]
    level: float
    quantiles: tuple[float, ...]
    _tester: Tester = field(repr=False)

    def curve(self, points: Sequence[float]) -> tuple[Any, Any]:
        """At each of these values: the observed CLs, and a row with the expected one for each quantile."""
        pairs, sigmas = [self._tester.both(float(x)) for x in points], list(map(NormalDist().inv_cdf, self.quantiles))
        observed = [asymptotics.log_cls(q, asimov, bounded=self._tester.bounded) for q, asimov in pairs]
        return np.exp(observed), np.exp([[asymptotics.log_expected_cls(a, n) for n in sigmas] for _, a in pairs])

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the observed CLs over the expected band; and save that if `path` is given."""
        return display.plot_limit(self, path, **options)


def upper_limit(
    loss: Loss,
    poi: Any,
    *,
    level: float = 0.95,
    quantiles: Sequence[float] | None = None,
    statistic: str = "qtilde",
    **options: Unpack[FitOptions],
) -> Limit:
    """The asymptotic CLs limit. `quantiles` are probabilities, by default those of -2 to +2 σ."""
    check_level(level)
    if level <= 0.1:
        message = (
            f"level={level:g} asks for a limit at {level:.0%} confidence. For CLs = {level:g}, give {1 - level:g}."
        )
        warnings.warn(message, FitgraphWarning, stacklevel=2)
    if statistic not in ("qtilde", "q"):
        raise InputError(f"An upper limit takes the statistic 'qtilde' or 'q', not {statistic!r}.")
    normal = NormalDist()
    quantiles = tuple(map(normal.cdf, asymptotics.BAND) if quantiles is None else np.atleast_1d(quantiles).tolist())
    if not all(0 < number(quantile, "A quantile") < 1 for quantile in quantiles):
        raise InputError(f"Quantiles are probabilities between 0 and 1, such as 0.16, not {quantiles}.")
    tester = Tester(loss, poi, statistic, options, no_upper=True)
    tester.allow_for_bounds(0.0)

    def observed_excess(value: float) -> float:
        return math.sqrt(max(0, -asymptotics.log_cls(*tester.both(value), bounded=tester.bounded)))

    def asimov_root(value: float) -> float:
        return math.sqrt(tester.q(tester.asimov, value))

    # Each expected limit is where the Asimov statistic reaches a known height.
    per_sigma, expected = _rough_error(tester), []
    no_expected = f"upper limit on '{tester.name}' to be expected (quantiles=[] asks for none): data with no signal"
    for quantile in quantiles:
        height = normal.inv_cdf(quantile) - normal.inv_cdf((1 - level) * quantile)
        expected.append(_find_root(asimov_root, height, height * per_sigma, no_expected))
        per_sigma = expected[-1] / height
    guess = tester.observed.best.x[tester.index].clip(0) + 2 * per_sigma
    observed = _find_root(
        observed_excess, math.sqrt(-math.log(1 - level)), float(guess), f"upper limit on '{tester.name}': the data"
    )
    if max([observed, *expected]) > tester.upper:
        message = f"A limit lies above the upper bound of '{tester.name}' ({tester.upper:g}), which was left aside."
        warnings.warn(message, FitgraphWarning, stacklevel=2)
    return Limit(
        poi=tester.name,
        observed=observed,
        expected=tuple(expected),
        level=level,
        quantiles=quantiles,
        problems=reported(tester.problems),
        _tester=tester,
    )


def _rough_error(tester: Tester) -> float:
    with np.errstate(all="ignore"):
        inverse = inverse_on(tester.asimov.best, ~tester.asimov.problem.fixed)
    return 1.0 if inverse is None else math.sqrt(inverse.diagonal()[tester.index])


def _find_root(function: Callable[[float], float], height: float, guess: float, lacking: str) -> float:
    """Where a function that rises from 0 at 0, about linearly, reaches a height: by secants, kept in a bracket."""
    low, high, last, x = 0.0, math.inf, (0.0, 0.0), guess
    for _ in range(_MAX_ITERATIONS):
        y = function(x)
        low, high = (x, high) if y < height else (low, x)
        following = x + (height - y) * (x - last[0]) / (y - last[1]) if y != last[1] and y < math.inf else math.nan
        if abs(following - x) < _RELATIVE_PRECISION * x and abs(y - height) < 1e-3:
            return following
        if high - low < _RELATIVE_PRECISION * low:
            return (low + high) / 2
        if not low < following < min(high, 10 * x):
            following = (low + high) / 2 if high < math.inf else 4 * x
        last, x = (x, y) if y < math.inf else last, following
        if x > 1e12 * guess:
            break
    raise FitgraphError(f"There is no {lacking} do not exclude even {low:.3g}.")
