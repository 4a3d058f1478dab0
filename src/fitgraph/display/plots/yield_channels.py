"""What a workspace knows of its channels besides their yields: the axes of their bins, and which samples are signal."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fitgraph.display.plots.figures import chosen_names
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.yields import ChannelYields
from fitgraph.likelihood.histfactory.axes import Axis
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.histfactory.terms import masked_in
from fitgraph.likelihood.loss import Loss
from fitgraph.model.data.columns import finite_floats

# With more channels than this, a panel for each makes a figure too large to read.
_MAX_PANELS = 12


def _templates(loss: Loss) -> Iterator[WorkspaceNLL]:
    return (term for term in (*loss._terms(), *masked_in(loss)) if isinstance(term, WorkspaceNLL))


def signals_in(loss: Loss) -> set[str]:
    return {name for term in _templates(loss) for name in term._signals()}


def chosen_channels(given: Any, known: Mapping[str, ChannelYields]) -> dict[str, ChannelYields]:
    """By names, or by wildcards such as "SR*"."""
    names = []
    for each in [given] if isinstance(given, str) else given:
        is_pattern = isinstance(each, str) and each not in known
        matches = [name for name in known if is_pattern and fnmatch.fnmatchcase(name, each)]
        names += matches or chosen_names([each], known, "channel")
    return {name: known[name] for name in names}


def axes_of(
    loss: Loss, shown: Mapping[str, ChannelYields], known: Mapping[str, ChannelYields], edges: Any
) -> dict[str, Axis] | None:
    """The axis of each channel that has one; or None if the channels are to lie side by side."""
    if edges is False:
        return None
    own = {name: axis for term in _templates(loss) for name, axis in term._channel_axes().items() if name in shown}
    if edges is None:
        return own if any(axis.size > 1 for axis in own.values()) and len(shown) <= _MAX_PANELS else None
    by_channel = {} if edges is True else edges if isinstance(edges, Mapping) else dict.fromkeys(shown, edges)
    for key, given in by_channel.items():
        (name,) = chosen_names([key], known, "channel")
        listed, size = finite_floats(given, f"The list of edges for '{name}'"), len(known[name].observed)
        if len(listed) != size + 1 or not (np.diff(listed) > 0).all():
            raise InputError(
                f"The channel '{name}' has {size} bins, so it needs {size + 1} rising edges: {given!r:.60}."
            )
        own[name] = own.get(name, Axis(size))._replace(edges=tuple(listed.tolist()))
    return own
