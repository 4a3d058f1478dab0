"""Confidence intervals after Feldman and Cousins, Phys. Rev. D 57 (1998) 3873, from toys."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, FitgraphWarning
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome, check_level
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import ToyCalculator
from fitgraph.inference.hypothesis.toy_limits import check_enough
from fitgraph.inference.hypothesis.toy_statistics import share_from
from fitgraph.inference.toys.ensemble import checked_count
from fitgraph.likelihood.loss import Loss
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS = 12
_BISECTIONS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Interval(Outcome):
    """`points` are the values that were tested, in order, each with its entry of `p_values`."""

    poi: str
    lower: float
    upper: float
    level: float
    points: Floats
    p_values: Floats
    seed: int
    failed_toys: int
    blind: tuple[str, ...] = ()

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the p-values and the interval; and save that if `path` is given."""
        return display.plot_interval(self, path, **options)


def feldman_cousins(
    loss: Loss,
    poi: Any,
    *,
    level: float = 0.9,
    toys: int = 2000,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Interval:
    """The outermost values of `poi` where over 1 - `level` of `toys` have a worse likelihood ratio than the data.

    The lower bound of `poi` is taken for a physical limit. `seed` is that of the toys, and `executor`, `checkpoint`
    and `progress` are as for `toys`.
    """
    check_level(level)
    running, tester, p_values = (
        Running(executor, checkpoint, progress),
        Tester(loss, poi, "t", options),
        dict[float, float](),
    )
    check_enough(checked_count(toys, "The number of toys"), level, "An interval")

    def is_accepted(value: float) -> bool:
        if value not in p_values:
            q = tester.q(tester.observed, value)
            p_values[value] = share_from(calculator.statistics(value, value), q) if q < math.inf else 0.0
        return p_values[value] > 1 - level

    with ToyCalculator.opened(tester, toys, options.get("seed"), running) as calculator:
        lower, upper = (_end(tester, direction, level, is_accepted) for direction in (-1, 1))
    if upper == tester.upper:
        message = (
            f"The interval ends on the upper bound of '{tester.name}' ({upper:g}). Widen it unless it is physical."
        )
        warnings.warn(message, FitgraphWarning, stacklevel=2)
    points = np.array(sorted(p_values))
    return Interval(
        poi=tester.name,
        lower=lower,
        upper=upper,
        level=level,
        points=points,
        p_values=np.array([p_values[point] for point in points.tolist()]),
        blind=tuple(each.name for each in loss._blindings),
        **calculator.account(),
    )


def _end(tester: Tester, direction: int, level: float, is_accepted: Callable[[float], bool]) -> float:
    """From well outside inwards, since with counts the accepted values need not be all of a piece."""
    fits, bound = tester.observed, tester.upper if direction > 0 else tester.lower
    best, sigmas = float(fits.best.x[tester.index]), NormalDist().inv_cdf((1 + level) / 2) + 0.7
    curvature = fits.best.hessian.diagonal()[tester.index]
    guess = sigmas / math.sqrt(curvature) if curvature > 0 else max(abs(best), 1.0)
    reach = abs(fits.profile.crossing(tester.index, direction, sigmas**2 * fits.problem.loss.errordef, guess)[0])
    for _ in range(20 if reach < math.inf else 0):
        outer = bound if reach >= abs(bound - best) else best + direction * reach
        if outer != best and not is_accepted(outer):
            break
        if outer == bound:
            return bound
        reach *= 1.5
    else:
        raise FitgraphError(f"The interval of '{tester.name}' has no {'upper' if direction > 0 else 'lower'} end.")
    for inner in np.linspace(outer, best, _STEPS + 1)[1:].tolist():
        if inner == best or is_accepted(inner):
            break
        outer = inner
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        inner, outer = (middle, outer) if is_accepted(middle) else (inner, middle)
    return float(inner + outer) / 2
