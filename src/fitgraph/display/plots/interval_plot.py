"""Draws the p-values behind an interval from toys."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack

from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    plot,
)
from fitgraph.display.plots.legends import OPAQUE
from fitgraph.display.plots.style import (
    VERMILION,
    main_colour,
    scaled,
    thick,
)

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.feldman_cousins import Interval


@plot
def plot_interval(
    interval: Interval, path: str | os.PathLike[str] | None = None, *, xlabel: str | None = None, **look: Unpack[Look]
) -> Figure:
    """The points are not joined: the search tests few values inside, and with counts the p-value jumps."""
    canvas = Canvas(look, captions_of(interval), interval.blind)
    axes = canvas.axes()
    (points,) = axes.plot(interval.points, interval.p_values, "o", color="black", markersize=scaled(3.5), clip_on=False)
    entries = [
        (points, "Tested with toys"),
        (axes.axhline(1 - interval.level, color=VERMILION, linewidth=thick(1.2)), f"{100 * interval.level:g}% CL"),
        (
            axes.axvspan(interval.lower, interval.upper, color=main_colour(), alpha=0.15, linewidth=0),
            f"Interval, {interval.lower:.4g} to {interval.upper:.4g}",
        ),
    ]
    axes.margins(x=0.05)
    axes.set_ylim(0, 1.4 * float(interval.p_values.max(initial=1.5 * (1 - interval.level))))
    axes.set(xlabel=canvas.axis_label(interval.poi, xlabel), ylabel="p-value")
    canvas.legend(axes, entries, interval.points, interval.p_values, **OPAQUE)
    canvas.record("interval", "tested", x=interval.points, y=interval.p_values)
    canvas.record("interval", "interval", lower=interval.lower, upper=interval.upper, level=interval.level)
    return canvas.finish(path, interval.valid)
