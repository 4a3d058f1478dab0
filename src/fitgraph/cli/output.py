"""What every subcommand writes: a table on a terminal, and strict JSON elsewhere."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgraph import files
from fitgraph.cli import messages
from fitgraph.cli.answer import Answer
from fitgraph.cli.groups import Group

FORMAT_VERSION = 1

JsonOption = Annotated[
    bool | None,
    typer.Option("--json/--table", help="By default a terminal gets a table, and a pipe or a file gets JSON."),
]


@dataclass(frozen=True)
class Output:
    as_json: JsonOption = None
    output_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the JSON to this file.")] = None

    def emit(self, record: Mapping[str, Any], table: str) -> None:
        """Print one of the two forms of an answer."""
        as_json = not sys.stdout.isatty() if self.as_json is None else self.as_json
        text = json.dumps(_strict(record), indent=2, allow_nan=False) if as_json or self.output_file else ""
        if self.output_file is not None:
            files.write(self.output_file, f"{text}\n".encode())
        typer.echo(text if as_json else table)

    def answer(self, answer: Answer) -> None:
        """Print an answer, and exit if it is invalid."""
        self.emit(versioned(answer.record), answer.table)
        for warning in answer.warnings:
            messages.warn(warning)
        if not answer.record["valid"]:
            raise typer.Exit(messages.INVALID_FIT)


OutputOptions = Annotated[Output, Group(Output)]


def versioned(record: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **record}


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
