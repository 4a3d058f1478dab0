"""Draws the local significance over the range of a search."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    plot,
)
from fitgraph.display.plots.legends import OPAQUE, legend
from fitgraph.display.plots.style import (
    VERMILION,
    cross,
    main_colour,
    scaled,
    thick,
)
from fitgraph.inference.hypothesis.asymptotics import tail

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.search import Search

_SMALLEST = 1e-300


@plot
def plot_search(
    search: Search,
    path: str | os.PathLike[str] | None = None,
    *,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """In one parameter the local p-value, and in two a map of the local significance."""
    canvas = Canvas(look, captions_of(search), search.blind)
    axes = canvas.axes()
    mark = (_draw_curve if len(search.names) == 1 else _draw_map)(canvas, axes, search)
    canvas.label_axes(axes, search.names, xlabel, ylabel, "Local p-value")
    words = f"Largest excess: {search.local_z:.2f}σ local, {search.z:.2f}σ global"
    legend(axes, [(mark, words)], loc="lower center", fontsize=scaled(8.5), handlelength=1, **OPAQUE)
    best = dict(zip("xy", (search.best[name] for name in search.names), strict=False))
    canvas.record("search", "best", **best, local_z=search.local_z, global_z=search.z)
    return canvas.finish(path, search.valid)


def _draw_curve(canvas: Canvas, axes: Axes, search: Search) -> Any:
    best, lowest = search.best[search.names[0]], max(search.local_p_value, _SMALLEST)
    x, y = np.append(search.points, best), np.append(np.maximum(search.local_p_values, _SMALLEST), lowest)
    axes.plot(np.sort(x), y[x.argsort()], color="black", linewidth=thick(1.5))
    axes.set(yscale="log", xlim=(x.min(), x.max()), ylim=(min(max(lowest**1.25, _SMALLEST) / 5, 1e-3), 1))
    canvas.record("search", "local", x=np.sort(x), y=y[x.argsort()])
    step = 1 + int(search.local_z) // 8
    for sigmas in (n for n in range(step, 40, step) if tail(n) > axes.get_ylim()[0]):
        axes.axhline(tail(sigmas), color=VERMILION, linewidth=thick(0.7), linestyle="--", zorder=1)
        axes.text(
            1.01,
            tail(sigmas),
            f"{sigmas}σ",
            transform=axes.get_yaxis_transform(),
            va="center",
            color=VERMILION,
            size=scaled(10),
        )
    return axes.plot(best, lowest, "o", color=main_colour(), markersize=scaled(6), clip_on=False)[0]


def _draw_map(canvas: Canvas, axes: Axes, search: Search) -> Any:
    from scipy.special import ndtri

    z = abs(ndtri(np.maximum(search.local_p_values, _SMALLEST)))
    mesh = axes.pcolormesh(*search.points, z.T, cmap="Blues", shading="gouraud", vmin=0, rasterized=True)
    canvas.colorbar(mesh, axes, "Local significance (σ)")
    x, y = np.meshgrid(*search.points, indexing="ij")
    canvas.record("search", "local", x=x.ravel(), y=y.ravel(), z=z.ravel())
    return axes.plot(*(search.best[name] for name in search.names), **cross(VERMILION), clip_on=False)[0]
