"""Draws asymmetries and efficiencies."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph._iterables import first_of
from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    plot,
)
from fitgraph.display.plots.fit_panels import share_panels_of
from fitgraph.display.plots.fit_plot import canvas_for, draw_panels
from fitgraph.display.plots.style import (
    main_colour,
    scaled,
    thick,
)
from fitgraph.errors import InputError
from fitgraph.likelihood.marginals.curves import LINE_POINTS
from fitgraph.likelihood.marginals.selection import finite_intervals
from fitgraph.likelihood.panels.density_curve import observable_of
from fitgraph.likelihood.pdf_loss import ModelLoss

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


@plot
def plot_asymmetry(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    tag: Any = None,
    observable: Any = None,
    where: Any = None,
    bins: Any = None,
    band: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw (N+ - N-) / (N+ + N-) by the sign of `tag`, an observable or an expression.

    Events where it is 0 are left out, and a condition is positive where it is true.
    The other options are those of `plot_curves`.

        result.plot(kind="asymmetry", observable="t", tag=q1 * q2, where=mistag < 0.3)
    """
    panels = share_panels_of(result, tag, observable, bins, band=band, where=where)
    canvas = canvas_for(result, look, observable)
    return draw_panels(canvas, panels, xlabel=xlabel, ylabel=ylabel).finish(path, result.valid)


@plot
def plot_efficiency(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    passed: Any = None,
    factor: Any = None,
    observable: Any = None,
    where: Any = None,
    bins: Any = None,
    band: bool | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw the share of events for which `passed`, a condition or an observable of 0 and 1, is set.

    Or draw a fitted `factor` of a Product by itself, by default with its band.
    The other options are those of `plot_curves`.

        result.plot(kind="efficiency", observable="x", passed="accepted")
        result.plot(kind="efficiency", factor=1 - np.exp(-turn_on * t))
    """
    if factor is None:
        panels = share_panels_of(result, passed, observable, bins, band=bool(band), where=where, is_asymmetry=False)
        canvas = canvas_for(result, look, observable)
        return draw_panels(canvas, panels, xlabel=xlabel, ylabel=ylabel).finish(path, result.valid)
    others = {"passed": passed, "observable": observable, "where": where, "bins": bins}
    if (option := first_of(name for name, given in others.items() if given is not None)) is not None:
        raise InputError(f"A factor is drawn with no data, so {option}= does not apply.")
    return _draw_factor(result, factor, band is not False, xlabel, ylabel, look).finish(path, result.valid)


def _draw_factor(result: Result, factor: Any, band: bool, xlabel: str | None, ylabel: str | None, look: Look) -> Canvas:
    x, terms = observable_of(factor), [term for term in result.loss._terms() if isinstance(term, ModelLoss)]
    events = np.concatenate([[], *(term._given().get(x.name, []) for term in terms)])
    ((low, high),) = finite_intervals([(x.low, x.high)], events, margin=0)
    points = np.array(x.values) if x.values else np.linspace(low, high, LINE_POINTS)
    curve, canvas = result.band(points, factor=factor), Canvas(look, {x.name: x._caption})
    axes = canvas.axes()
    (line,) = axes.plot(
        points, curve.value, "o" if x.values else "-", markersize=scaled(6), color=main_colour(), linewidth=thick(1.8)
    )
    entries: list[tuple[Any, str]] = [(line, canvas.label("Model"))]
    if band:
        ends = curve.value - curve.error, curve.value + curve.error
        entries.append((axes.fill_between(points, *ends, color=main_colour(), alpha=0.3, linewidth=0), "±1σ"))
    canvas.legend(axes, entries, points, curve.value + band * curve.error)
    canvas.record(x.name, "model", x=points, y=curve.value, error=curve.error if band else None)
    axes.margins(x=0.05 if x.values else 0)
    axes.set_xlabel(canvas.axis_label(x.name, xlabel))
    axes.set_ylabel("Efficiency" if ylabel is None else ylabel)
    return canvas
