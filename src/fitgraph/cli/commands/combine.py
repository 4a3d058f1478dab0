"""`fitgraph combine`."""

from typing import Annotated

import typer


def combine(*, words: Annotated[list[str], typer.Argument(metavar="CARD -M METHOD [FLAGS]")]) -> None:
    """Run a command line of CMS Combine's, and write the files that it would."""
    from fitgraph.cli.combine.run import run

    run(words)
