"""The options of every fit: --start, --fix, --bounds, --device, --restarts and --blind."""

from dataclasses import dataclass, field
from typing import Annotated

import typer

from fitgraph._iterables import first_of
from fitgraph.cli import messages
from fitgraph.cli.assignments import assignments, finite, interval
from fitgraph.cli.blinding import Blinding, BlindingOptions
from fitgraph.cli.groups import Group
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError


@dataclass(frozen=True)
class Settings:
    """What the user said about parameters, and how to fit them."""

    start: dict[str, float] = field(default_factory=dict)
    fixed: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    device: str = "cpu"
    restarts: int = 0
    blind: Blinding | None = None

    @property
    def names(self) -> list[str]:
        return [*self.start, *self.fixed, *self.bounds]


def _parsed(
    start: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Start a parameter here. Repeatable.")
    ] = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a parameter here. Repeatable.")
    ] = None,
    bounds: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW:HIGH", help="Bound a parameter; an empty side is open. Repeatable."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, or cuda:1 and so on.")] = "cpu",
    restarts: Annotated[
        int, typer.Option(min=0, metavar="N", help="Look for a lower minimum from N random starts.")
    ] = 0,
    backend: Annotated[str | None, typer.Option(metavar="NAME", help="Accepted as in pyhf, and not needed.")] = None,
    optimizer: Annotated[str | None, typer.Option(metavar="NAME", help="Accepted as in pyhf, and not needed.")] = None,
    *,
    blind: BlindingOptions,
) -> Settings:
    if backend or optimizer:
        messages.note("--backend and --optimizer only tune pyhf, and have no effect.")
    settings = Settings(
        assignments("--start", start, finite, "NAME=VALUE, such as mean=91.2"),
        assignments("--fix", fix, finite, "NAME=VALUE, such as width=2.5"),
        assignments("--bounds", bounds, interval, "NAME=LOW:HIGH with LOW below HIGH, such as mean=85:95"),
        checked_device(device),
        restarts,
        blind,
    )
    if (name := first_of(settings.start.keys() & settings.fixed.keys())) is not None:
        raise InputError(f"'{name}' is given to both --start and --fix. Keep one.")
    return settings


SettingsOptions = Annotated[Settings, Group(_parsed)]
