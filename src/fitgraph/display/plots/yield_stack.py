"""Draws one row of a workspace's bins: the samples and the data above, and their ratio or pulls below."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import frame_pulls
from fitgraph.display.plots.style import points, scaled, thick
from fitgraph.display.plots.yield_rows import Layer, Row
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls

_BAND: dict[str, Any] = {"fill": False, "hatch": "/////", "edgecolor": "0.3", "linewidth": 0}


def draw_samples(axes: Axes, row: Row, layers: Sequence[Layer]) -> list[Any]:
    """The handles of the data, the total, its band and each layer. Negative contents are stacked downwards."""
    above, below, stack = np.zeros(len(row.total)), np.zeros(len(row.total)), []
    for contents, layer in zip(row.scale * row.layers, layers, strict=True):
        look: dict[str, Any] = {"color": layer.colour}
        if layer.is_stacked:
            base = np.where(contents < 0, below, above)
            stack.append(axes.stairs(base + contents, row.edges, baseline=base, fill=True, linewidth=0, **look))
            above, below = above + np.maximum(contents, 0), below + np.minimum(contents, 0)
        else:
            # A white edge lets a line be seen against any layer.
            look["path_effects"] = [withStroke(linewidth=thick(3), foreground="white")]
            stack.append(axes.stairs(contents, row.edges, baseline=None, linewidth=thick(1.8), zorder=1.5, **look))
    heights, errors = row.scale * row.total, row.scale * np.nan_to_num(row.errors)
    total = axes.stairs(heights, row.edges, baseline=None, color="0.15", linewidth=thick(0.8))
    band = axes.stairs(heights + errors, row.edges, baseline=heights - errors, **_BAND)
    # Ticks that point inwards would be hidden by the stack.
    axes.set_axisbelow(False)
    data = _draw_points(axes, row, row.scale * row.observed, row.scale * poisson_errors(row.observed))
    return [data, total, band, *stack]


def _draw_points(axes: Axes, row: Row, y: Floats, errors: Floats | None = None) -> Any:
    return axes.errorbar(row.centres, y, errors, **points(3.5 if len(y) < 60 else 2.5))


def outline_of(row: Row) -> tuple[Floats, Floats]:
    """Points along the top of all that is drawn."""
    tops = np.fmax.reduce([row.observed + poisson_errors(row.observed)[1], row.total + row.errors, *row.layers])
    return np.concatenate([row.edges[:-1], row.edges[1:]]), np.tile(row.scale * tops, 2)


def scale_axes(axes: Axes, row: Row, layers: Sequence[Layer], log: bool) -> None:
    """The limits follow the data, the total and any lines, since a sample or a band can span many more decades."""
    lines = [contents for contents, layer in zip(row.layers, layers, strict=True) if not layer.is_stacked]
    tops = np.fmax.reduce([row.observed + poisson_errors(row.observed)[1], row.total, *lines])
    highest = float((row.scale * tops).max())
    if log:
        heights = np.concatenate([(row.scale * row.observed)[row.observed >= 1], row.scale * row.total])
        axes.set_yscale("log")
        axes.set_ylim(max(0.05 * heights[heights > 0].min(initial=highest), min(1e-3, 1e-4 * highest)), 2.5 * highest)
    else:
        reach = float(np.fmax.reduce(row.scale * (row.total + row.errors), initial=highest))
        lowest = float(np.minimum(row.scale * row.layers, 0).sum(axis=0).min())
        axes.set_ylim(1.1 * lowest, 1.08 * min(reach, 2 * highest))


def draw_ratio(axes: Axes, row: Row, label: str) -> None:
    total = np.where(row.total > 0, row.total, np.nan)
    ratio, spread = row.observed / total, np.nan_to_num(row.errors / total)
    errors = poisson_errors(row.observed) / total
    axes.stairs(1 + spread, row.edges, baseline=1 - spread, **_BAND)
    axes.axhline(1, color="0.15", linewidth=thick(0.8))
    _draw_points(axes, row, ratio, errors)
    reach = 1.15 * min(float(np.fmax.reduce(abs(ratio - 1) + errors[1], initial=0.02)), 1.3)
    axes.set_ylim(max(1 - reach, -0.1), 1 + reach)
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    beyond = row.centres[ratio > 1 + reach]
    axes.plot(beyond, np.full(len(beyond), 1 + 0.9 * reach), "^", color="black", markersize=scaled(4))
    axes.set_ylabel(label, loc="center")


def draw_pulls(axes: Axes, row: Row) -> None:
    pulls = poisson_pulls(row.observed, row.total)
    frame_pulls(axes, pulls)
    _draw_points(axes, row, pulls)
