"""`fitgraph merge`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgraph._iterables import first_of
from fitgraph.cli import options
from fitgraph.cli.assignments import assignments
from fitgraph.cli.cards import filled
from fitgraph.cli.commands.convert import save_whole
from fitgraph.cli.source import Choices, Patching, Source
from fitgraph.errors import InputError
from fitgraph.formats import merging
from fitgraph.likelihood.histfactory.merging import Input, merged
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.model.variables import unknown_name


def merge(
    *,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[PREFIX=]FILE...", help="Workspaces in any format. A prefix goes before its channels' names."
        ),
    ],
    output_file: Annotated[Path, typer.Option("--output-file", "-o", metavar="FILE", help="A .json or .json.gz file.")],
    poi: options.Poi = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PREFIX:]OLD=NEW", help="Rename a parameter before the merge, in one file or in all. Repeatable."
        ),
    ] = None,
    mass: Annotated[float | None, typer.Option("--mass", "-m", metavar="VALUE", help="For datacards: $MASS.")] = None,
    keyword: Annotated[
        list[str] | None, typer.Option(metavar="WORD=VALUE", help="For datacards: what $WORD stands for. Repeatable.")
    ] = None,
) -> None:
    """Merge workspaces and datacards into one file, with parameters shared by name."""
    keywords = assignments("--keyword", keyword, filled, "WORD=VALUE")
    renames = assignments("--rename", rename, filled, "OLD=NEW or PREFIX:OLD=NEW")
    inputs, known = [], list[str]()
    for prefix, file in map(_split, files):
        Source(file, Patching(), Choices()).protect(output_file)
        workspace = merging.opened(file, label := f"'{file}'", mass, keywords)
        own = {}
        for name in _parameters(workspace) if renames else ():
            known += (keys := [name, f"{prefix}:{name}"])
            for key in (key for key in keys if key in renames):
                own[name] = renames[key]
        inputs.append(Input(label, prefix, (workspace.rename(modifiers=own) if own else workspace)._contents))
    if (missing := first_of(key for key in renames if key not in known)) is not None:
        alike = dict.fromkeys(key for key in known if (":" in key) == (":" in missing))
        raise InputError(f"In --rename: {unknown_name(missing, alike)}")
    save_whole(Workspace._of(merged(inputs, poi)), output_file, None)


def _split(word: str) -> tuple[str, str]:
    """A file may have = in its own name."""
    prefix, sign, file = word.partition("=")
    return (prefix, file) if sign and not os.path.exists(word) else ("", word)


def _parameters(workspace: Any) -> list[str]:
    contents = workspace._contents
    return [*contents.sets, *contents.formulas, *contents.other_parameters()]
