"""The options that a datacard is opened with. Other formats import this without the reader."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import matching
from fitgraph.model.variables import Parameter, unknown_name

Names = str | Sequence[str]
CARD_ONLY = "A datacard takes mass, keywords, strengths, scale, parameters, physics, physics_options, mask and freeze."


class CardOptions(TypedDict, total=False):
    mass: float | str | None
    keywords: Mapping[str, Any] | None
    strengths: Mapping[str, Names] | Names | None
    scale: Mapping[str, Any] | None
    parameters: Sequence[Parameter] | None
    physics: str | None
    physics_options: Names | None
    mask: Names | None
    freeze: Names | None


def listed(names: Any) -> list[str]:
    found = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"Expected a name or a list of names, and got {names!r:.60}.")
    return found


def chosen(patterns: Names, names: Collection[str], kind: str) -> set[str]:
    found: set[str] = set()
    for pattern in listed(patterns):
        if not (matches := matching(pattern, names)):
            raise unknown_name(pattern, names, kind)
        found.update(matches)
    return found
