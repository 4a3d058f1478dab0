"""The list of subcommands. Each loads plotting and file libraries only if it needs them, so that it starts quickly."""

from collections.abc import Callable
from typing import Annotated

import typer

from fitgraph._version import __version__
from fitgraph.cli.commands import (
    convert,
    demo,
    draw,
    exclusion,
    fit,
    gof,
    hypotheses,
    inspect,
    merge,
    posterior,
    rank,
    report,
    scan,
    toys,
)
from fitgraph.cli.groups import with_groups
from fitgraph.cli.messages import reporting

app = typer.Typer(
    help="Fast likelihood fits. Exit status: 0 for success, 1 for an invalid fit or test, 2 for bad input.",
    no_args_is_help=True,
    add_completion=False,
    # Boxed help leaves a narrow strip for the text, and takes longer to load.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: list[Callable[..., None]] = [
    fit.fit,
    hypotheses.cls,
    hypotheses.limit,
    hypotheses.significance,
    exclusion.exclusion,
    gof.gof,
    posterior.posterior,
    scan.scan,
    rank.rank,
    toys.toys,
    report.report,
    inspect.inspect,
    draw.draw,
    convert.convert,
    merge.merge,
    demo.demo,
]
for command in _COMMANDS:
    app.command()(reporting(with_groups(command)))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fitgraph {__version__}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
