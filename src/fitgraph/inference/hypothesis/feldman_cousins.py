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
from fitgraph.inference.frames import frame
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import ToyCalculator
from fitgraph.inference.hypothesis.toy_limits import check_enough
from fitgraph.inference.hypothesis.toy_statistics import share_from
from fitgraph.inference.toys.ensemble import checked_count
from fitgraph.likelihood.loss import Loss
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_STEPS = 12
_BISECTIONS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Interval(Outcome):
    """A confidence interval from toys, as `feldman_cousins` returns it.

    Attributes
    ----------
    poi : str
        The parameter of interest.
    lower : float
        The lower end of the interval.
    upper : float
        The upper end.
    level : float
        The confidence level.
    points : numpy.ndarray
        The values that were tested, in rising order.
    p_values : numpy.ndarray
        The p-value at each of `points`.
    seed : int
        The seed that repeats the toys.
    failed_toys : int
        The number of toys whose fits are not valid.
    blind : tuple of str
        The parameters whose values include a hidden offset.
    valid : bool
        True if there are no `problems`.
    problems : tuple of str
        A sentence for each reason not to trust the numbers.

    Examples
    --------
    >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
    >>> interval = fg.feldman_cousins(nll, "signal", toys=200, seed=1)
    >>> print(f"{interval.lower:.1f} < {interval.poi} < {interval.upper:.1f} at {interval.level:.0%} CL")
    2.5 < signal < 12.7 at 90% CL
    """

    poi: str
    lower: float
    upper: float
    level: float
    points: Floats
    p_values: Floats
    seed: int
    failed_toys: int
    blind: tuple[str, ...] = ()

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each value that was tested.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            A column named after the parameter of interest, then `p_value`, `accepted` (whether that is above
            1 - level) and `valid`, which is that of the whole interval. `attrs` has `valid`, `problems`, `blind`,
            `lower`, `upper` and `level`.

        Examples
        --------
        >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
        >>> table = fg.feldman_cousins(nll, "signal", toys=200, seed=1).to_pandas()
        >>> list(table.columns)
        ['signal', 'p_value', 'accepted', 'valid']
        """
        return frame(
            {"p_value": self.p_values, "accepted": self.p_values > 1 - self.level},
            self.problems,
            named=[(self.poi, self.points)],
            blind=self.blind,
            lower=self.lower,
            upper=self.upper,
            level=self.level,
        )

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the p-value at each tested value, and the interval.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `xlabel` names the horizontal axis.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
        >>> figure = fg.feldman_cousins(nll, "signal", toys=200, seed=1).plot("interval.png")
        >>> Path("interval.png").exists()
        True
        """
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
    """Return a Feldman-Cousins confidence interval, from toys.

    It suits few events, or a parameter near a physical limit. The data decide whether it is an upper limit or has
    two ends.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    poi : str or Parameter
        The parameter of interest. It floats, even if the model fixes it. Its lower bound is taken for a physical limit.
    level : float, default 0.9
        The confidence level.
    toys : int, default 2000
        The number of toys at each value that is tested.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the toys.
    checkpoint : str or path, optional
        A file that keeps the finished toys, so that an interrupted run can resume.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of toys that are done.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. `seed` also seeds the toys.

    Returns
    -------
    Interval
        The two ends, and the p-values that were found on the way.

    Notes
    -----
    A value is accepted if more than 1 - level of the toys drawn at it have a profile likelihood ratio that is at least
    as bad as the data's. The interval reaches to the outermost accepted values. Toys are drawn with the other
    parameters as the data give them at the tested value.

    References
    ----------
    G. J. Feldman and R. D. Cousins, Phys. Rev. D 57 (1998) 3873.

    Examples
    --------
    Ten events are seen where the background is three:

    >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
    >>> interval = fg.feldman_cousins(nll, "signal", toys=200, seed=1)
    >>> print(f"{interval.lower:.1f} to {interval.upper:.1f}")
    2.5 to 12.7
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
        _captions=loss._table.captions(),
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
