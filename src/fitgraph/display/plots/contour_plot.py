"""Draws the profile's contours in two parameters."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    plot,
)
from fitgraph.display.plots.style import (
    cross,
    main_colour,
    thick,
    tint,
)
from fitgraph.errors import InputError
from fitgraph.model.variables import number

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


@plot
def plot_contours(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Sequence[Any] | None = None,
    levels: Sequence[float] | float = (0.68, 0.95),
    points: int = 60,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """`parameters` is a pair, and may be left out if only two are free."""
    pair = [name for name in result.names if name not in result.fixed] if parameters is None else parameters
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError("A contour is drawn for two parameters. Name them, as in parameters=('mean', 'sigma').")
    listed = levels if np.iterable(levels) else [levels]
    rising = sorted({number(level, "Each level") for level in listed})
    names = [result.names[result._problem.index(each)] for each in pair]
    canvas = Canvas(look, result.loss._table.captions(), result.blind)
    canvas.know(result.names)
    axes = canvas.axes()
    (best,) = axes.plot(*(result.values[name] for name in names), zorder=3, **cross())
    canvas.record("contour", "best", x=result.values[names[0]], y=result.values[names[1]])
    outline = np.empty((2, 0))
    entries: list[tuple[Any, str]] = [(best, "Best fit")]
    for depth, level in enumerate(rising):
        # Opaque, so that each region has the colour of its entry in the legend.
        colour = tint(main_colour(), 1 - 0.5 / 2.2**depth)
        x, y = outline = result.contour(names[0], names[1], level, points=points).T
        (region,) = axes.fill(
            x, y, facecolor=colour, edgecolor=main_colour(), linewidth=thick(1.3), zorder=2 - depth / len(rising)
        )
        entries.append((region, f"{100 * level:.4g}%"))
        canvas.record("contour", entries[-1][1], x=x, y=y)
    canvas.label_axes(axes, names, xlabel, ylabel, "")
    axes.margins(0.12)
    canvas.legend(axes, entries, *outline)
    return canvas.finish(path, result.valid)
