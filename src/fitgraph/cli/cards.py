"""The options for Combine datacards, which every command for workspaces takes."""

from typing import Annotated, Any

import typer

from fitgraph.cli.assignments import assignments
from fitgraph.cli.groups import Group
from fitgraph.formats.datacard.options import CardOptions


def _repeatable(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"For a datacard: {text}. Repeatable.")


def _gathered(
    mass: Annotated[float | None, typer.Option("--mass", "-m", metavar="VALUE", help="For a datacard: $MASS.")] = None,
    keyword: Annotated[list[str] | None, _repeatable("WORD=VALUE", "what $WORD stands for")] = None,
    strength: Annotated[
        list[str] | None, _repeatable("[NAME=]PROCESS,...", "a signal strength for these processes, in place of r")
    ] = None,
    mask: Annotated[
        list[str] | None, typer.Option(metavar="CHANNEL", help="Leave this channel out of the fit. Repeatable.")
    ] = None,
    freeze: Annotated[list[str] | None, _repeatable("NAME", "hold this group or parameter at its start")] = None,
) -> CardOptions | None:
    """None if none is given."""
    named = [text if "=" in text else f"r_{text}={text}" for text in strength or []]
    strengths = assignments("--strength", named, lambda text: filled(text).split(","), "PROCESS or NAME=PROCESS,...")
    keywords = assignments("--keyword", keyword, filled, "WORD=VALUE")
    options = CardOptions(mass=mass, keywords=keywords, strengths=strengths, mask=mask, freeze=freeze)
    return options if mass is not None or any(options.values()) else None


def filled(text: str) -> str:
    if not text:
        raise ValueError(text)
    return text


Card = Annotated[CardOptions | None, Group(_gathered)]
