"""Draws a corner plot: each parameter's posterior, and that of each pair."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import (
    BLUE,
    chosen_names,
    finish,
    new_figure,
    parameter_label,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.bayes.posterior import Posterior

_DEFAULT_COUNT, _MAX_COUNT, _BINS = 6, 12, 40


def plot_posterior(
    posterior: Posterior,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Sequence[Any] | None = None,
    title: str | None = None,
) -> Figure:
    """The shading holds 68% of a parameter's draws, and the contours 68% and 95% of a pair's."""
    given = list(posterior.names[:_DEFAULT_COUNT]) if parameters is None else parameters
    if len(names := chosen_names(given, posterior.names, "free parameter")) > _MAX_COUNT:
        raise InputError(f"A corner plot takes at most {_MAX_COUNT} parameters, not {len(names)}.")
    size = max(1.7 * len(names) + 0.8, 4.8)
    figure, edges = new_figure(size, size), [_edges(posterior.draws[name]) for name in names]
    grid = figure.add_gridspec(len(names), len(names))
    for row, column in np.transpose(np.tril_indices(len(names))).tolist():
        axes, x, y = figure.add_subplot(grid[row, column]), names[column], names[row]
        if row == column:
            _draw_one(axes, posterior.draws[x], edges[row], posterior.interval(x, 0.68))
        else:
            _draw_pair(axes, posterior.draws[x], posterior.draws[y], [edges[column], edges[row]])
        axes.set_xlim(edges[column][0], edges[column][-1])
        axes.xaxis.set_major_locator(MaxNLocator(3 if len(names) > 1 else 6, prune="both"))
        axes.tick_params(labelbottom=row == len(names) - 1, labelleft=column == 0, labelsize="small")
        axes.set_xlabel(parameter_label(x, posterior.blind, None) if row == len(names) - 1 else "", size="small")
        axes.set_ylabel(parameter_label(y, posterior.blind, None) if column == 0 < row else "", size="small")
    return finish(figure, path, title, posterior.valid)


def _edges(draws: Floats) -> Floats:
    return np.histogram_bin_edges(draws, _BINS, tuple(np.quantile(draws, [0.0005, 0.9995])))


def _draw_one(axes: Axes, draws: Floats, edges: Floats, interval: tuple[float, float]) -> None:
    axes.stairs(np.histogram(draws, edges)[0], edges, color=BLUE, linewidth=1.4)
    axes.axvspan(*interval, color=BLUE, alpha=0.15, linewidth=0)
    axes.set_yticks([])


def _draw_pair(axes: Axes, x: Floats, y: Floats, edges: Sequence[Floats]) -> None:
    from scipy.ndimage import gaussian_filter

    heights = gaussian_filter(np.histogram2d(x, y, edges)[0], 0.8)
    falling = np.sort(heights, axis=None)[::-1]
    places = np.minimum(np.cumsum(falling).searchsorted(len(x) * np.array([0.95, 0.68])), falling.size - 1)
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    for level, alpha in zip(falling[places], (0.25, 0.5), strict=True):
        axes.contourf(*middles, heights.T, [level, falling[0] + 1], colors=[BLUE], alpha=alpha)
    axes.set_ylim(edges[1][0], edges[1][-1])
    axes.yaxis.set_major_locator(MaxNLocator(3, prune="both"))
