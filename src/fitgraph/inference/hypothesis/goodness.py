"""Goodness of fit, from the likelihood ratio to the saturated model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import fitted
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome, reported
from fitgraph.inference.fit.result import Result
from fitgraph.inference.fit.weighted_errors import refuse_weights
from fitgraph.inference.hypothesis.binned_chi2 import binned_chi2
from fitgraph.inference.hypothesis.toy_calculator import share_from, too_few_toys, too_many_failed
from fitgraph.inference.toys.ensemble import Ensemble, Streams, checked_count, checked_seed
from fitgraph.inference.toys.sources import fitted_groups
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.problem import Problem

_TOYS = 1000
# How far, in σ, sparse bins may move the χ² p-value before toys are needed.
_MAX_BIAS = 0.25
# From this expected count on, a bin's term is χ² to a part in a thousand.
_LARGE_COUNT = 200.0


@dataclass(frozen=True, eq=False, kw_only=True)
class GoodnessOfFit(Outcome):
    """`p_value` is from that many `toys`. With none, it takes `statistic` to be χ² with `ndof` degrees of freedom.

    For an unbinned fit `ndof` is the statistic's expected value, which need not be a whole number.
    """

    statistic: float
    ndof: float
    p_value: float
    toys: int = 0


def goodness_of_fit(
    loss: Loss | Result, *, toys: int | None = None, bins: Any = None, **options: Unpack[FitOptions]
) -> GoodnessOfFit:
    """Twice the log-likelihood ratio to the saturated model, which predicts each bin and constraint exactly.

    The p-value is that of a χ², unless the bins are too sparse for that. Then it is from 1,000 toys, drawn from `seed`.
    `toys` chooses another number, and 0 insists on the χ².

    An unbinned fit needs `bins`, and gets Pearson's χ² in those, with sparse ones merged. That is a number for each
    observable, a list of edges, or a mapping of either for the observables to be tested.

        fg.goodness_of_fit(result, bins={"mass": 40}).p_value
    """
    from scipy.special import chdtrc

    (loss.loss if isinstance(loss, Result) else Problem.of(loss).loss)._require_model()
    seed = options.pop("seed", 0) if isinstance(loss, Result) else options.get("seed", 0)
    result = fitted(loss, options)
    if bins is not None:
        statistic, mean, p_value, problems = _of_events(result, bins, toys)
        return GoodnessOfFit(statistic=statistic, ndof=mean, p_value=p_value, problems=reported(problems))
    refuse_weights(result.loss)
    statistic, observations = result.loss._deviance(result.values, set(result.fixed))
    ndof, problems = observations - (len(result.names) - len(result.fixed)), list(result.problems)
    p_value = float(chdtrc(ndof, max(statistic, 0.0))) if ndof > 0 else np.nan
    is_sparse = ndof > 0 and result.valid and _is_too_sparse(result, statistic, ndof)
    count = _TOYS * is_sparse if toys is None else checked_count(toys, "The number of toys", 0)
    if count:
        p_value, failed = _from_toys(result, statistic, count, checked_seed(seed))
        problems += too_many_failed(failed, count) + [too_few_toys(count)] * (not p_value)
    elif is_sparse:
        problems.append("The bins are too sparse for the statistic to be χ². Use toys, or merge bins.")
    return GoodnessOfFit(statistic=statistic, ndof=ndof, p_value=p_value, toys=count, problems=reported(problems))


def _of_events(result: Result, bins: Any, toys: int | None) -> tuple[float, float, float, list[str]]:
    """The statistic, its mean, the p-value and any problems."""
    from scipy.special import chdtrc

    if toys:
        raise InputError("With bins, sparse ones are merged and the p-value is asymptotic. Leave out toys.")
    statistic, mean, variance, problems = binned_chi2(result, bins)
    problems, p_value = [*result.problems, *problems], np.nan
    if mean < 0.5:
        problems.append("The bins leave no degree of freedom once sparse ones are merged. It takes more of them.")
    else:
        # The scaled χ² that has this mean and variance.
        p_value = float(chdtrc(2 * mean**2 / variance, 2 * mean / variance * statistic))
        if result.valid and _is_too_sparse(result, statistic, mean):
            problems.append("The bins of a binned term are too sparse for the statistic to be χ². Merge them.")
    return statistic, mean, p_value, problems


def _is_too_sparse(result: Result, statistic: float, ndof: float) -> bool:
    """Compares the χ² with a distribution that has the statistic's own mean and variance."""
    from scipy.stats import poisson

    mean, variance = float(ndof), 2.0 * ndof
    counts = np.arange(2 * _LARGE_COUNT)[:, None]
    for expected, term in result.loss._counted_bins(result.values):
        sparse = expected[expected < _LARGE_COUNT]
        with np.errstate(all="ignore"):
            terms, chances = np.nan_to_num(term(counts, sparse), posinf=0), poisson.pmf(counts, sparse)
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


def _from_toys(result: Result, statistic: float, count: int, seed: int) -> tuple[float, int]:
    """The p-value, and how many fits failed."""
    problem, statistics, failed = result._problem, [], 0

    def of_toy(tables: Any, x: Any) -> float:
        return problem.loss._with_tables(tables)._deviance(problem.named(x), set(result.fixed))[0]

    for group, found in fitted_groups(Ensemble(problem, result._point.x, Streams(seed)), None, range(count)):
        failed += len(found.problems)
        # Most losses are a deviance but for a constant, which spares building each toy's.
        guesses = statistic + (found.fval - result.fval) / problem.loss.errordef
        worst = np.unique(guesses.round(6), return_index=True)[1][-4:]
        is_constant = len(worst) == 4 and np.allclose(
            [of_toy(group[i], found.x[i]) for i in worst], guesses[worst], 0, 1e-6
        )
        statistics += list(guesses if is_constant else map(of_toy, group, found.x))
    return share_from(np.array(statistics), statistic), failed
