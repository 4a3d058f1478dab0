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

    Parameters
    ----------
    workspaces : list or dict
        Each is what `load` returns, or a path. The keys of a dict are prefixes of the channels' names, so that "SR"
        under "y17" becomes "y17_SR". In a list, the channels keep their names.
    poi : str or Parameter, optional
        The parameter of interest, by default that of the first workspace that has one.
    mass : float or str, optional
        The value of `$MASS`, for the datacards that are given as paths.
    keywords : dict, optional
        The values of the other `$WORD` placeholders in those cards.

    Returns
    -------
    Workspace
        The combination.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
    >>> both = fg.merge({"y17": workspace, "y18": workspace})
    >>> [channel.name for channel in both.channels], both.nll().names
    (['y17_SR', 'y18_SR'], ('mu', 'rate'))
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
