"""`Datacard`: the name under which the API reference lists what a card loads as."""

from __future__ import annotations

from fitgraph.likelihood.histfactory.workspace import Workspace


class Datacard(Workspace):
    """`groups` has the names of the parameters in each group."""

    groups: dict[str, tuple[str, ...]]
