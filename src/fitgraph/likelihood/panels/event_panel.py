"""An unbinned fit as a histogram, with the model's curves and its integral over each bin."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.likelihood.marginals.bins import Binned, sides_of
from fitgraph.likelihood.marginals.curves import LINE_POINTS
from fitgraph.likelihood.marginals.marginal import Marginal
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls, weighted_pulls
from fitgraph.likelihood.panels.panel import Panel, PanelRequest, components_of, step_panel
from fitgraph.likelihood.panels.view import View, bin_edges, default_bins, discrete_bins, gaps_between, tick_labels
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.ranges import Interval, is_within


def event_panel(nll: NLL, request: PanelRequest) -> Panel:
    view = View(nll, request)
    listed = view.listed()
    panel = _continuous_panel(view, request) if listed is None else _discrete_panel(view, listed, request)
    return dataclasses.replace(panel, gap_label="Not selected") if view.is_cut() else panel


def _continuous_panel(view: View, request: PanelRequest) -> Panel:
    pieces = bin_edges(
        view.shown(request.bins),
        default_bins(view.worth(view.weights)) if request.bins is None else request.bins,
        view.x,
    )
    steps = view.is_of_rows() or (view.observable is not None and len(view.nll._density.observables) == 1)
    marginal, (lows, highs) = view.marginal(pieces, steps=steps), sides_of(pieces)
    counts, errors, pulls = _observed(view, pieces, marginal)
    # Bins of other widths are scaled to the usual one, so that one curve runs through them all.
    width = float(np.median(highs - lows))
    scale, grid, gaps = np.round(width / (highs - lows), 9), curve_points(pieces, [marginal]), gaps_between(pieces)
    # The model goes on where it was not fitted, but predicts nothing for events that are not selected.
    factor = np.where(_is_in_gap(grid, gaps), np.nan, width) if view.is_cut() else width
    curves = components_of(view.nll.model, factor * marginal.at(grid))
    return Panel(
        x_label=request.axis,
        y_label=f"{_counted(view.nll)} / {width:.3g}",
        x=(lows + highs) / 2,
        sides=(lows, highs),
        y=counts * scale,
        y_errors=errors * scale,
        pulls=pulls,
        curve_x=grid,
        curve=np.sum([curve for _, curve in curves], axis=0),
        band=factor * request.propagate(*marginal.linearised(grid)) if request.propagate else None,
        components=curves if len(curves) > 1 else [],
        gaps=gaps,
        is_histogram=True,
    )


def _discrete_panel(view: View, listed: Floats, request: PanelRequest) -> Panel:
    points, half, edges = discrete_bins(listed, view.intervals())
    marginal = view.marginal([edges], steps=True)
    components = components_of(view.nll.model, marginal.contents)
    observed = _observed(view, [edges], marginal)
    band = np.diff(edges) * request.propagate(*marginal.linearised(points)) if request.propagate else None
    panel = step_panel(request.axis, "", (points - half, points + half), *observed, components, band)
    gaps = [gap for gap in panel.gaps if is_within(listed, [gap]).any()]
    return dataclasses.replace(
        panel, y_label=_counted(view.nll), ticks=points, tick_labels=tick_labels(view, points), gaps=gaps
    )


def curve_points(pieces: Sequence[Floats], marginals: Sequence[Marginal]) -> Floats:
    """Points that include every bin edge, and follow a peak however narrow it is."""
    low, high = pieces[0][0], pieces[-1][-1]
    points = [*pieces, np.linspace(low, high, LINE_POINTS), *(each.marks() for each in marginals)]
    return np.unique(np.clip(np.concatenate([*points, np.mean(gaps_between(pieces) or [(low, low)], 1)]), low, high))


def _is_in_gap(points: Floats, gaps: Sequence[Interval]) -> Floats:
    return np.any([(low < points) & (points < high) for low, high in gaps], axis=0)  # type: ignore[no-any-return]


def _counted(nll: NLL) -> str:
    return "Weighted events" if nll._is_weighted else "Events"


def _observed(view: View, pieces: list[Floats], marginal: Marginal) -> tuple[Floats, Floats, Floats]:
    """The contents of the bins, their error bars and their pulls, which allow for a normalising sample's errors."""
    binned, expected, of_model = Binned(view.x, pieces), marginal.contents.sum(axis=0), marginal.variances()
    counts = binned.sums(view.weights)
    if view.nll._is_weighted:
        variances = binned.sums(view.weights**2)
        errors, pulls = np.sqrt([variances, variances]), weighted_pulls(counts, variances, expected)
    else:
        variances, errors, pulls = expected, poisson_errors(counts), poisson_pulls(counts, expected)
    return counts, errors, pulls / np.sqrt(1 + of_model / np.where(variances > 0, variances, np.inf))
