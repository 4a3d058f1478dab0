"""Draws a fit: the data, the model with its components, and the pulls."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, SymmetricalLogLocator

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    chosen_colours,
    chosen_components,
    frame_pulls,
    grid_of,
    plot,
    unused,
)
from fitgraph.display.plots.fit_panels import panels_of
from fitgraph.display.plots.style import (
    main_colour,
    palette,
    points,
    scaled,
    thick,
    tint,
)
from fitgraph.display.plots.texts import check_label, unit_in
from fitgraph.errors import InputError
from fitgraph.likelihood.panels.panel import Panel
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.model.variables import Caption

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_MAX_TICKS = 12
_COMPONENT_STYLES = ("--", "-.", ":")


@plot
def plot_curves(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    observable: Any = None,
    where: Any = None,
    bins: Any = None,
    band: bool = False,
    log: bool = False,
    stacked: bool = False,
    components: Any = None,
    colors: Mapping[Any, Any] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw a panel for each observable of each term that has data, and save the figure if `path` is given.

    `bins` is a number of bins, a list of edges, or a mapping of those by observable. `band` adds the model's error.
    `components` names the densities of a Sum to draw, from the bottom up if they are `stacked`.

    In an unbinned fit, `where` is a condition on observables that selects the events. `observable` may also be an
    expression of observables, or a mapping from labels to those.

        result.plot(observable="t", where=(abs(m - 5.28) < 0.04) & (q == 1))
        result.plot(observable={"s23": total - s12 - s13})
    """
    panels = panels_of(result, observable, bins, band=band, where=where)
    canvas = draw_panels(
        canvas_for(result, look, observable),
        panels,
        log=log,
        stacked=stacked,
        components=components,
        colors=colors,
        xlabel=xlabel,
        ylabel=ylabel,
    )
    return canvas.finish(path, result.valid)


def canvas_for(result: Result, look: Look, observable: Any = None) -> Canvas:
    """One that knows the labels and units of the fit's observables. A derived variable's key is its label."""
    terms = [term for term in result.loss._terms() if isinstance(term, ModelLoss)]
    observables = [x for term in terms for x in (*term._density.needs, *term.model.observables)]
    captions = {x.name: x._caption for x in observables if any(x._caption)}
    for key in map(str, observable) if isinstance(observable, Mapping) else ():
        check_label(key, "A key of observable=")
        captions[key] = Caption(label=key)
    canvas = Canvas(look, captions)
    canvas.know([*result.names, *(x.name for x in observables)])
    return canvas


def draw_panels(
    canvas: Canvas,
    panels: list[Panel],
    *,
    log: bool = False,
    stacked: bool = False,
    components: Any = None,
    colors: Mapping[Any, Any] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Canvas:
    known = list(dict.fromkeys(name for panel in panels for name, _ in panel.components))
    chosen, colours = (
        chosen_components(components, known, "component"),
        chosen_colours(colors, [*known, "Model"], "component"),
    )
    canvas.know(known)
    cells, keys = grid_of(len(panels), _columns([panel.x_label for panel in panels])), list[str]()
    places = canvas.panels(cells, is_paired=True, advice="Choose what to draw with observable= or where=.")
    for panel, (upper, lower) in zip(panels, places, strict=True):
        entries = _draw_fit(canvas, upper, panel, colours.get("Model", main_colour()))
        entries += _draw_components(canvas, upper, panel, chosen, colours, stacked)
        entries += [(patch, canvas.label(panel.gap_label)) for patch in _shade_gaps(upper, panel)[:1]]
        _scale_axes(upper, panel, log)
        if lower is not None:
            _draw_pulls(lower, panel)
            lower.set_xlim(upper.get_xlim())
            upper.tick_params(labelbottom=False)
        for axes in filter(None, (upper, lower)):
            _set_ticks(canvas, axes, panel)
        unit = unit_in(xlabel or "") or unit_in(canvas.label(panel.x_label, "")) or canvas.unit(panel.x_label)
        unit = unit if " / " in panel.y_label else ""
        upper.set_ylabel(f"{panel.y_label} {unit}".strip() if ylabel is None else ylabel)
        (lower or upper).set_xlabel(canvas.axis_label(panel.x_label, xlabel))
        # The place of the title may be needed for an experiment's label.
        title, is_above = canvas.label(panel.title), canvas.owns_figure and not canvas.has_heading
        if is_above:
            upper.set_title(title, loc="left", fontsize=scaled(12))
        canvas.legend(upper, entries, *_outline(panel), title=None if is_above else title or None)
        keys.append(unused(f"{panel.title}: {panel.x_label}" if panel.title else panel.x_label, keys))
        _record(canvas, keys[-1], panel)
    return canvas


def _record(canvas: Canvas, key: str, panel: Panel) -> None:
    (below, above), (lows, highs) = panel.y_errors, panel.sides or (None, None)
    across = {"x": panel.x, "x_low": lows, "x_high": highs, "x_error": panel.x_errors}
    canvas.record(key, "data", **across, y=panel.y, error_low=below, error_high=above, pull=panel.pulls)
    canvas.record(key, "model", x=panel.curve_x, y=panel.curve, error=panel.band)
    for name, curve in panel.components:
        canvas.record(key, name, x=panel.curve_x, y=curve)


def _outline(panel: Panel) -> tuple[Floats, Floats]:
    """Points along the top of the data and of the model."""
    along = np.union1d(panel.curve_x, np.linspace(panel.curve_x[0], panel.curve_x[-1], 100))
    model = np.interp(along, panel.curve_x, panel.curve + np.nan_to_num(0 if panel.band is None else panel.band))
    return np.append(panel.x, along), np.append(panel.y + panel.y_errors[1], model)


def _columns(observables: list[str]) -> int | None:
    """Categories that share their observables get a row each."""
    period = len(set(observables))
    repeats = period < len(observables) and observables == observables[:period] * (len(observables) // period)
    return period if repeats and 1 < period <= 4 else None


def _draw_fit(canvas: Canvas, axes: Axes, panel: Panel, colour: Any) -> list[tuple[Any, str]]:
    data = axes.errorbar(panel.x, panel.y, panel.y_errors, panel.x_errors, **points(3 if len(panel.x) < 70 else 2.4))
    (model,) = axes.plot(panel.curve_x, panel.curve, color=colour, linewidth=thick(1.8))
    entries: list[tuple[Any, str]] = [(data, canvas.label("Data")), (model, canvas.label("Model"))]
    if panel.band is not None and np.isfinite(panel.band).any():
        ends = panel.curve - panel.band, panel.curve + panel.band
        entries.append((axes.fill_between(panel.curve_x, *ends, color=colour, alpha=0.3, linewidth=0), "±1σ"))
    return entries


def _draw_components(
    canvas: Canvas, axes: Axes, panel: Panel, chosen: list[str] | None, colours: Mapping[str, Any], stacked: bool
) -> list[tuple[Any, str]]:
    """Each keeps its look whichever others are chosen. By default a stack has the first component on top."""
    looks = zip(palette(len(panel.components) + 1)[1:], itertools.cycle(_COMPONENT_STYLES))
    parts = [(*part, *look) for part, look in zip(panel.components, looks, strict=True)]
    if chosen is not None:
        parts = [part for name in chosen for part in parts if part[0] == name]
    elif stacked:
        parts.reverse()
    above, below, entries = np.zeros(len(panel.curve)), np.zeros(len(panel.curve)), list[tuple[Any, str]]()
    for name, curve, default, style in parts:
        handle: Any
        if stacked:
            base, colour = np.where(curve < 0, below, above), colours.get(name, tint(default, 0.3))
            handle = axes.fill_between(panel.curve_x, base, base + curve, color=colour, linewidth=0, zorder=0.4)
            above, below = above + np.maximum(curve, 0), below + np.minimum(curve, 0)
        else:
            (handle,) = axes.plot(panel.curve_x, curve, color=colours.get(name, default), ls=style, lw=thick(1.4))
        entries.append((handle, canvas.label(name)))
    return entries[::-1] if stacked else entries


def _shade_gaps(axes: Axes, panel: Panel) -> list[Any]:
    return [axes.axvspan(*gap, color="0.92", zorder=0) for gap in panel.gaps]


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
            axes.set_ylim(bottom - 0.03 * top if bottom < -1e-6 * top else 0, 1.08 * top)
        elif (panel.y < 0).any():
            _log_through_zero(axes, float(np.median(abs(panel.y[panel.y < 0]))))
            axes.set_ylim(1.5 * lowest, 3 * top)
        else:
            axes.set_ylim(0.1 * panel.y[panel.y > 0].min(), 3 * top)
        if bottom < -1e-6 * top:
            axes.axhline(0, color="0.6", linewidth=thick(0.7), zorder=0)
    elif panel.y_range is None:
        axes.margins(0.05)
    if panel.y_range is not None:
        _scale_share(axes, panel, *panel.y_range)


def _set_ticks(canvas: Canvas, axes: Axes, panel: Panel) -> None:
    if panel.ticks is not None:
        axes.xaxis.set_minor_locator(NullLocator())
    if panel.ticks is not None and len(panel.ticks) <= _MAX_TICKS:
        axes.set_xticks(panel.ticks, panel.tick_labels and list(map(canvas.label, panel.tick_labels)))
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
        axes.axhline(0, color="0.6", linewidth=thick(0.7), zorder=0)
        low, high = min(low, 0), max(high, 0)
    span = high - low or 1
    axes.set_ylim(low - 0.08 * span, high + 0.08 * span)


def _log_through_zero(axes: Axes, linear: float) -> None:
    """Smooth, so that a curve gets no kink where the axis turns linear."""
    axes.set_yscale("asinh", linear_width=linear)
    axes.yaxis.set_major_locator(SymmetricalLogLocator(linthresh=10 ** round(math.log10(linear)), base=10))
    axes.yaxis.set_minor_locator(NullLocator())


def _draw_pulls(axes: Axes, panel: Panel) -> None:
    frame_pulls(axes, panel.pulls)
    axes.plot(panel.x, panel.pulls, "o", color="black", markersize=scaled(2.5))
    _shade_gaps(axes, panel)
