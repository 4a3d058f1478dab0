"""`fitgraph posterior`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions, ask
from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import Plot, PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text import summaries
from fitgraph.inference.toys.ensemble import checked_seed

_PRIOR_HELP = "A distribution of scipy.stats with its arguments, such as mu=norm:1,0.5 or mu=loguniform:0.01,10."
_SHOWN = 6


def posterior(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    prior: Annotated[list[str] | None, typer.Option(metavar="NAME=LAW:ARGUMENTS", help=_PRIOR_HELP)] = None,
    level: options.Level = 0.95,
    draws: Annotated[int, typer.Option(min=10, metavar="N", help="How many each chain keeps.")] = 4000,
    chains: Annotated[int, typer.Option(min=2, metavar="N", help="How many chains.")] = 4,
    target_accept: Annotated[float, typer.Option(metavar="SHARE", help="Nearer to 1 takes smaller steps.")] = 0.8,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Sample the posterior, and give intervals and the upper limit on the parameter of interest."""
    options.check_level(level)
    priors = assignments("--prior", prior, _law, "NAME=LAW:ARGUMENTS of scipy.stats, such as mu=norm:1,0.5")
    sampler = {"draws": draws, "chains": chains, "target_accept": target_accept}
    drawn = {"seed": checked_seed(seed, sharing.checkpoint)}
    question = functools.partial(_posterior, priors=priors, level=level, sampler=sampler, plot=plot, toys=drawn)
    ask(question, Source(workspace, patching, choices), settings, sharing, output, no_signal=True)


def _law(text: str) -> tuple[str, list[float]]:
    name, _, listed = text.partition(":")
    law = name.strip(), [finite(each) for each in listed.split(",") if listed]
    _frozen(*law)
    return law


def _frozen(name: str, arguments: list[float]) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous) or not family.numargs <= len(arguments) <= family.numargs + 2:
        raise ValueError(name)
    if np.isnan((law := family(*arguments)).support()).any():
        raise ValueError(arguments)
    return law


def _posterior(
    study: Study,
    *,
    priors: Mapping[str, Any],
    level: float,
    sampler: Mapping[str, Any],
    plot: Plot | None,
    toys: Mapping[str, Any],
) -> Answer:
    from fitgraph.inference.bayes import sampling

    laws = {name: _frozen(*each) for name, each in priors.items()}
    found = sampling.posterior(study.loss, priors=laws, **sampler, **study.running, **study.options(), **toys)
    record: dict[str, Any] = {
        "means": {name: float(each.mean()) for name, each in found.draws.items()},
        "standard_deviations": {name: float(each.std()) for name, each in found.draws.items()},
        "intervals": {name: found.interval(name, 0.68) for name in found.names},
        "r_hat": found.r_hat,
        "effective_draws": found.effective_draws,
        "divergences": found.divergences,
        **sampler,
        **toys,
    }
    table, brief, first = repr(found), None, []
    if study.has_poi and (poi := study.poi) in found.draws:
        limit, error, first = found.upper_limit(poi, level), found.error(poi, level), [poi]
        record |= {"poi": poi, "level": level, "upper_limit": limit, "monte_carlo_error": error}
        brief = {"upper_limit": limit, "monte_carlo_error": error}
        table += "\n\n" + summaries.numbers(f"Credible limit on {poi} at {100 * level:g}%", {"limit": limit}, [error])
    if plot is not None:
        plot.draw(found, parameters=list(dict.fromkeys([*first, *found.names]))[:_SHOWN])
    return Answer.of(found, record, table, brief)
