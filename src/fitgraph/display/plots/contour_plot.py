"""Draws the profile's contours in two parameters."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import BLUE, finish, legend, new_figure, parameter_label
from fitgraph.errors import InputError
from fitgraph.model.variables import number

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


def plot_contours(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Sequence[Any] | None = None,
    levels: Sequence[float] | float = (0.68, 0.95),
    points: int = 60,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """`parameters` is a pair, and may be left out if only two are free."""
    pair = [name for name in result.names if name not in result.fixed] if parameters is None else parameters
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError("A contour is drawn for two parameters. Name them, as in parameters=('mean', 'sigma').")
    listed = levels if np.iterable(levels) else [levels]
    rising = sorted({number(level, "Each level") for level in listed})
    names = [result.names[result._problem.index(each)] for each in pair]
    figure = new_figure(6.4, 4.8)
    axes = figure.add_subplot()
    (best,) = axes.plot(*(result.values[name] for name in names), "x", color="black", zorder=3)
    entries: list[tuple[Any, str]] = [(best, "Best fit")]
    for depth, level in enumerate(rising):
        # Opaque, so that each region has the colour of its entry in the legend.
        colour = tuple(1 - 0.5 / 2.2**depth * (1 - each) for each in to_rgba(BLUE)[:3])
        x, y = result.contour(names[0], names[1], level, points=points).T
        (region,) = axes.fill(x, y, facecolor=colour, edgecolor=BLUE, linewidth=1.3, zorder=2 - depth / len(rising))
        entries.append((region, f"{100 * level:.4g}%"))
    axes.set_xlabel(parameter_label(names[0], result.blind, xlabel))
    axes.set_ylabel(parameter_label(names[1], result.blind, ylabel))
    axes.margins(0.12)
    legend(axes, entries, loc="best")
    return finish(figure, path, title, result.valid)
