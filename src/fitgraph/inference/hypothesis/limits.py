"""Upper limits: where CLs falls to 1 - level."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome, check_level
from fitgraph.inference.hypothesis import asymptotics
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import calculator_for
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import number
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Limit(Outcome):
    """`expected` has a limit for each of `quantiles`, for data with no signal.

    From toys, `error` and `expected_errors` are the Monte Carlo errors, and `points` the values that were tested.
    """

    poi: str
    observed: float
    expected: tuple[float, ...]
    level: float
    quantiles: tuple[float, ...]
    error: float = 0.0
    expected_errors: tuple[float, ...] = ()
    points: tuple[float, ...] = ()
    failed_toys: int = 0
    seed: int | None = None
    _curve: Callable[[Sequence[float]], Floats] = field(repr=False)

    def curve(self, points: Sequence[float]) -> tuple[Any, Any]:
        """At each of these values: the observed CLs, and a row with the expected one for each quantile.

        From toys they are interpolated, and NaN beyond the highest value that was tested.
        """
        rows = self._curve(points)
        return rows[:, 0], rows[:, 1:]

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
    toys: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Limit:
    """The CLs limit, from the asymptotic formulae or from toys.

    Args:
        level: The confidence level.
        quantiles: The probabilities of the expected limits, by default those of -2 to +2 σ.
        statistic: "qtilde" or "q".
        toys: How many to draw from `seed` for each hypothesis, at each value that is tested.
        executor, checkpoint, progress: As for `toys`.

    Example:
        limit = fg.upper_limit(nll, "mu", toys=5000, seed=1)
        limit.observed, limit.error, limit.expected
    """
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
    running, tester = Running(executor, checkpoint, progress), Tester(loss, poi, statistic, options, no_upper=True)
    with calculator_for(tester, toys, options.get("seed"), running) as calculator:
        (observed, *expected), (error, *expected_errors), curve, points = calculator.limits(level, quantiles)
    if max([observed, *expected]) > tester.upper:
        message = f"A limit lies above the upper bound of '{tester.name}' ({tester.upper:g}), which was left aside."
        warnings.warn(message, FitgraphWarning, stacklevel=2)
    return Limit(
        poi=tester.name,
        observed=observed,
        expected=tuple(expected),
        level=level,
        quantiles=quantiles,
        error=error,
        expected_errors=tuple(expected_errors),
        points=points,
        _curve=curve,
        **calculator.account(),
    )
