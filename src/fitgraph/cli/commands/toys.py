"""`fitgraph toys`."""

import dataclasses
from typing import Annotated, Any

import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions
from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import PlotOptions
from fitgraph.cli.settings import Settings, SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text.toy_tables import PullSummary, toy_table, valid_pulls
from fitgraph.errors import FitgraphError
from fitgraph.inference.hypothesis.toy_statistics import MAX_FAILED
from fitgraph.inference.toys import run as toy_studies
from fitgraph.inference.toys.study import ToyStudy

_AT_HELP = "Draw toys with this parameter here, and the others fitted to the data given that. Repeatable."


def toys(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    count: Annotated[int, typer.Option("--toys", "-n", min=1, metavar="N", help="How many toys.")] = 1000,
    seed: options.Seed = None,
    first: Annotated[int, typer.Option(min=0, metavar="N", help="The first toy's number, to split a study.")] = 0,
    at: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help=_AT_HELP)] = None,
    drawn_from: Annotated[
        str | None, typer.Option(metavar="WORKSPACE", help="For a bias study, draw from this other model of the data.")
    ] = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Draw toys at the fitted values, fit each, and give the pulls and the coverage."""
    source = Source(workspace, patching, choices)
    other = None if drawn_from is None else dataclasses.replace(source, workspace=drawn_from)
    held = assignments("--at", at, finite, "NAME=VALUE, such as mu=1")
    for each in filter(None, [source, other]):
        each.protect(plot, output.output_file, sharing.checkpoint)
    study = Study(source.load(), settings)
    result = (Study(other.load(), Settings(device=settings.device, blind=settings.blind)) if other else study).fit(
        held=held
    )
    if not result.valid:
        raise FitgraphError(f"Toys are drawn at the fit, which is not valid. {result.problems[0]}")
    truth: dict[str, Any] = {"drawn_from": result} if other else {"values": result.values}
    with sharing.running("Toys", True) as running:
        found = toy_studies.toys(
            study.loss, count, seed=seed, first=first, fixed=settings.fixed, bounds=settings.bounds, **truth, **running
        )
    if plot is not None:
        plot.draw(found)
    output.answer(study.marked(Answer(_record(found), toy_table(found))))


def _record(found: ToyStudy) -> dict[str, Any]:
    valid = found.failed <= MAX_FAILED * len(found)
    return {
        "valid": valid,
        "problems": [] if valid else [f"The fits of {found.failed:,} of {len(found):,} toys are not valid."],
        "toys": len(found),
        "seed": found.seed,
        "first": found.first,
        "failed": found.failed,
        "failures": {str(found.first + position): each for position, each in sorted(found.problems.items())},
        "truth": found.truth,
        "pulls": {name: PullSummary.of(pulls)._asdict() for name, pulls in valid_pulls(found).items()},
        "coverage": found.coverage(),
        "values": {name: each.tolist() for name, each in found.values.items()},
        "errors": {name: each.tolist() for name, each in found.errors.items()},
    }
