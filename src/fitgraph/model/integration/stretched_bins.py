"""A change of variable within each bin, so that steps and kinks that move lie on the edges of fixed panels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import INPUT, Node, placeholder, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import gather
from fitgraph.model.integration.adaptive import breakpoints_on_slice
from fitgraph.model.integration.change_of_variables import with_fixed_edges
from fitgraph.model.observable_leaves import POINTS, along, column, in_columns, with_columns
from fitgraph.model.variables import Observable


class Stretched(NamedTuple):
    """Along each axis in `panel_edges`, the column runs from k to k + 1 over bin k."""

    heights: Node
    panel_edges: dict[str, Floats]


def stretched(heights: Node, observables: Sequence[Observable], edges: Mapping[str, Floats]) -> Stretched:
    """With the same integral over each bin. An edge may move with the parameters, or with the other observables."""
    panel_edges, original = {}, heights
    for x in observables:
        own, line = edges[x.name], along(original, x)
        if with_fixed_edges(line, own[0], own[-1]) is line:
            continue
        # Every bin is mapped onto [0, 1]. Widths are in units of the axis, as corners are sought at that scale.
        low, width, span = placeholder(object()), placeholder(object()), own[-1] - own[0]
        (in_bin,) = substitute([along(heights, x)], {POINTS: low + (table(span) * width) * POINTS})
        if (fixed := with_fixed_edges(in_bin, 0.0, 1.0)) is in_bin:
            continue
        leaves = [each for each in toposort([fixed]) if each.op is INPUT and each is not POINTS]
        with np.errstate(all="ignore"):
            marks = breakpoints_on_slice(fixed, 0.0, 1.0, dict.fromkeys(leaves, 1.0))
        cuts = [0.0, *(mark.position for mark in marks if mark.switch is None and mark.is_sharp)]
        panel_edges[x.name] = np.append(np.add.outer(np.arange(len(own) - 1), cuts), len(own) - 1)
        number = bin_number(column(x), len(own) - 1)
        lows, widths = gather(table(own[:-1]), number), gather(table(np.diff(own) / span), number)
        (heights,) = substitute([in_columns(fixed)], {POINTS: column(x) - cast(number, "float64")})
        heights = with_columns([heights], {low: lows, width: widths})[0] * (table(span) * widths)
    return Stretched(heights, panel_edges)


def bin_number(points: Node, count: int) -> Node:
    """The whole part, as an index that is in range at any point that a search for corners may try."""
    return cast(ops.minimum(ops.maximum(points, 0.0), table(count - 1.0)), "int64")
