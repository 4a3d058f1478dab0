"""`fitgraph prune`, `rename` and `patchset`, spelt as pyhf's."""

import argparse
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fitgraph.cli import options
from fitgraph.cli.commands.convert import save_whole
from fitgraph.cli.source import Choices, Patching, Source
from fitgraph.errors import InputError
from fitgraph.files import write
from fitgraph.formats.conversion import document_in
from fitgraph.formats.histfactory.patchsets import load_patchset

OutputFile = Annotated[
    Path | None, typer.Option("--output-file", "-o", metavar="FILE", help="By default, standard output.")
]
Names = list[str] | None


def _removed(*spellings: str) -> Any:
    return typer.Option(*spellings, metavar="NAME", help="Remove this one. Repeatable.")


def _loaded(workspace: str, output_file: Path | None, patching: Patching | None = None) -> Any:
    source = Source(workspace, patching or Patching(), Choices())
    source.protect(output_file)
    return source.load()


def _emit(workspace: Any, output_file: Path | None) -> None:
    if output_file:
        return save_whole(workspace, output_file, None)
    content, lost = document_in(workspace, None)
    if lost:
        raise InputError(f"Nothing was written, since part of the workspace would be lost. {lost[0]}")
    return typer.echo(json.dumps(content, indent=2, default=lambda each: each.item()))


def prune(
    *,
    workspace: options.Workspace = "-",
    channel: Annotated[Names, _removed("--channel", "-c")] = None,
    sample: Annotated[Names, _removed("--sample", "-s")] = None,
    modifier: Annotated[Names, _removed("--modifier", "-m")] = None,
    modifier_type: Annotated[Names, _removed("--modifier-type", "-t")] = None,
    measurement: Annotated[Names, _removed("--measurement")] = None,
    output_file: OutputFile = None,
) -> None:
    """Write a workspace without some of its parts."""
    names = {
        "channels": channel,
        "samples": sample,
        "modifiers": modifier,
        "modifier_types": modifier_type,
        "measurements": measurement,
    }
    _emit(_loaded(workspace, output_file).prune(**{key: each or () for key, each in names.items()}), output_file)


def rename(
    *, words: Annotated[Names, typer.Argument(metavar="[WORKSPACE] [-c|-s|-m|--measurement OLD NEW]...")] = None
) -> None:
    """Write a workspace with new names for some of its parts."""
    # Typer has no option that takes two words and is repeated.
    parser = argparse.ArgumentParser("fitgraph rename", description=rename.__doc__)
    parser.add_argument("workspace", nargs="?", default="-")
    parser.add_argument("--output-file", "-o", type=Path)
    kinds = {
        "channels": ["-c", "--channel"],
        "samples": ["-s", "--sample"],
        "modifiers": ["-m", "--modifier"],
        "measurements": ["--measurement"],
    }
    for kind, spellings in kinds.items():
        parser.add_argument(*spellings, dest=kind, nargs=2, metavar=("OLD", "NEW"), action="append", default=[])
    given = parser.parse_args(words or [])
    _emit(
        _loaded(given.workspace, given.output_file).rename(**{kind: dict(getattr(given, kind)) for kind in kinds}),
        given.output_file,
    )


def patchset(
    *,
    action: Annotated[
        Literal["inspect", "extract", "verify", "apply"], typer.Argument(metavar="inspect|extract|verify|apply")
    ],
    files: Annotated[list[str], typer.Argument(metavar="[BACKGROUND] PATCHSET", help="verify and apply take both.")],
    name: options.Name = None,
    output_file: OutputFile = None,
) -> None:
    """List a patchset's points, write one's patch, check the set against its background, or apply a point."""
    if len(files) != 1 + (action in ("verify", "apply")) or (name is None) != (action in ("inspect", "verify")):
        raise InputError(
            "Expected 'inspect PATCHSET', 'extract PATCHSET --name POINT', "
            "'verify BACKGROUND PATCHSET' or 'apply BACKGROUND PATCHSET --name POINT'."
        )
    if action == "apply":
        return _emit(_loaded(files[0], output_file, Patching(patchset=files[1], name=name)), output_file)
    if action == "verify":
        Source(files[0], Patching(patchset=files[1]), Choices()).points()
        return typer.echo("All good.")
    points = load_patchset(files[0])
    text = "\n".join(points) if name is None else json.dumps(points[name].operations, indent=2)
    if output_file is None:
        return typer.echo(text)
    Source(files[0], Patching(), Choices()).protect(output_file)
    return write(output_file, text.encode() + b"\n")
