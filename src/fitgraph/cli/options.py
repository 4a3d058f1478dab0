"""The options that the commands for workspaces share. Where the job is the same, they are spelt as pyhf's."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fitgraph.errors import InputError


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"--level must be between 0 and 1, such as 0.95, not {level:g}.")


Workspace = Annotated[
    str,
    typer.Argument(
        metavar="[WORKSPACE]",
        help="pyhf or HS3 JSON, XML, a HEPData archive, a ROOT file or a datacard. By default, standard input.",
    ),
]
Patch = Annotated[list[str] | None, typer.Option("--patch", "-p", metavar="FILE", help="A JSON patch. Repeatable.")]
Patchset = Annotated[str | None, typer.Option(metavar="FILE", help="A patchset, or a HEPData archive that has one.")]
Name = Annotated[str | None, typer.Option(metavar="POINT", help="The point of the patchset to use.")]
Measurement = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default, the first. For HS3 or a ROOT file, also PDF:DATA.")
]
Snapshot = Annotated[str | None, typer.Option(metavar="NAME", help="Start at this snapshot of a RooWorkspace.")]
Poi = Annotated[
    str | None, typer.Option(metavar="NAME", help="The parameter of interest, in place of the measurement's.")
]
Interpolation = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="code1 or code4 for normsys; code0, code2 or code4p for histosys. Repeatable."),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Use N processes of one thread. By default, every core is used.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster: tcp://host:8786.")]
Checkpoint = Annotated[Path | None, typer.Option(metavar="FILE", help="Keep finished work here, and resume from it.")]
Level = Annotated[float, typer.Option(metavar="CL", help="The confidence level.")]
TestStat = Annotated[Literal["qtilde", "q"], typer.Option(help="The test statistic.")]
Minimizer = Annotated[Literal["newton", "minuit", "scipy"], typer.Option(help="For the final fit.")]
Toys = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Use N toys for each hypothesis, not the asymptotic formulae.")
]
Seed = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="The seed of the toys. By default a new one, which is reported.")
]
