"""Draws the observed contour of exclusion over the expected band."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation

from fitgraph.display.plots.figures import (
    GREEN,
    VERMILION,
    YELLOW,
    finish,
    label,
    legend,
    new_figure,
)

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.exclusion import Exclusion


def plot_exclusion(
    exclusion: Exclusion,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """Each signal point is marked, so that it is plain where the contours rest on few."""
    figure = new_figure(6.4, 5.2)
    axes = figure.add_subplot()
    # Each region covers most of the one before, which leaves the bands between them.
    for sigmas, colour in (-2, YELLOW), (-1, GREEN), (1, YELLOW), (2, "white"):
        points, triangles, heights = exclusion._surface(sigmas)
        if len(triangles) and heights.max() > 0:
            axes.tricontourf(
                Triangulation(points[:, 0], points[:, 1], triangles),
                heights,
                levels=[0, heights.max() + 1],
                colors=[colour],
            )
    entries: list[tuple[Any, str]] = []
    for which, style, words in (None, "-", "Observed"), (0, "--", "Expected"):
        for line in exclusion.contour(which):
            axes.plot(*line.T, style, color="black", linewidth=1.6)
        entries.append((Line2D([], [], color="black", ls=style), f"{words}, {100 * exclusion.level:g}% CL"))
    entries += [(Patch(color=GREEN), "Expected ±1σ"), (Patch(color=YELLOW), "Expected ±2σ")]
    x, y = (exclusion.coordinates[key] for key in exclusion.axes)
    for chosen, marker, colour, words in (
        (exclusion.observed < 1 - exclusion.level, ".", "0.25", "Excluded"),
        (exclusion.observed >= 1 - exclusion.level, "+", "0.55", "Not excluded"),
        (np.isnan(exclusion.observed), "x", VERMILION, "Not valid"),
    ):
        if chosen.any():
            entries.append((axes.plot(x[chosen], y[chosen], marker, color=colour, markersize=4)[0], words))
    axes.use_sticky_edges = False
    axes.set_xlabel(label(exclusion.axes[0]) if xlabel is None else xlabel)
    axes.set_ylabel(label(exclusion.axes[1]) if ylabel is None else ylabel)
    legend(axes, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return finish(figure, path, title, exclusion.valid)
