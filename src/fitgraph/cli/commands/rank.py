"""`fitgraph rank`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fitgraph.cli import executors, messages, options
from fitgraph.cli.answer import Answer
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text.summaries import ranking_table
from fitgraph.inference.diagnostics import impacts


def rank(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    method: Annotated[
        Literal["refit", "covariance"], typer.Option(help="Two refits for each parameter, or none.")
    ] = "refit",
    prefit: Annotated[bool, typer.Option("--prefit", help="Move each parameter by its constraint's width.")] = False,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many the table and the plot show.")] = 20,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    plot: PlotOptions,
    impacts_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the JSON that Combine's plotImpacts.py reads.")
    ] = None,
    output: OutputOptions,
) -> None:
    """Rank the parameters by their impact on the one of interest."""
    source = Source(workspace, patching, choices)
    source.protect(plot, impacts_file, output.output_file)
    with executors.chosen(jobs, scheduler) as executor, messages.progress("Ranking"):
        study = Study(loaded := source.load(), settings)
        poi = study.poi
        ranking = impacts.rank(study.fit(), poi, method=method, prefit=prefit, executor=executor)
        if plot is not None:
            plot.draw(ranking, top=top)
        if impacts_file is not None and ranking.valid:
            from fitgraph.cli.combine.impacts import write_impacts

            write_impacts(impacts_file, ranking, loaded._contents.groups)
    record = {
        "poi": poi,
        "value": ranking.result.values[poi],
        "error": ranking.result.errors[poi],
        "method": method,
        "prefit": prefit,
        "names": ranking.names,
        "impacts": ranking.impacts,
        "shifts": ranking.shifts,
        "pulls": ranking.pulls,
    }
    output.answer(study.marked(Answer.of(ranking, record, ranking_table(ranking, top))))
