"""`fitgraph report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fitgraph.cli import events, messages, options
from fitgraph.cli.blinding import described
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.errors import InputError


def report(
    *,
    file: events.File = "-",
    output_file: Annotated[
        Path | None,
        typer.Option("--output-file", "-o", metavar="FILE", help="The .html page. By default it goes to a pipe."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the names of the files.")] = None,
    patching: PatchingOptions,
    choices: ChoicesOptions,
    sample: events.EventsOptions,
    settings: SettingsOptions,
    minimizer: options.Minimizer = "newton",
) -> None:
    """Fit as 'fit' does, and write one HTML page with the verdict, warnings, tables and plots."""
    from fitgraph.display.report.page import check_path

    source = Source(file, patching, choices)
    source.protect(output_file)
    if output_file is not None:
        check_path(output_file)
    elif sys.stdout.isatty():
        raise InputError("Say where the page goes, as in -o report.html.")
    sample.check(source)
    poi = choices.poi
    with messages.progress("Fitting"):
        if sample.model is None:
            study = Study(source.load(), settings)
            # A background-only workspace names a parameter of interest that it lacks, and is still worth a report.
            poi = study.poi if poi is not None or study.has_poi else None
            result, blind = study.fit(minimizer), study.blind
        else:
            result, _ = sample.fit(file, settings, minimizer)
            blind = settings.blind.record({}) if settings.blind else {}
        files = [Path(each).name for each in [file, *(patching.patch or [])] if each != "-"]
        named = [*files, *filter(None, [patching.name, sample.model])]
        title = (title or ", ".join(named) or "Fit report") + (f". {described(blind)}" if blind else "")
        page = result.report(output_file, title=title, poi=poi)
    if output_file is None:
        typer.echo(page.encode(), nl=False)
    else:
        messages.note(f"Wrote the report to {output_file.expanduser().resolve()}")
    if not result.valid:
        messages.warn(f"The fit is not valid. {' '.join(result.problems)}")
        raise typer.Exit(messages.INVALID_FIT)
