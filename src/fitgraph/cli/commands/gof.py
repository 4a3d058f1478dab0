"""`fitgraph gof`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions, ask, of_toys
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import Plot, PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text import summaries
from fitgraph.inference.toys.ensemble import checked_seed

_TOYS_HELP = "By default 1,000, or none where the saturated statistic is χ²."


def gof(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    statistic: Annotated[
        Literal["saturated", "ks", "ad"] | None,
        typer.Option(case_sensitive=False, help="By default the saturated model's, or for events Anderson-Darling's."),
    ] = None,
    toys: Annotated[int | None, typer.Option(min=0, metavar="N", help=_TOYS_HELP)] = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Test the goodness of the fit."""
    drawn = {"toys": 1000 if plot and toys is None else toys, "seed": checked_seed(seed, sharing.checkpoint)}
    question = functools.partial(_gof, statistic=statistic, plot=plot, toys=drawn)
    ask(question, Source(workspace, patching, choices), settings, sharing, output)


def _gof(study: Study, *, statistic: str | None, plot: Plot | None, toys: Mapping[str, Any]) -> Answer:
    from fitgraph.inference.hypothesis.goodness import goodness_of_fit

    if statistic is None and any(term._takes_bins for term in study.loss._terms()):
        statistic = "ad"
    found = goodness_of_fit(study.loss, statistic=statistic, **study.running, **study.options(), **toys)
    if plot is not None:
        plot.draw(found)
    more, how = of_toys({"toys": found.toys, "seed": found.seed} if found.toys else {}, found.failed_toys)
    numbers = {"statistic": found.statistic, "ndof": found.ndof, "p_value": found.p_value}
    record = {"test": found.test, **numbers, **more}
    if found.toys:
        record |= {"monte_carlo_error": found.error, "distribution": found.distribution.tolist()}
    shown = {key: value for key, value in numbers.items() if key != "ndof" or found.test == "saturated"}
    return Answer.of(
        found, record, summaries.numbers(f"Goodness of fit by the statistic '{found.test}'{how}", shown), shown
    )
