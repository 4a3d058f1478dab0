"""Draws the p-values behind an interval from toys."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from fitgraph.display.plots.figures import BLUE, VERMILION, finish, legend, new_figure, parameter_label

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.feldman_cousins import Interval


def plot_interval(
    interval: Interval,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
    xlabel: str | None = None,
) -> Figure:
    """The points are not joined: the search tests few values inside, and with counts the p-value jumps."""
    figure = new_figure(6.4, 4.8)
    axes = figure.add_subplot()
    (points,) = axes.plot(interval.points, interval.p_values, "o", color="black", markersize=3.5, clip_on=False)
    entries = [
        (points, "Tested with toys"),
        (axes.axhline(1 - interval.level, color=VERMILION, linewidth=1.2), f"{100 * interval.level:g}% CL"),
        (
            axes.axvspan(interval.lower, interval.upper, color=BLUE, alpha=0.15, linewidth=0),
            f"Interval, {interval.lower:.4g} to {interval.upper:.4g}",
        ),
    ]
    axes.set_ylim(0, 1.4 * float(interval.p_values.max(initial=1.5 * (1 - interval.level))))
    axes.set(xlabel=parameter_label(interval.poi, interval.blind, xlabel), ylabel="p-value")
    legend(axes, entries, loc="upper center", frameon=True, edgecolor="none", framealpha=1)
    return finish(figure, path, title, interval.valid)
