"""`fitgraph draw`."""

from pathlib import Path
from typing import Annotated

import typer

from fitgraph.cli import options
from fitgraph.cli.cards import Card
from fitgraph.cli.source import Choices, PatchingOptions, Source
from fitgraph.display.diagrams import drawing
from fitgraph.errors import InputError
from fitgraph.formats.loading import is_graph, load
from fitgraph.inference.fit.summary import Summary


def draw(
    *,
    file: Annotated[
        str, typer.Argument(metavar="[FILE]", help="A workspace or a saved graph. By default, a piped workspace.")
    ] = "-",
    patching: PatchingOptions,
    measurement: options.Measurement = None,
    card: Card = None,
    output_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .svg, .dot or .gv file. By default, SVG is printed.")
    ] = None,
) -> None:
    """Draw a workspace's channels and samples, or a graph's operations."""
    source = Source(file, patching, Choices(measurement, card))
    source.protect(output_file)
    if is_graph(file) and (patching.patch or patching.patchset or measurement):
        raise InputError(f"'{file}' is a graph, which takes no --patch, --patchset, --name or --measurement.")
    subject = load(file) if is_graph(file) else source.load()
    if isinstance(subject, Summary):
        raise InputError(f"'{file}' is a saved result, which has no model to draw.")
    picture = drawing.draw(subject, output_file)
    if output_file is None:
        typer.echo(picture.svg.encode(), nl=False)
