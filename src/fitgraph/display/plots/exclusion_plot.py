"""Draws the observed contour of exclusion over the expected band."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    plot,
)
from fitgraph.display.plots.style import (
    GREEN,
    VERMILION,
    YELLOW,
    scaled,
    thick,
)

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.exclusion import Exclusion


@plot
def plot_exclusion(
    exclusion: Exclusion,
    path: str | os.PathLike[str] | None = None,
    *,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Each signal point is marked, so that it is plain where the contours rest on few."""
    canvas = Canvas(look)
    axes = canvas.axes()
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
            axes.plot(*line.T, style, color="black", linewidth=thick(1.6))
        entries.append(
            (Line2D([], [], color="black", ls=style, linewidth=thick(1.6)), f"{words}, {100 * exclusion.level:g}% CL")
        )
    entries += [(Patch(color=GREEN), "Expected ±1σ"), (Patch(color=YELLOW), "Expected ±2σ")]
    x, y = (exclusion.coordinates[key] for key in exclusion.axes)
    for chosen, marker, colour, words in (
        (exclusion.observed < 1 - exclusion.level, ".", "0.25", "Excluded"),
        (exclusion.observed >= 1 - exclusion.level, "+", "0.55", "Not excluded"),
        (np.isnan(exclusion.observed), "x", VERMILION, "Not valid"),
    ):
        if chosen.any():
            entries.append((axes.plot(x[chosen], y[chosen], marker, color=colour, markersize=scaled(4))[0], words))
    axes.use_sticky_edges = False
    axes.margins(0.04)
    canvas.label_axes(axes, exclusion.axes, xlabel, ylabel, "")
    canvas.legend(axes, entries, x, y)
    canvas.record("exclusion", "points", x=x, y=y, observed=exclusion.observed)
    for band, series in (None, "observed"), (0, "expected"), *((n, f"expected {n:+}σ") for n in (-2, -1, 1, 2)):
        lines = exclusion.contour(band)
        along = np.concatenate([np.empty((0, 2)), *lines])
        pieces = np.repeat(np.arange(len(lines)), np.array([len(line) for line in lines], int))
        canvas.record("exclusion", series, x=along[:, 0], y=along[:, 1], piece=pieces)
    return canvas.finish(path, exclusion.valid)
