"""`fitgraph convert`."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

from fitgraph.cli import messages, options
from fitgraph.cli.cards import Card
from fitgraph.cli.source import Choices, PatchingOptions, Source
from fitgraph.errors import InputError, LossyWarning
from fitgraph.formats.saving import save
from fitgraph.likelihood.histfactory.workspace import Workspace


def convert(
    *,
    file: Annotated[str, typer.Argument(metavar="IN", help="A workspace in any format, or - for standard input.")],
    output_file: Annotated[Path, typer.Argument(metavar="OUT", help="A .json or .json.gz file.")],
    format: Annotated[
        Literal["hs3", "pyhf", "fitgraph"] | None,
        typer.Option(help="By default pyhf for pyhf JSON and XML, hs3 for HS3 and ROOT files, and otherwise fitgraph."),
    ] = None,
    patching: PatchingOptions,
    measurement: Annotated[str | None, typer.Option(metavar="NAME", help="Keep only this one.")] = None,
    poi: options.Poi = None,
    interpolation: options.Interpolation = None,
    snapshot: options.Snapshot = None,
    card: Card = None,
) -> None:
    """Write a workspace in another format, unless that would lose part of it."""
    source = Source(file, patching, Choices(measurement, card, poi, interpolation, snapshot))
    source.protect(output_file)
    workspace = source.load()
    if measurement is not None and isinstance(workspace, Workspace):
        workspace = workspace.prune(measurements=[m.name for m in workspace.measurements if m.name != measurement])
    if poi is not None and isinstance(workspace, Workspace):
        workspace._check_poi()
    save_whole(workspace, output_file, format)


def save_whole(workspace: Workspace, output_file: Path, format: str | None) -> None:
    """Refuse to write a file that would lack part of the workspace."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", LossyWarning)
        try:
            save(workspace, output_file, format)
        except LossyWarning as lost:
            raise InputError(f"Nothing was written, since part of the workspace would be lost. {lost}") from None
    messages.note(f"Wrote {output_file.expanduser().resolve()}")
