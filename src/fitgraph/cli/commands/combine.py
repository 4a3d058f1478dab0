"""`fitgraph combine`."""

import sys
from typing import Annotated, NoReturn

import typer

from fitgraph.cli.messages import reporting


def combine(*, words: Annotated[list[str], typer.Argument(metavar="CARD -M METHOD [FLAGS]")]) -> None:
    """Run a command line of CMS Combine's, and write the files that it would."""
    from fitgraph.cli.combine.run import run

    run(words)


def directly(words: list[str]) -> NoReturn:
    """Without building Typer's parser, which takes a tenth of a short job."""
    try:
        reporting(combine)(words=words)
    except typer.Exit as end:
        sys.exit(end.exit_code)
    sys.exit()
