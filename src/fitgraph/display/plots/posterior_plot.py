"""Draws a corner plot: each parameter's posterior, and that of each pair."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    chosen_names,
    plot,
)
from fitgraph.display.plots.style import (
    main_colour,
    scaled,
    thick,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.bayes.posterior import Posterior

_DEFAULT_COUNT, _MAX_COUNT, _BINS = 6, 12, 40


@plot
def plot_posterior(
    posterior: Posterior,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Sequence[Any] | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The shading holds 68% of a parameter's draws, and the contours 68% and 95% of a pair's."""
    given = list(posterior.names[:_DEFAULT_COUNT]) if parameters is None else parameters
    if len(names := chosen_names(given, posterior.names, "free parameter")) > _MAX_COUNT:
        raise InputError(f"A corner plot takes at most {_MAX_COUNT} parameters, not {len(names)}.")
    canvas, edges = Canvas(look, captions_of(posterior), posterior.blind), [_edges(posterior.draws[n]) for n in names]
    size, cells = scaled(max(1.7 * len(names) + 0.8, 4.8)), [(i, j) for i in range(len(names)) for j in range(i + 1)]
    if isinstance(canvas.ax, np.ndarray) and canvas.ax.shape == (len(names), len(names)):
        canvas.ax = [canvas.ax[cell] for cell in cells]
    places = canvas.panels(cells, (size, size), advice="A square array of axes will also do.")
    canvas.headed = canvas.headed[:1]
    for (row, column), (axes, _) in zip(cells, places, strict=True):
        x, y = names[column], names[row]
        if row == column:
            counts, (lower, upper) = np.histogram(posterior.draws[x], edges[row])[0], posterior.interval(x, 0.68)
            _draw_one(axes, counts, edges[row], (lower, upper))
            canvas.record(x, "histogram", x_low=edges[row][:-1], x_high=edges[row][1:], y=counts)
            canvas.record(x, "interval", lower=lower, upper=upper, level=0.68)
        else:
            _draw_pair(axes, posterior.draws[x], posterior.draws[y], [edges[column], edges[row]])
            canvas.record(f"{x}, {y}", "draws", x=np.ravel(posterior.draws[x]), y=np.ravel(posterior.draws[y]))
        axes.set_xlim(edges[column][0], edges[column][-1])
        axes.xaxis.set_major_locator(MaxNLocator(3 if len(names) > 1 else 6, prune="both"))
        axes.tick_params(labelbottom=row == len(names) - 1, labelleft=column == 0, labelsize=scaled(8.5))
        axes.set_xlabel(canvas.axis_label(x) if row == len(names) - 1 else "", size=scaled(8.5))
        axes.set_ylabel(canvas.axis_label(y) if column == 0 < row else "", size=scaled(8.5))
    return canvas.finish(path, posterior.valid)


def _edges(draws: Floats) -> Floats:
    return np.histogram_bin_edges(draws, _BINS, tuple(np.quantile(draws, [0.0005, 0.9995])))


def _draw_one(axes: Axes, counts: Any, edges: Floats, interval: tuple[float, float]) -> None:
    axes.stairs(counts, edges, color=main_colour(), linewidth=thick(1.4))
    axes.axvspan(*interval, color=main_colour(), alpha=0.15, linewidth=0)
    axes.set(yticks=[], ylim=(0, 1.08 * max(counts.max(), 1)))


def _draw_pair(axes: Axes, x: Floats, y: Floats, edges: Sequence[Floats]) -> None:
    from scipy.ndimage import gaussian_filter

    heights = gaussian_filter(np.histogram2d(x, y, edges)[0], 0.8)
    falling = np.sort(heights, axis=None)[::-1]
    places = np.minimum(np.cumsum(falling).searchsorted(len(x) * np.array([0.95, 0.68])), falling.size - 1)
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    for level, alpha in zip(falling[places], (0.25, 0.5), strict=True):
        axes.contourf(*middles, heights.T, [level, falling[0] + 1], colors=[main_colour()], alpha=alpha)
    axes.set_ylim(edges[1][0], edges[1][-1])
    axes.yaxis.set_major_locator(MaxNLocator(3, prune="both"))
