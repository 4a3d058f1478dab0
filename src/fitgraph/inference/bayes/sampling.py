"""`posterior`: chains of the No-U-Turn sampler, from nutpie, on the compiled gradient."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from fitgraph._typing import Floats
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.errors import InputError
from fitgraph.inference.bayes import nuts
from fitgraph.inference.bayes.density import PosteriorDensity
from fitgraph.inference.bayes.diagnostics import diagnosed
from fitgraph.inference.bayes.posterior import Posterior, imported
from fitgraph.inference.bayes.priors import with_priors
from fitgraph.inference.fit.conditional_fits import FitOptions, problem_for, reported
from fitgraph.inference.toys.ensemble import Streams, checked_count, checked_seed, fingerprint
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import number
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Rows, Running, Work

# Vehtari et al., Bayesian Analysis 16 (2021) 667.
_MAX_R_HAT, _MIN_EFFECTIVE = 1.01, 400
_MAX_PARAMETERS, _MAX_CHECKED = 4000, 50


def posterior(
    loss: Loss,
    *,
    priors: Mapping[Any, Any] | None = None,
    draws: int = 4000,
    chains: int = 4,
    warmup: int = 400,
    target_accept: float = 0.8,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Posterior:
    """Sample the Bayesian posterior of the free parameters.

    It needs `pip install 'fitgraph[bayes]'`. Constraints act as priors, and every parameter is otherwise flat within
    its bounds.

    Parameters
    ----------
    loss : Loss
        The likelihood, with no weights and at most 4,000 free parameters.
    priors : mapping, optional
        By name, a continuous distribution from `scipy.stats`, or a function that gives the logarithm of a density, up
        to a constant. It multiplies any constraint.
    draws : int, default 4000
        How many draws each chain keeps.
    chains : int, default 4
        How many chains are run, from different starts. Chain number i depends only on `seed` and on i.
    warmup : int, default 400
        How many draws each chain first spends on tuning, and throws away.
    target_accept : float, default 0.8
        The acceptance rate that tuning aims at. Nearer to 1 takes smaller steps, the first remedy for divergences.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the chains.
    checkpoint : str or path, optional
        A file that keeps the finished chains, so that an interrupted run can resume.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of chains that are done.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. `seed` also seeds the chains.

    Returns
    -------
    Posterior
        The draws, and whether the chains can be trusted.

    Notes
    -----
    The posterior is proportional to the likelihood times the priors. It is sampled by nutpie's No-U-Turn sampler.

    References
    ----------
    M. D. Hoffman and A. Gelman, J. Mach. Learn. Res. 15 (2014) 1593.

    Examples
    --------
    A measurement of 125 ± 2, with a Gaussian prior of 121 ± 2:

    >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
    >>> posterior = fg.posterior(nll, priors={"mass": lambda m: -0.5 * ((m - 121) / 2) ** 2}, seed=1)
    >>> print(posterior.valid, f"{posterior.draws['mass'].mean():.0f}")
    True 123
    """
    imported("nutpie")
    running = Running(executor, checkpoint, progress)
    draws, chains = checked_count(draws, "The number of draws", 10), checked_count(chains, "The number of chains", 2)
    if not 0 < number(target_accept, "target_accept") < 1:
        raise InputError(f"target_accept must be between 0 and 1, such as 0.95, not {target_accept}.")
    settings = {"draws": draws, "tune": checked_count(warmup, "warmup", 10), "target_accept": target_accept}
    seed = checked_seed(options.get("seed"), checkpoint)
    problem, given = with_priors(_checked_problem(loss, options), priors)
    density = PosteriorDensity(problem, given)
    shapes = {"values": (draws, len(problem.start)), "diverging": (draws,)}

    def identity() -> dict[str, Any]:
        return fingerprint("posterior", seed, problem, problem.start, sampler=settings, priors=density.prior_probes())

    at_once = thread_limit() if executor is None and density.compiled() else 1
    with running.campaign(functools.partial(_prepared, density, seed, settings), identity, "Chains") as campaign:
        found = campaign.run(range(chains), shapes, at_once).arrays
    by_name = {loss.names[index]: found["values"][..., index] for index in density.free.tolist()}
    r_hat, effective = (
        dict(zip(by_name, each.tolist(), strict=True)) for each in diagnosed(np.array([*by_name.values()]))
    )
    diverging = found["diverging"] != 0
    problems = _problems(int(diverging.sum()), r_hat, effective) + _meaningless(problem, found["values"])
    return Posterior(
        _captions=loss._table.captions(),
        draws={name: each.ravel() for name, each in by_name.items()},
        r_hat=r_hat,
        effective_draws=effective,
        divergences=int(diverging.sum()),
        chains=chains,
        seed=seed,
        blind=tuple(each.name for each in loss._blindings),
        _diverging=diverging,
        problems=reported(problems),
    )


def _checked_problem(loss: Loss, options: FitOptions) -> Problem:
    problem, _ = problem_for(loss, [], options, takes_weights=True)
    if problem.loss._is_weighted or not problem.loss._has_scale:
        raise InputError(
            "A posterior needs a likelihood, which a weighted fit or a LeastSquares with no errors is not."
        )
    if problem.switching:
        raise InputError(
            f"The sampler cannot choose among an Envelope's densities. Fix '{loss.names[problem.switching[0]]}'."
        )
    if not 0 < (count := int((~problem.fixed).sum())) <= _MAX_PARAMETERS:
        raise InputError(f"A posterior takes from 1 to {_MAX_PARAMETERS:,} free parameters, and this has {count:,}.")
    return problem


def _prepared(density: PosteriorDensity, seed: int, settings: Mapping[str, Any]) -> Work:
    bound = density.compiled()

    def chain(number: int) -> nuts.Chain:
        # Afresh on the grids of the start, so that no chain depends on what this worker did before.
        own = (
            nuts.NativeDensity(bound)
            if bound
            else nuts.PythonDensity(density.afresh(), settings["draws"] + settings["tune"])
        )
        return nuts.Chain(own, len(density.free), int(Streams(seed).of(number).integers(2**62)), settings)

    def run(_: None, numbers: range) -> Rows:
        # Chains that call Python would only wait for each other.
        found, at_once = [], thread_limit() if bound else 1
        for first in range(0, len(numbers), at_once):
            with contextlib.ExitStack() as stack:
                chains = [stack.enter_context(chain(each)) for each in numbers[first : first + at_once]]
                found += [each.result() for each in chains]
        values, diverging = np.array([density.values(z) for z, _ in found]), np.array([each for _, each in found])
        return Rows({"values": values, "diverging": diverging}, {})

    return run


def _problems(divergences: int, r_hat: Mapping[str, float], effective: Mapping[str, float]) -> list[str]:
    problems = []
    if divergences:
        problems.append(
            f"There were {divergences:,} divergences, so part of the posterior may be missed. Raise target_accept, or "
            "bound the parameters to where the likelihood is finite."
        )
    if apart := [name for name, each in r_hat.items() if not each <= _MAX_R_HAT]:
        problems.append(
            f"The chains disagree on {listed(apart)}: R-hat is up to {max(r_hat[name] for name in apart):.3f}, and "
            f"should be below {_MAX_R_HAT}. Take more draws, and look for a second mode."
        )
    if scarce := [name for name, each in effective.items() if not each >= _MIN_EFFECTIVE]:
        problems.append(
            f"There are too few effective draws of {listed(scarce)}: as few as "
            f"{min(effective[name] for name in scarce):.0f}, where {_MIN_EFFECTIVE} are needed. Take more draws."
        )
    return problems


def _meaningless(problem: Problem, values: Floats) -> list[str]:
    """A likelihood can be finite where a density or rate is negative between the events."""
    rows, loss = values.reshape(-1, values.shape[-1]), problem.loss
    rows = rows[:: -(-len(rows) // 2000)]
    suspects = rows[np.broadcast_to(loss._may_be_negative(dict(zip(loss.names, rows.T, strict=True))), len(rows))]
    for x in suspects[:: len(suspects) // _MAX_CHECKED + 1]:
        if found := loss._problems(problem.named(x)):
            return [f"Some draws lie where the model makes no sense, so bound their parameters. {found[0]}"]
    return []
