"""Goodness of fit: the likelihood ratio to the saturated model, and distances between distribution functions."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph._scipy import special
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import fitted
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome, reported
from fitgraph.inference.fit.result import Result
from fitgraph.inference.fit.weighted_errors import refuse_weights
from fitgraph.inference.hypothesis.asymptotics import chi2_tail
from fitgraph.inference.hypothesis.goodness_toys import distance_for, toy_statistics
from fitgraph.inference.hypothesis.toy_statistics import binomial_error, share_from, too_few_toys, too_many_failed
from fitgraph.inference.toys.ensemble import checked_count, checked_seed
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TOYS = 1000
_TESTS = ("saturated", "ks", "ad")
# How far, in σ, sparse bins may move the χ² p-value before toys are needed.
_MAX_BIAS = 0.25
# From this expected count on, a bin's term is χ² to a part in a thousand.
_LARGE_COUNT = 200.0


@dataclass(frozen=True, eq=False, kw_only=True)
class GoodnessOfFit(Outcome):
    """How well a model describes the data, as `goodness_of_fit` returns it.

    Attributes
    ----------
    statistic : float
        The value of the statistic on the data.
    ndof : float
        The number of degrees of freedom. For an unbinned fit with `bins` it is the statistic's expected value, which
        need not be a whole number. It is NaN for "ks" and "ad".
    p_value : float
        The probability of a fit that is at least as bad. It comes from the toys, or without them from a χ².
    test : str
        The name of the statistic: "saturated", "chi2", "ks" or "ad".
    toys : int
        The number of toys.
    distribution : numpy.ndarray
        The statistic of each toy.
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
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> goodness = fg.goodness_of_fit(nll)
    >>> print(f"{goodness.test}: {goodness.statistic:.2f} / {goodness.ndof}, p = {goodness.p_value:.2f}")
    saturated: 0.39 / 1, p = 0.53
    """

    statistic: float
    ndof: float
    p_value: float
    toys: int = 0
    test: str = "saturated"
    error: float = 0.0
    seed: int | None = None
    failed_toys: int = 0
    distribution: Floats = field(default_factory=lambda: np.empty(0), repr=False)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the data's statistic over the distribution of the toys.

        A test with no toys has no plot.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            How the plot looks.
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
        >>> figure = fg.goodness_of_fit(nll, toys=200).plot("goodness.png")
        >>> Path("goodness.png").exists()
        True
        """
        return display.plot_goodness(self, path, **options)


def goodness_of_fit(
    loss: Loss | Result,
    *,
    toys: int | None = None,
    bins: Any = None,
    statistic: str | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> GoodnessOfFit:
    r"""Test how well the fitted model describes the data.

    For a binned fit, the p-value is that of a χ², unless the bins are too sparse for that. Then it comes from 1,000
    toys. For an unbinned fit, give `bins`, `statistic` or `toys`.

    Parameters
    ----------
    loss : Loss or Result
        The result of a fit, or a loss, which is then fitted.
    toys : int, optional
        A number of toys, which are then used in any case. 0 insists on the χ².
    bins : int, array_like or mapping, optional
        Bins for Pearson's χ² of an unbinned fit: a number for each observable, a list of edges, or a mapping of either
        for the observables to be tested. Sparse bins are merged, and there are no toys.
    statistic : {"saturated", "ks", "ad"}, optional
        The likelihood ratio to the saturated model, which is the default, or the Kolmogorov-Smirnov or
        Anderson-Darling distance. Those two always take toys. With `toys`, an unbinned fit gets "ad" by default.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the toys.
    checkpoint : str or path, optional
        A file that keeps the finished toys, so that an interrupted run can resume.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of toys that are done.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. `seed`, by default 0, also seeds the toys.
        A result takes only `seed`.

    Returns
    -------
    GoodnessOfFit
        The statistic and its p-value.

    Notes
    -----
    The saturated model predicts each bin and each constraint exactly. Twice the log-likelihood ratio to it is, for
    counts n with fitted expectations ν,

    .. math:: 2 \sum_i \left( \nu_i - n_i + n_i \ln \frac{n_i}{\nu_i} \right)

    plus a term for each constraint. The degrees of freedom are the bins and constraints, less the free parameters.

    References
    ----------
    S. Baker and R. D. Cousins, Nucl. Instrum. Meth. 221 (1984) 437.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> print(f"{fg.goodness_of_fit(result, bins=20).p_value:.2f}")
    0.62
    """
    running, own = (
        Running(executor, checkpoint, progress),
        loss.loss if isinstance(loss, Result) else Problem.of(loss).loss,
    )
    own._require_model()
    test = _checked_test(statistic, bins, bool(toys) and any(term._takes_bins for term in own._terms()))
    seed = options.pop("seed", 0) if isinstance(loss, Result) else options.get("seed", 0)
    result = fitted(loss, options)
    if bins is not None:
        value, mean, p_value, problems = _of_events(result, bins, toys)
        return GoodnessOfFit(statistic=value, ndof=mean, p_value=p_value, test=test, problems=reported(problems))
    refuse_weights(result.loss)
    ndof, p_value, problems, is_sparse = math.nan, math.nan, list(result.problems), True
    if test == "saturated":
        value, observations = result.loss._deviance(result.values, set(result.fixed))
        ndof = observations - (len(result.names) - len(result.fixed))
        p_value = chi2_tail(value, ndof) if ndof > 0 else math.nan
        is_sparse = ndof > 0 and result.valid and _is_too_sparse(result, value, ndof)
    else:
        value = distance_for(test, result.loss, result.values)({}, result.values)
    if not math.isfinite(value):
        problems.append(f"The statistic of the data is {value}.")
    count = _TOYS * is_sparse if toys is None else checked_count(toys, "The number of toys", int(test != "saturated"))
    if not count:
        problems += ["The bins are too sparse for the statistic to be χ². Use toys, or merge bins."] * is_sparse
        return GoodnessOfFit(statistic=value, ndof=ndof, p_value=p_value, problems=reported(problems))
    seed = checked_seed(seed, checkpoint)
    found = toy_statistics(result, test, count, seed, running)
    p_value, failed = share_from(found.arrays["statistic"], value), len(found.problems)
    return GoodnessOfFit(
        statistic=value,
        ndof=ndof,
        p_value=p_value,
        toys=count,
        test=test,
        error=binomial_error(p_value, count),
        seed=seed,
        failed_toys=failed,
        distribution=found.arrays["statistic"],
        problems=reported(problems + too_many_failed(failed, count) + [too_few_toys(count)] * (not p_value)),
    )


def _checked_test(statistic: Any, bins: Any, is_unbinned: bool) -> str:
    if bins is not None:
        if statistic is not None:
            raise InputError("With bins the statistic is Pearson's χ². Leave out statistic= or bins=.")
        return "chi2"
    if statistic is None:
        return "ad" if is_unbinned else "saturated"
    if not isinstance(statistic, str) or statistic.lower() not in _TESTS:
        raise InputError(f"There is no statistic {statistic!r}. The choices are {listed(_TESTS)}.")
    return statistic.lower()


def _of_events(result: Result, bins: Any, toys: int | None) -> tuple[float, float, float, list[str]]:
    """The statistic, its mean, the p-value and any problems."""
    from fitgraph.inference.hypothesis.binned_chi2 import binned_chi2

    if toys:
        raise InputError("With bins, sparse ones are merged and the p-value is asymptotic. Leave out toys.")
    statistic, mean, variance, problems = binned_chi2(result, bins)
    problems, p_value = [*result.problems, *problems], np.nan
    if mean < 0.5:
        problems.append("The bins leave no degree of freedom once sparse ones are merged. It takes more of them.")
    else:
        # The scaled χ² that has this mean and variance.
        p_value = chi2_tail(2 * mean / variance * statistic, 2 * mean**2 / variance)
        if result.valid and _is_too_sparse(result, statistic, mean):
            problems.append("The bins of a binned term are too sparse for the statistic to be χ². Merge them.")
    return statistic, mean, p_value, problems


def _is_too_sparse(result: Result, statistic: float, ndof: float) -> bool:
    """Compares the χ² with a distribution that has the statistic's own mean and variance."""
    mean, variance = float(ndof), 2.0 * ndof
    counts = np.arange(2 * _LARGE_COUNT)[:, None]
    for expected, term in result.loss._counted_bins(result.values):
        sparse = expected[expected < _LARGE_COUNT]
        with np.errstate(all="ignore"):
            terms, chances = np.nan_to_num(term(counts, sparse), posinf=0), special.xlogy(counts, sparse) - sparse
            chances = np.exp(chances - special.gammaln(counts + 1))
        means = (chances * terms).sum(axis=0)
        mean += (means - 1).sum()
        variance += ((chances * (terms - means) ** 2).sum(axis=0) - 2).sum()
    if not (mean > 0 and variance > 0):
        return True
    # Beyond 4 σ the verdict is the same either way.
    own, plain = (np.clip(_sigmas(statistic, *each), -4, 4) for each in ((mean, variance), (ndof, 2 * ndof)))
    return bool(abs(own - plain) > _MAX_BIAS)


def _sigmas(statistic: float, mean: float, variance: float) -> Any:
    """For a scaled χ², by Wilson and Hilferty's cube root."""
    spread = variance / (9 * mean**2)
    return (np.cbrt(statistic / mean) - 1 + spread) / math.sqrt(spread)
