"""`merge`: one workspace from several, in any formats."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.hs3.workspace import HS3Workspace
from fitgraph.formats.loading import load
from fitgraph.likelihood.histfactory.merging import Input, merged
from fitgraph.likelihood.histfactory.workspace import Workspace


def merge(
    workspaces: Mapping[str, Any] | Sequence[Any],
    /,
    *,
    poi: Any = None,
    mass: float | str | None = None,
    keywords: Mapping[str, Any] | None = None,
) -> Workspace:
    """Merge pyhf workspaces, HS3 files and datacards into one workspace, with parameters shared by name.

    Each constraint counts once, and each channel keeps its own interpolation.

    Args:
        workspaces: Each is what `fg.load` returns, or a path. The keys of a mapping are prefixes of the channels'
            names, so that "SR" under "y17" becomes "y17_SR". In a list, the channels keep their names.
        poi: The parameter of interest, by default that of the first workspace that has one.
        mass: `$MASS`, for the datacards that are given as paths.
        keywords: The other `$WORD`s in those cards.

    Example:
        both = fg.merge({"y17": "card_2017.txt", "y18": fg.load("card_2018.txt", freeze="lumi_2018")})
        limit = fg.upper_limit(both.nll(), both.poi)
    """
    if isinstance(workspaces, Mapping):
        given = list(workspaces.items())
    elif isinstance(workspaces, list | tuple):
        given = [("", each) for each in workspaces]
    else:
        raise InputError(
            f"merge takes a list of workspaces, or a mapping from prefixes to them, not {workspaces!r:.60}."
        )
    if not given:
        raise InputError("There are no workspaces to merge.")
    inputs = []
    for number, (prefix, source) in enumerate(given, 1):
        if not isinstance(prefix, str):
            raise InputError(f"A prefix of channel names must be a string, not {prefix!r:.60}.")
        is_path = isinstance(source, str | os.PathLike)
        label = f"'{prefix or source}'" if prefix or is_path else f"workspace {number}"
        inputs.append(Input(label, prefix, opened(source, label, mass, keywords)._contents))
    return Workspace._of(merged(inputs, getattr(poi, "name", poi)))


def opened(source: Any, label: str, mass: Any, keywords: Any) -> Workspace | HS3Workspace:
    if isinstance(source, str | os.PathLike | Mapping):
        source = load(source, mass=mass, keywords=keywords) if is_datacard(source) else load(source)
    if not isinstance(source, Workspace | HS3Workspace):
        raise InputError(f"Only workspaces can be merged, and {label} is a {type(source).__name__}. Losses add with +.")
    return source
