"""The list of subcommands. Each loads plotting and file libraries only if it needs them, so that it starts quickly."""

import importlib
from typing import Annotated, Any

import typer

from fitgraph._version import __version__
from fitgraph.cli.groups import with_groups
from fitgraph.cli.messages import reporting

# Each with its module.
_COMMANDS = {
    "fit": "fit",
    **dict.fromkeys(["cls", "limit", "significance"], "hypotheses"),
    **{name: name for name in ("exclusion", "gof", "posterior", "scan", "rank", "toys", "report", "combine")},
    **{name: name for name in ("inspect", "draw", "convert", "merge")},
    **dict.fromkeys(["prune", "rename", "patchset"], "edits"),
    "demo": "demo",
}
# These read their words with a parser of their own, which also gives the help.
_OWN_PARSER = {"ignore_unknown_options": True, "allow_interspersed_args": False, "help_option_names": []}


def app_for(first_word: str = "") -> typer.Typer:
    """With only the command of that name, if there is one, since importing them all takes long."""
    app = typer.Typer(
        help="Fast likelihood fits. Exit status: 0 for success, 1 for an invalid fit or test, 2 for bad input.",
        no_args_is_help=True,
        add_completion=False,
        # Boxed help leaves a narrow strip for the text, and takes longer to load.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_common_options)
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        command = getattr(importlib.import_module(f"fitgraph.cli.commands.{_COMMANDS[name]}"), name)
        app.command(context_settings=_OWN_PARSER if name in ("combine", "rename") else None)(
            reporting(with_groups(command))
        )
    return app


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(name)
    return app_for()


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fitgraph {__version__}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
