"""Draws a profile scan: a curve for one parameter, and contours for two."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    plot,
)
from fitgraph.display.plots.legends import OPAQUE, legend
from fitgraph.display.plots.style import (
    cross,
    main_colour,
    scaled,
    thick,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.diagnostics.scans import Scan

_RISE = "2 ΔNLL"
_CONTOURS: dict[float, Any] = {0.68: "-", 0.95: "--"}
_HIGHEST_SHADE = 12


@plot
def plot_scan(
    scan: Scan,
    path: str | os.PathLike[str] | None = None,
    *,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Points where the likelihood is zero or undefined are left blank."""
    canvas = Canvas(look, captions_of(scan), scan.blind)
    axes = canvas.axes()
    (_draw_curve if len(scan.names) == 1 else _draw_contours)(canvas, axes, scan)
    canvas.label_axes(axes, scan.names, xlabel, ylabel, _RISE)
    return canvas.finish(path, scan.valid)


def _draw_curve(canvas: Canvas, axes: Axes, scan: Scan) -> None:
    points, best = np.ravel(scan.points), scan.best[scan.names[0]]
    order = np.argsort(points)
    rise = np.ma.masked_invalid(scan.twice_delta_nll[order])
    (line,) = axes.plot(points[order], rise, "o-", color=main_colour(), linewidth=thick(1.8), markersize=scaled(3))
    entries: list[tuple[Any, str]] = [(line, "Profile")]
    if len(points) and points.min() <= best <= points.max():
        entries.append((axes.plot(best, 0, **cross(), clip_on=False)[0], f"Best fit, {best:.4g}"))
    axes.set_ylim(0, 1.05 * float(rise.filled(0).max(initial=1.2)))
    highest = axes.get_ylim()[1]
    # On a steep scan the lowest lines would run into each other.
    for sigmas in (n for n in range(1, 6) if highest / 60 < n**2 < highest):
        axes.axhline(sigmas**2, color="0.5", linewidth=thick(0.7), linestyle="--", zorder=1)
        axes.text(
            1.01,
            sigmas**2,
            f"{sigmas}σ",
            transform=axes.get_yaxis_transform(),
            va="center",
            color="0.3",
            size=scaled(10),
        )
    # The line between the points counts too.
    along = np.linspace(points.min(), points.max(), 100)
    canvas.legend(axes, entries, along, np.interp(along, points[order], rise.filled(0)), **OPAQUE)
    canvas.record("scan", "profile", x=points[order], y=scan.twice_delta_nll[order])
    canvas.record("scan", "best", x=best)


def _draw_contours(canvas: Canvas, axes: Axes, scan: Scan) -> None:
    (x, rows), (y, columns) = (np.unique(axis, return_index=True) for axis in scan.points)
    if min(len(x), len(y)) < 2:
        raise InputError("Contours need at least two different points for each parameter.")
    rise = np.ma.masked_invalid(scan.twice_delta_nll[np.ix_(rows, columns)].T)
    shades = axes.contourf(x, y, rise, np.arange(_HIGHEST_SHADE + 1), cmap="Blues_r", vmin=-4, extend="max")
    canvas.colorbar(shades, axes, _RISE)
    entries: list[tuple[Any, str]] = []
    for level, style in _CONTOURS.items():
        # The quantile of χ² with two degrees of freedom.
        axes.contour(x, y, rise, [-2 * math.log(1 - level)], colors="black", linestyles=style, linewidths=1.3)
        entries.append((Line2D([], [], color="black", linestyle=style, linewidth=thick(1.3)), f"{level:.0%}"))
    a, b = (scan.best[name] for name in scan.names)
    # A best fit on the edge, as on a bound, would lose half of its mark.
    (best,) = axes.plot(a, b, **cross(), clip_on=not (x[0] <= a <= x[-1] and y[0] <= b <= y[-1]))
    axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    legend(axes, [(best, "Best fit"), *entries], loc="upper right", **OPAQUE)
    across, up = np.meshgrid(x, y)
    canvas.record("scan", "profile", x=across.ravel(), y=up.ravel(), z=rise.data.ravel())
    canvas.record("scan", "best", x=a, y=b)
