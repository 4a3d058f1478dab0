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
from fitgraph.inference.frames import band_columns, frame
from fitgraph.inference.hypothesis import asymptotics
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import calculator_for
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import number
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class Limit(Outcome):
    """An observed upper limit and its expected band, as `upper_limit` returns them.

    Attributes
    ----------
    poi : str
        The parameter of interest.
    observed : float
        The limit from the data.
    expected : tuple of float
        For each of `quantiles`, the limit that is expected if there is no signal.
    level : float
        The confidence level.
    quantiles : tuple of float
        The probabilities of the expected limits. By default they stand for -2, -1, 0, 1 and 2 σ.
    error : float
        The Monte Carlo error of `observed`, which is 0 without toys.
    expected_errors : tuple of float
        The same for `expected`.
    points : tuple of float
        The values that were tested with toys.
    failed_toys : int
        The number of toys whose fits are not valid.
    seed : int or None
        The seed that repeats the toys, or None if there were none.
    valid : bool
        True if there are no `problems`.
    problems : tuple of str
        A sentence for each reason not to trust the numbers.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> limit = fg.upper_limit(nll, "mu")
    >>> print(f"{limit.poi} < {limit.observed:.2f} at {limit.level:.0%} CL, with {limit.expected[2]:.2f} expected")
    mu < 2.58 at 95% CL, with 1.51 expected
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
        """Return the observed and expected CLs at other values of the parameter of interest.

        For a limit from toys they are interpolated, and are NaN beyond the highest value that was tested.

        Parameters
        ----------
        points : sequence of float
            The values of the parameter of interest.

        Returns
        -------
        observed : numpy.ndarray
            The observed CLs at each point.
        expected : numpy.ndarray
            The expected CLs, with a row for each point and a column for each of `quantiles`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> observed, expected = fg.upper_limit(nll, "mu").curve([1, 2, 3])
        >>> observed.round(2), expected.shape
        (array([0.55, 0.18, 0.02]), (3, 5))
        """
        rows = self._curve(points)
        return rows[:, 0], rows[:, 1:]

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for the observed limit, and one for each expected limit.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            The columns `kind` ("observed" or "expected"), `quantile`, `limit`, its Monte Carlo `error`, and `valid`.
            `attrs` has `valid`, `problems`, `poi` and `level`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> fg.upper_limit(nll, "mu").to_pandas().round(2)
               kind  quantile  limit  error  valid
        0  observed       NaN   2.58    0.0   True
        1  expected      0.02   0.79    0.0   True
        2  expected      0.16   1.07    0.0   True
        3  expected      0.50   1.51    0.0   True
        4  expected      0.84   2.14    0.0   True
        5  expected      0.98   2.91    0.0   True
        """
        columns = {"limit": [self.observed, *self.expected], "error": [self.error, *self.expected_errors]}
        return frame(band_columns(self.quantiles) | columns, self.problems, poi=self.poi, level=self.level)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the observed CLs over its expected band.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `points` are the values to draw CLs at, and `log=True` gives a logarithmic axis. `xlabel` and `ylabel` name
            the axes.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> figure = fg.upper_limit(nll, "mu").plot("limit.png")
        >>> Path("limit.png").exists()
        True
        """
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
    """Return the observed and expected CLs upper limits on a parameter.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    poi : str or Parameter
        The parameter of interest, whose value 0 means no signal. It floats, even if the model fixes it. Its upper
        bound is ignored, with a warning if a limit lies above it.
    level : float, default 0.95
        The confidence level.
    quantiles : sequence of float, optional
        The probabilities of the expected limits. By default they are those of -2, -1, 0, 1 and 2 σ.
    statistic : {"qtilde", "q"}, default "qtilde"
        The test statistic, as for `hypotest`.
    toys : int, optional
        The number of toys for each hypothesis, at each value that is tested. By default the asymptotic formulae are
        used, which are only approximate for few events.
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
    Limit
        The observed limit and the expected ones.

    Notes
    -----
    The limit is the value at which CLs = CLs+b / CLb falls to 1 - level. `hypotest` defines those.

    References
    ----------
    G. Cowan, K. Cranmer, E. Gross and O. Vitells, Eur. Phys. J. C 71 (2011) 1554, arXiv:1007.1727.

    A. L. Read, J. Phys. G 28 (2002) 2693, for CLs.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> limit = fg.upper_limit(nll, "mu")
    >>> print(f"{limit.observed:.2f}", np.round(limit.expected, 2))
    2.58 [0.79 1.07 1.51 2.14 2.91]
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
        _captions=loss._table.captions(),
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
