"""Tests of a parameter of interest, whose value 0 means no signal."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome
from fitgraph.inference.frames import band_columns, frame
from fitgraph.inference.hypothesis.asymptotics import BAND, tail
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import calculator_for
from fitgraph.likelihood.histfactory.terms import with_other_data
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import complete, number
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class HypoTest(Outcome):
    """The p-values of a hypothesis test, as `hypotest` returns them.

    Attributes
    ----------
    cls : float
        The observed CLs. The statistics "q0" and "t" have no CLs, and for them it is the p-value.
    expected : tuple of float
        The expected band of `cls`, rising, at -2, -1, 0, 1 and 2 σ.
    p_value : float
        The p-value of the tested hypothesis, which is CLs+b.
    clb : float
        CLb: the probability of a statistic at least as large under the other hypothesis.
    statistic : str
        The name of the test statistic.
    q : float
        Its value on the data.
    q_asimov : float
        Its value on the Asimov data. It is NaN for a test from toys.
    error : float
        The Monte Carlo error of `cls`, which is 0 without toys.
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
    >>> test = fg.hypotest(nll, "mu", 2.0)
    >>> print(f"CLs = {test.p_value:.3f} / {test.clb:.3f} = {test.cls:.3f}")
    CLs = 0.173 / 0.947 = 0.183
    """

    cls: float
    expected: tuple[float, ...]
    p_value: float
    clb: float
    statistic: str
    q: float
    q_asimov: float
    error: float = 0.0
    failed_toys: int = 0
    seed: int | None = None

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for the observed CLs, and one for each value of the expected band.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            The columns `kind` ("observed" or "expected"), `quantile`, `cls` and `valid`. `attrs` has `valid`,
            `problems`, `statistic`, `p_value`, `clb`, `q` and `error`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> fg.hypotest(nll, "mu", 2.0).to_pandas().round(3)
               kind  quantile    cls  valid
        0  observed       NaN  0.183   True
        1  expected     0.023  0.000   True
        2  expected     0.159  0.001   True
        3  expected     0.500  0.010   True
        4  expected     0.841  0.070   True
        5  expected     0.977  0.294   True
        """
        columns = band_columns([tail(-sigmas) for sigmas in BAND]) | {"cls": [self.cls, *self.expected]}
        return frame(
            columns,
            self.problems,
            statistic=self.statistic,
            p_value=self.p_value,
            clb=self.clb,
            q=self.q,
            error=self.error,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Significance(Outcome):
    """The significance of an excess, as `significance` returns it.

    Attributes
    ----------
    z : float
        The significance in standard deviations. It is 0 if there is no excess.
    p_value : float
        The one-sided p-value of the hypothesis that there is no signal.
    error : float
        The Monte Carlo error of `p_value`, which is 0 without toys.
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
    >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
    >>> excess = fg.significance(nll, "signal")
    >>> print(f"{excess.z:.2f} sigma, p = {excess.p_value:.4f}")
    3.17 sigma, p = 0.0007
    """

    z: float
    p_value: float
    error: float = 0.0
    failed_toys: int = 0
    seed: int | None = None


def hypotest(
    loss: Loss,
    poi: Any,
    value: float = 1.0,
    *,
    statistic: str = "qtilde",
    toys: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> HypoTest:
    r"""Test one value of a parameter, and return CLs and the p-values.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    poi : str or Parameter
        The parameter of interest, whose value 0 means no signal. It floats, even if the model fixes it.
    value : float, default 1.0
        The value to test. "q0" always tests 0, and its expected band is for a signal of `value`, or of 1 if that is 0.
    statistic : {"qtilde", "q", "q0", "t"}, default "qtilde"
        "qtilde" tests `value` against less, with the estimate kept at 0 or more. "q" does the same for bounds that let
        the estimate be negative. "q0" tests 0 against more, and "t" tests `value` against both sides.
    toys : int, optional
        The number of toys for each hypothesis. By default the asymptotic formulae are used, which are only
        approximate for few events.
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
    HypoTest
        The observed CLs, its expected band, and the p-values behind them.

    Notes
    -----
    Each statistic comes from the profile likelihood ratio of the parameter of interest μ,

    .. math:: t_\mu = -2 \ln \frac{\max_\theta L(\mu, \theta)}{L(\hat\mu, \hat\theta)}

    where θ are the other parameters, and hats mark the free fit. "qtilde" and "q" are set to 0 if the estimate is
    above the tested value, and "q0" if it is below 0. CLs+b is the probability of a statistic at least as large as
    the data's if μ has the tested value, and CLb is the same if μ is 0. CLs is CLs+b / CLb.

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
    >>> test = fg.hypotest(nll, "mu", 3.0)
    >>> print(f"CLs = {test.cls:.3f}, excluded at 95% CL: {test.cls < 0.05}")
    CLs = 0.015, excluded at 95% CL: True
    """
    value = number(value, "The tested value")
    if math.isinf(value) or (value < 0 and statistic != "t"):
        raise InputError(f"The tested value must be finite, and for a one-sided test not negative. Got {value:g}.")
    value, alternative = (0.0, value or 1.0) if statistic == "q0" else (value, 0.0)
    running, tester = (
        Running(executor, checkpoint, progress),
        Tester(loss, poi, statistic, options, alternative=alternative),
    )
    if statistic == "t" and not tester.lower <= value <= tester.upper:
        raise InputError(
            f"The tested value {value:g} is outside the bounds of '{tester.name}', "
            f"[{tester.lower:g}, {tester.upper:g}]."
        )
    with calculator_for(tester, toys, options.get("seed"), running) as calculator:
        return HypoTest(**calculator.test(value)._asdict(), statistic=statistic, **calculator.account())


def significance(
    loss: Loss,
    poi: Any,
    *,
    toys: int | None = None,
    executor: Any = None,
    search: Mapping[Any, Any] | None = None,
    method: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Significance:
    """Return the significance of an excess over the hypothesis that there is no signal.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    poi : str or Parameter
        The parameter of interest, whose value 0 means no signal. It floats, even if the model fixes it.
    toys : int, optional
        The number of toys. By default the asymptotic formula is used, but a `search` takes 1,000 toys.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the toys.
    search : mapping, optional
        It allows for the look-elsewhere effect. For one or two parameters that only the signal has, such as its mass,
        give the range `(low, high)` to scan, or a list of three or more points.
    method : {"toys", "upcrossings"}, optional
        How a search finds its global p-value. "toys" counts the toys with as large an excess, and "upcrossings"
        extrapolates from their smaller ones. By default they are counted if at least ten have one.
    checkpoint : str or path, optional
        A file that keeps the finished toys, so that an interrupted run can resume.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of toys that are done.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. `seed` also seeds the toys.

    Returns
    -------
    Significance or Search
        The significance `z` and the one-sided `p_value`. With `search` it is a `Search`, in which both are global.

    Notes
    -----
    The statistic q0 is twice the log-likelihood ratio of the free fit to the fit with no signal, or 0 if the fitted
    signal is negative. Asymptotically Z = √q0 and p = 1 - Φ(Z), where Φ is the normal distribution function. With
    toys, p is the share of those with no signal whose q0 is at least the data's.

    References
    ----------
    G. Cowan, K. Cranmer, E. Gross and O. Vitells, Eur. Phys. J. C 71 (2011) 1554, arXiv:1007.1727.

    E. Gross and O. Vitells, Eur. Phys. J. C 70 (2010) 525, for up-crossings.

    Examples
    --------
    Ten events are seen where the background is three:

    >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)
    >>> print(f"{fg.significance(nll, 'signal').z:.2f}")
    3.17
    """
    running = Running(executor, checkpoint, progress)
    if search is not None:
        from fitgraph.inference.hypothesis.search import searched

        return searched(loss, poi, search, toys, method, running, options)
    if method is not None:
        raise InputError("method= chooses how a search finds its global p-value. Add search=.")
    with calculator_for(Tester(loss, poi, "q0", options), toys, options.get("seed"), running) as calculator:
        z, p_value, error = calculator.discovery()
        return Significance(z=z, p_value=p_value, error=error, **calculator.account())


def asimov(loss: Loss, values: Mapping[Any, float] | None = None) -> Loss:
    """Return the loss with its data replaced by exactly what the model expects.

    Such Asimov data have no fluctuations, so a fit or a test of them gives the expected errors or the median
    significance. The auxiliary data, which are the centres of the constraints, are replaced too. Unbinned events
    become weighted points that cover the fit range.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    values : mapping, optional
        The true values of the parameters by name. Those left out have their start values.

    Returns
    -------
    Loss
        A new loss. The one that was given is not changed.

    References
    ----------
    G. Cowan, K. Cranmer, E. Gross and O. Vitells, Eur. Phys. J. C 71 (2011) 1554, arXiv:1007.1727.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> expected = fg.asimov(nll, {"mu": 2})
    >>> print(f"{fg.fit(expected).values['mu']:.2f}")
    2.00
    >>> print(f"{fg.significance(expected, 'mu').z:.2f}")
    2.56
    """
    Problem.of(loss).loss._require_model()
    return with_other_data(loss._up_to_date(), complete(loss.parameters, values), lambda each, at: each._asimov(at))
