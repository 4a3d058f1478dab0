"""Draws asymmetries and efficiencies."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from fitgraph._iterables import first_of
from fitgraph.display.plots.figures import BLUE, finish, label, legend, new_figure
from fitgraph.display.plots.fit_panels import share_panels_of
from fitgraph.display.plots.fit_plot import draw_panels
from fitgraph.errors import InputError
from fitgraph.likelihood.marginals.curves import LINE_POINTS
from fitgraph.likelihood.marginals.selection import finite_intervals
from fitgraph.likelihood.panels.density_curve import observable_of
from fitgraph.likelihood.pdf_loss import ModelLoss

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


def plot_asymmetry(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    tag: Any = None,
    observable: Any = None,
    where: Any = None,
    bins: Any = None,
    band: bool = False,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """Draw (N+ - N-) / (N+ + N-) by the sign of `tag`, an observable or an expression.

    Events where it is 0 are left out, and a condition is positive where it is true.
    The other options are those of `plot_curves`.

        result.plot(kind="asymmetry", observable="t", tag=q1 * q2, where=mistag < 0.3)
    """
    panels = share_panels_of(result, tag, observable, bins, band=band, where=where)
    return finish(draw_panels(panels, result.valid, False, xlabel, ylabel), path, title, valid=True)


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
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """Draw the share of events for which `passed`, a condition or an observable of 0 and 1, is set.

    Or draw a fitted `factor` of a Product by itself, by default with its band.
    The other options are those of `plot_curves`.

        result.plot(kind="efficiency", observable="x", passed="accepted")
        result.plot(kind="efficiency", factor=1 - np.exp(-turn_on * t))
    """
    if factor is None:
        panels = share_panels_of(result, passed, observable, bins, band=bool(band), where=where, is_asymmetry=False)
        return finish(draw_panels(panels, result.valid, False, xlabel, ylabel), path, title, valid=True)
    others = {"passed": passed, "observable": observable, "where": where, "bins": bins}
    if (option := first_of(name for name, given in others.items() if given is not None)) is not None:
        raise InputError(f"A factor is drawn with no data, so {option}= does not apply.")
    return finish(_draw_factor(result, factor, band is not False, xlabel, ylabel), path, title, result.valid)


def _draw_factor(result: Result, factor: Any, band: bool, xlabel: str | None, ylabel: str | None) -> Figure:
    x, terms = observable_of(factor), [term for term in result.loss._terms() if isinstance(term, ModelLoss)]
    events = np.concatenate([[], *(term._given().get(x.name, []) for term in terms)])
    ((low, high),) = finite_intervals([(x.low, x.high)], events, margin=0)
    points = np.array(x.values) if x.values else np.linspace(low, high, LINE_POINTS)
    curve, figure = result.band(points, factor=factor), new_figure(6.4, 4.4)
    axes = figure.add_subplot()
    (line,) = axes.plot(points, curve.value, "o" if x.values else "-", color=BLUE, linewidth=1.8)
    entries: list[tuple[Any, str]] = [(line, "Model")]
    if band:
        ends = curve.value - curve.error, curve.value + curve.error
        entries.append((axes.fill_between(points, *ends, color=BLUE, alpha=0.3, linewidth=0), "±1σ"))
    legend(axes, entries, loc="best")
    axes.margins(x=0.05 if x.values else 0)
    axes.set_xlabel(label(x.name) if xlabel is None else xlabel)
    axes.set_ylabel("Efficiency" if ylabel is None else ylabel)
    return figure
