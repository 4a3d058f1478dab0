"""Draws a fit: the data, the model with its components, and the pulls."""

from __future__ import annotations

import itertools
import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, SymmetricalLogLocator

from fitgraph.display.plots.figures import BLUE, RED, finish, frame_pulls, label, legend, new_figure
from fitgraph.display.plots.fit_panels import panels_of
from fitgraph.errors import InputError
from fitgraph.likelihood.panels.panel import Panel

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_MAX_TICKS = 12
_COMPONENT_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_COMPONENT_STYLES = ("--", "-.", ":")


def plot_curves(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    observable: Any = None,
    where: Any = None,
    bins: Any = None,
    band: bool = False,
    log: bool = False,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """Draw a panel for each observable of each term that has data, and save the figure if `path` is given.

    `bins` is a number of bins, a list of edges, or a mapping of those by observable. `band` adds the model's error.
    `title`, `xlabel` and `ylabel` go to matplotlib as they are, so they may hold formulas.

    In an unbinned fit, `where` is a condition on observables that selects the events. `observable` may also be an
    expression of observables, or a mapping from labels to those.

        result.plot(observable="t", where=(abs(m - 5.28) < 0.04) & (q == 1))
        result.plot(observable={"s23": total - s12 - s13})
    """
    figure = draw_panels(panels_of(result, observable, bins, band=band, where=where), result.valid, log, xlabel, ylabel)
    return finish(figure, path, title, valid=True)


def draw_panels(
    panels: list[Panel], valid: bool, log: bool = False, xlabel: str | None = None, ylabel: str | None = None
) -> Figure:
    columns = _columns([panel.x_label for panel in panels])
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(6.4 * columns, 5.2 * rows)
    cells = figure.add_gridspec(rows, columns)
    for index, panel in enumerate(panels):
        cell = cells[divmod(index, columns)].subgridspec(2, 1, height_ratios=(3.5, 1))
        upper = figure.add_subplot(cell[0])
        lower = figure.add_subplot(cell[1], sharex=upper)
        _draw_fit(upper, panel)
        _scale_axes(upper, panel, log)
        _draw_pulls(lower, panel)
        upper.set_ylabel(panel.y_label if ylabel is None else ylabel)
        lower.set_xlabel(label(panel.x_label) if xlabel is None else xlabel)
        upper.set_title(label(panel.title), loc="left")
        if not valid:
            upper.set_title("Invalid fit", loc="right", color=RED)
    return figure


def _columns(observables: list[str]) -> int:
    """Categories that share their observables get a row each."""
    period = len(set(observables))
    repeats = period < len(observables) and observables == observables[:period] * (len(observables) // period)
    if repeats and 1 < period <= 4:
        return period
    return len(observables) if len(observables) <= 3 else math.ceil(math.sqrt(len(observables)))


def _draw_fit(axes: Axes, panel: Panel) -> None:
    data = axes.errorbar(
        panel.x, panel.y, panel.y_errors, panel.x_errors, fmt="o", color="black", markersize=3, elinewidth=0.9
    )
    (model,) = axes.plot(panel.curve_x, panel.curve, color=BLUE, linewidth=1.8)
    entries: list[tuple[Any, str]] = [(data, "Data"), (model, "Model")]
    if panel.band is not None and np.isfinite(panel.band).any():
        ends = panel.curve - panel.band, panel.curve + panel.band
        entries.append((axes.fill_between(panel.curve_x, *ends, color=BLUE, alpha=0.3, linewidth=0), "±1σ"))
    looks = zip(itertools.cycle(_COMPONENT_COLOURS), itertools.cycle(_COMPONENT_STYLES))
    for (name, curve), (colour, style) in zip(panel.components, looks, strict=False):
        (line,) = axes.plot(panel.curve_x, curve, color=colour, linestyle=style, linewidth=1.4)
        entries.append((line, label(name)))
    shaded = [axes.axvspan(*gap, color="0.92", zorder=0) for gap in panel.gaps]
    entries += [(patch, panel.gap_label) for patch in shaded[:1]]
    legend(axes, entries, loc="best")
    axes.tick_params(labelbottom=False)


def _scale_axes(axes: Axes, panel: Panel, log: bool) -> None:
    if log:
        if not (panel.y > 0).any():
            raise InputError("A logarithmic axis needs data above zero, and there are none. Leave out log=True.")
        axes.set_yscale("log")
    if panel.is_histogram:
        axes.set_xlim(panel.curve_x[0], panel.curve_x[-1])
        # The limits follow the data, since a tail can fall by hundreds of decades and a spike rise by many.
        highest = float((panel.y + panel.y_errors[1]).max())
        reach = panel.curve if panel.band is None else panel.curve + np.nan_to_num(panel.band)
        top = min(float(np.fmax.reduce(reach, initial=highest)), 3 * highest)
        # Weights and yields can be negative, and those bins must stay in sight.
        lowest = min(float((panel.y - panel.y_errors[0]).min()), 0)
        bottom = max(
            float(np.fmin.reduce([lowest, *(np.fmin.reduce(c) for _, c in panel.components)])), min(lowest, -top)
        )
        if not log:
            # A flat distribution would otherwise leave the legend no room.
            room = 1.6 if np.median(panel.y) > 0.55 * top else 1.08
            axes.set_ylim(bottom - 0.03 * top if bottom < -1e-6 * top else 0, room * top)
        elif (panel.y < 0).any():
            _log_through_zero(axes, float(np.median(abs(panel.y[panel.y < 0]))))
            axes.set_ylim(1.5 * lowest, 3 * top)
        else:
            axes.set_ylim(0.1 * panel.y[panel.y > 0].min(), 3 * top)
        if bottom < -1e-6 * top:
            axes.axhline(0, color="0.6", linewidth=0.7, zorder=0)
    if panel.y_range is not None:
        _scale_share(axes, panel, *panel.y_range)
    if panel.ticks is not None and len(panel.ticks) <= _MAX_TICKS:
        axes.set_xticks(panel.ticks, panel.tick_labels and list(map(label, panel.tick_labels)))
    elif panel.ticks is not None and (panel.ticks % 1 == 0).all():
        axes.locator_params(axis="x", integer=True)


def _scale_share(axes: Axes, panel: Panel, least: float, most: float) -> None:
    """The limits follow the curve and the precise points, since a nearly empty bin says nothing."""
    axes.set_xlim(panel.curve_x[0], panel.curve_x[-1])
    lengths = panel.y_errors.sum(axis=0)
    ends = panel.y + np.array([[-1], [1]]) * panel.y_errors
    shown = np.append(ends[:, lengths <= 4 * np.median(lengths)] if len(lengths) else [], panel.curve)
    low, high = np.clip([np.nanmin(shown), np.nanmax(shown)], least - 0.2, most + 0.2)
    if least < 0:
        axes.axhline(0, color="0.6", linewidth=0.7, zorder=0)
        low, high = min(low, 0), max(high, 0)
    span = high - low or 1
    axes.set_ylim(low - 0.08 * span, high + 0.3 * span)


def _log_through_zero(axes: Axes, linear: float) -> None:
    """Smooth, so that a curve gets no kink where the axis turns linear."""
    axes.set_yscale("asinh", linear_width=linear)
    axes.yaxis.set_major_locator(SymmetricalLogLocator(linthresh=10 ** round(math.log10(linear)), base=10))
    axes.yaxis.set_minor_locator(NullLocator())


def _draw_pulls(axes: Axes, panel: Panel) -> None:
    frame_pulls(axes, panel.pulls)
    axes.plot(panel.x, panel.pulls, "o", color="black", markersize=2.5)
    for gap in panel.gaps:
        axes.axvspan(*gap, color="0.92", zorder=0)
