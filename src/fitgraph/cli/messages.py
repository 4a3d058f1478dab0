"""What every subcommand says on standard error: notes, progress, warnings and bad input."""

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import typer

from fitgraph.errors import FitgraphError, FitgraphWarning, InputError

INVALID_FIT = 1
BAD_INPUT = 2

# The library's advice names its keyword arguments, which here are options.
_KEYWORD = re.compile(r"(?<![\w'\"(/-])(decimal|tree|minimizer|mass|where|search|statistic)=(['\"]?)")

P = ParamSpec("P")


def note(text: str) -> None:
    typer.echo(text, err=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def progress(text: str, *, hidden: bool = False) -> contextlib.AbstractContextManager[Any]:
    """A spinner, on a terminal only. A pipeline is spared the time that it takes to load."""
    if hidden or not (sys.stderr.isatty() and sys.stdout.isatty()):
        return contextlib.nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(text)


def reporting(command: Callable[P, None]) -> Callable[P, None]:
    """Wrap a subcommand so that warnings take one line, and bad input gives a message and no traceback."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("default", FitgraphWarning)
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            try:
                command(*args, **kwargs)
            except BrokenPipeError:
                raise  # As after `| head`, which typer ends quietly.
            except (FitgraphError, OSError) as error:
                note(f"Error: {_in_command_terms(str(error))}")
                raise typer.Exit(status_of(error)) from None

    return run


def status_of(error: Exception) -> int:
    """The library's other errors say that a fit was not good enough to go on from."""
    return BAD_INPUT if isinstance(error, InputError | OSError) else INVALID_FIT


def _in_command_terms(message: str) -> str:
    return _KEYWORD.sub(lambda match: f"--{match[1]}" + (f" {match[2]}" if match[2] else ""), message)
