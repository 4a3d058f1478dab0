"""Draws the local significance over the range of a search."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    BLUE,
    VERMILION,
    finish,
    label_axes,
    legend,
    new_figure,
)
from fitgraph.inference.hypothesis.asymptotics import tail

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.search import Search

_SMALLEST = 1e-300


def plot_search(
    search: Search,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """In one parameter the local p-value, and in two a map of the local significance."""
    figure = new_figure(6.4, 4.8)
    axes = figure.add_subplot()
    mark = (_draw_curve if len(search.names) == 1 else _draw_map)(axes, search)
    label_axes(axes, search.names, search.blind, xlabel, ylabel, "Local p-value")
    words = f"Largest excess: {search.local_z:.2f}σ local, {search.z:.2f}σ global"
    legend(figure, [(mark, words)], loc="outside upper center" if title is None else "outside lower center")
    return finish(figure, path, title, search.valid)


def _draw_curve(axes: Axes, search: Search) -> Any:
    best, lowest = search.best[search.names[0]], max(search.local_p_value, _SMALLEST)
    x, y = np.append(search.points, best), np.append(np.maximum(search.local_p_values, _SMALLEST), lowest)
    axes.plot(np.sort(x), y[x.argsort()], color="black", linewidth=1.5)
    axes.set(yscale="log", xlim=(x.min(), x.max()), ylim=(min(lowest / 5, 1e-3), 1))
    step = 1 + int(search.local_z) // 8
    for sigmas in (n for n in range(step, 40, step) if tail(n) > axes.get_ylim()[0]):
        axes.axhline(tail(sigmas), color=VERMILION, linewidth=0.7, linestyle="--", zorder=1)
        axes.text(1.01, tail(sigmas), f"{sigmas}σ", transform=axes.get_yaxis_transform(), va="center", color=VERMILION)
    return axes.plot(best, lowest, "o", color=BLUE, clip_on=False)[0]


def _draw_map(axes: Axes, search: Search) -> Any:
    from scipy.special import ndtri

    z = abs(ndtri(np.maximum(search.local_p_values, _SMALLEST)))
    mesh = axes.pcolormesh(*search.points, z.T, cmap="Blues", shading="gouraud", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, label="Local significance (σ)")
    return axes.plot(*(search.best[name] for name in search.names), "x", color=VERMILION, mew=2, clip_on=False)[0]
