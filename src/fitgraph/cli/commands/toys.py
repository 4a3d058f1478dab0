"""`fitgraph toys`."""

import sys
from typing import Annotated, Any

import typer

from fitgraph.cli import executors, options
from fitgraph.cli.answer import Answer
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.settings import SettingsOptions, assignments, finite
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text.toy_tables import PullSummary, toy_table, valid_pulls
from fitgraph.errors import FitgraphError
from fitgraph.inference.hypothesis.toy_calculator import MAX_FAILED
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
    choices: ChoicesOptions,
    settings: SettingsOptions,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    plot: options.Plot = None,
    output: OutputOptions,
) -> None:
    """Draw toys at the fitted values, fit each, and give the pulls and the coverage."""
    source = Source(workspace, patching, choices)
    held = assignments("--at", at, finite, "NAME=VALUE, such as mu=1")
    source.protect(plot, output.output_file, checkpoint)
    if plot is not None:
        from fitgraph.display.plots.figures import plot_file

        plot_file(plot)  # Before the toys, which may take hours.
    study = Study(source.load(), settings)
    result = study.fit(held=held)
    if not result.valid:
        raise FitgraphError(f"Toys are drawn at the fit, which is not valid. {result.problems[0]}")
    bar = typer.progressbar(length=count, label="Toys", hidden=not sys.stderr.isatty(), show_pos=True, file=sys.stderr)
    with executors.resumable(checkpoint), executors.chosen(jobs, scheduler) as executor, bar:
        found = toy_studies.toys(
            study.loss,
            count,
            seed=seed,
            values=result.values,
            first=first,
            fixed=settings.fixed,
            bounds=settings.bounds,
            progress=lambda done: bar.update(done - bar.pos),
            executor=executor,
            checkpoint=checkpoint,
        )
    if plot is not None:
        found.plot(plot)
    output.answer(Answer(_record(found), toy_table(found)))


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
