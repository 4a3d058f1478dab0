"""The methods that give a limit or a significance."""

from __future__ import annotations

import math
from statistics import NormalDist

import fitgraph as fg
from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.combine.job import Job
from fitgraph.cli.combine.output import Output
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import FitOptions
from fitgraph.inference.hypothesis.asymptotics import log_expected_cls
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name

_QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)


def _from_zero(job: Job) -> tuple[str, FitOptions]:
    """Combine sets the lower bound to 0, and moves the upper one out of the way."""
    return job.pois[0], job.options(bounds={job.pois[0]: (0.0, math.inf)})


def _seeded(job: Job, options: FitOptions) -> FitOptions:
    return options | FitOptions(seed=job.seed)


def asymptotic_limits(job: Job, loss: Loss, output: Output) -> None:
    flags, (poi, options) = job.flags, _from_zero(job)
    is_prefit = flags.noFitAsimov or flags.bypassFrequentistFit
    if is_prefit and flags.run in ("both", "observed") and not (flags.toys == -1 and not job.truth()[poi]):
        raise InputError("Asimov data from before the fit give only expected limits here. Add --run blind.")
    if flags.run == "blind" or (is_prefit and flags.run == "expected"):
        loss = job.asimov(job.values | {poi: 0.0})
    output.lines.append(" -- AsymptoticLimits ( CLs ) --")
    if flags.singlePoint is not None:
        test = output.checked(fg.hypotest(loss, poi, flags.singlePoint, **options))
        for quantile in _QUANTILES:
            expected = math.exp(log_expected_cls(test.q_asimov, NormalDist().inv_cdf(quantile)))
            output.add(expected, quantile=quantile, branches={"r": flags.singlePoint})
        output.add(test.cls, branches={"r": flags.singlePoint})
        output.lines.append(f"Observed CLs for {poi} = {flags.singlePoint:.1f}: {test.cls:.4f}")
        return
    quantiles = () if flags.run == "observed" else _QUANTILES
    limit = output.checked(fg.upper_limit(loss, poi, level=flags.cl, quantiles=quantiles, **options))
    for quantile, value in zip(quantiles, limit.expected, strict=True):
        output.add(value, quantile=quantile)
    if flags.run in ("both", "observed"):
        output.add(limit.observed)
        output.lines.append(f"Observed Limit: {poi} < {limit.observed:.4f}")
    output.lines += [
        f"Expected {100 * q:4.1f}%: {poi} < {v:.4f}" for q, v in zip(quantiles, limit.expected, strict=True)
    ]


def significance(job: Job, loss: Loss, output: Output, toys: int | None = None) -> None:
    poi, options = _from_zero(job)
    found = output.checked(fg.significance(loss, poi, toys=toys, **(_seeded(job, options) if toys else options)))
    output.add(found.p_value if job.flags.pvalue else found.z, found.error if toys and job.flags.pvalue else 0.0)
    output.lines += [
        " -- Significance -- ",
        f"p-value of background: {found.p_value:g}" if job.flags.pvalue else f"Significance: {found.z:g}",
    ]


def hybrid_new(job: Job, loss: Loss, output: Output) -> None:
    flags, (poi, options) = job.flags, _from_zero(job)
    toys, quantile = flags.toysH * flags.iterations, flags.expectedFromGrid
    flags.LHCmode = flags.LHCmode or "LHC-limits" * flags.frequentist
    if not flags.LHCmode:
        raise InputError("HybridNew needs --LHCmode: LHC-limits, LHC-significance or LHC-feldman-cousins.")
    if (quantile is not None and (flags.singlePoint or flags.LHCmode != "LHC-limits")) or (
        flags.singlePoint and flags.LHCmode != "LHC-limits"
    ):
        raise InputError("--expectedFromGrid and --singlePoint go with LHC-limits, and not with each other.")
    if flags.LHCmode == "LHC-significance":
        return significance(job, loss, output, toys)
    # Enough for CLs to be as exact as --clsAcc asks.
    toys = max(toys, math.ceil((1 - flags.cl) / flags.clsAcc**2) if flags.clsAcc > 0 else 0)
    options = _seeded(job, options)
    output.lines.append(" -- Hybrid New -- ")
    if flags.LHCmode == "LHC-feldman-cousins":
        interval = output.checked(
            fg.feldman_cousins(loss, poi, level=flags.cl, toys=toys, **_seeded(job, job.options()))
        )
        output.add(interval.lower)
        output.add(interval.upper)
        output.lines.append(f"Interval: {interval.lower:g} < {poi} < {interval.upper:g} @ {100 * flags.cl:g}% CL")
    elif flags.singlePoint:
        if (name := flags.singlePoint.rpartition("=")[0]) not in ("", poi) and "=" not in name:
            raise InputError(f"In --singlePoint: {unknown_name(name, [poi], 'tested parameter')}")
        point = assignments(
            "--singlePoint", [f"{poi}={flags.singlePoint.removeprefix(f'{poi}=')}"], finite, "a number"
        )[poi]
        test = output.checked(fg.hypotest(loss, poi, point, toys=toys, **options))
        output.add(test.cls, test.error)
        output.lines.append(f"CLs = {test.cls:g} +/- {test.error:g}")
    else:
        limit = output.checked(
            fg.upper_limit(loss, poi, level=flags.cl, quantiles=[quantile] if quantile else (), toys=toys, **options)
        )
        value, error = (limit.expected[0], limit.expected_errors[0]) if quantile else (limit.observed, limit.error)
        output.add(value, error, quantile or -1.0)
        output.lines.append(f"Limit: {poi} < {value:g} +/- {error:g} @ {100 * flags.cl:g}% CL")
    return None


def markov_chain(job: Job, loss: Loss, output: Output) -> None:
    flags, poi = job.flags, job.pois[0]
    posterior = output.checked(fg.posterior(loss, draws=flags.iteration, **_seeded(job, job.options())))
    value, error = posterior.upper_limit(poi, flags.cl), posterior.error(poi, flags.cl)
    output.add(value, error)
    output.lines += [
        " -- MarkovChainMC -- ",
        f"Limit: {poi} < {value:g} +/- {error:g} @ {100 * flags.cl:g}% credibility",
    ]
