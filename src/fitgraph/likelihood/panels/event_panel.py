"""An unbinned fit as a histogram, with the model's curves and its integral over each bin."""

from __future__ import annotations

import dataclasses
import itertools
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls, weighted_pulls
from fitgraph.likelihood.panels.data_range import around_data
from fitgraph.likelihood.panels.density_curve import linearised_density
from fitgraph.likelihood.panels.panel import Panel, PanelRequest, components_of, step_panel
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.pdf.marginals import Marginals
from fitgraph.model.ranges import Interval, is_within
from fitgraph.model.variables import Observable

_CURVE_POINTS = 601
_MAX_BINS = 100_000


def event_panel(nll: NLL, request: PanelRequest) -> Panel:
    x, values, bins = nll._observable(request.axis), request.values, request.bins
    if x.name in nll._density.discrete:
        return _discrete_panel(nll, x, request)
    intervals = (
        nll.ranges[x.name]
        if np.ndim(bins)
        else around_data(nll.ranges[x.name], nll._data.columns[x.name], nll._data.weights)
    )
    pieces = _bin_edges(intervals, _default_bins(_worth(nll)) if bins is None else bins)
    lows, highs = np.concatenate([edges[:-1] for edges in pieces]), np.concatenate([edges[1:] for edges in pieces])
    all_edges = np.unique(np.concatenate(pieces))
    grid = _grid(nll, values, all_edges)
    marginals = Marginals(nll._density, x, nll._region, nll._data.columns, nll._data.weights, all_edges)
    counts, errors, pulls = _observed(nll, x, pieces, _integrals(nll, marginals, values, grid, lows, highs))
    # Bins of other widths are scaled to the usual one, so that one curve runs through them all.
    width = float(np.median(highs - lows))
    scale = np.round(width / (highs - lows), 9)
    curves = [(label, width * curve) for label, curve in _event_densities(nll, marginals, values, grid)]
    return Panel(
        x_label=x.name,
        y_label=f"{_counted(nll)} / {width:.3g}",
        x=(lows + highs) / 2,
        y=counts * scale,
        y_errors=errors * scale,
        pulls=pulls,
        curve_x=grid,
        curve=np.sum([curve for _, curve in curves], axis=0),
        band=_band(nll, x, request, grid, all_edges, width),
        components=curves if len(curves) > 1 else [],
        gaps=[(left[-1], right[0]) for left, right in itertools.pairwise(pieces) if left[-1] < right[0]],
        is_histogram=True,
    )


def _discrete_panel(nll: NLL, x: Observable, request: PanelRequest) -> Panel:
    """A bin around each value, all as wide as the closest two allow."""
    listed = nll._density.discrete[x.name]
    half, points = np.diff(listed).min(initial=np.ptp(listed) or 1) / 2, listed[is_within(listed, nll.ranges[x.name])]
    edges = np.concatenate([points[:1] - half, (points[:-1] + points[1:]) / 2, points[-1:] + half])
    # A density that is normalised by a sample comes as a histogram, per unit of x.
    is_sampled = any(shape.sample and x.name in shape.sample.columns for shape in nll._density.shapes())
    widths = np.diff(edges) if is_sampled else 1.0
    marginals = Marginals(nll._density, x, nll._region, nll._data.columns, nll._data.weights, edges)
    components = [(label, widths * each) for label, each in _event_densities(nll, marginals, request.values, points)]
    observed = _observed(nll, x, [edges], np.sum([each for _, each in components], axis=0))
    band = _band(nll, x, request, points, edges, widths)
    panel = step_panel(x.name, "", (points - half, points + half), *observed, components, band)
    gaps = [gap for gap in panel.gaps if is_within(listed, [gap]).any()]
    return dataclasses.replace(panel, y_label=_counted(nll), ticks=points, gaps=gaps)


def _band(
    nll: NLL, x: Observable, request: PanelRequest, points: Floats, edges: Floats, widths: Floats | float
) -> Floats | None:
    if request.propagate is None:
        return None
    return widths * request.propagate(*linearised_density(nll, x, points, request.values, edges))


def _counted(nll: NLL) -> str:
    return "Weighted events" if nll._is_weighted else "Events"


def _worth(nll: NLL) -> float:
    """The number of unweighted events that would be as precise."""
    weights = nll._data.weights
    return float(weights.sum() ** 2 / (weights @ weights)) if nll._is_weighted and weights is not None else nll.events


def _observed(nll: NLL, x: Observable, pieces: list[Floats], expected: Floats) -> tuple[Floats, Floats, Floats]:
    """The contents of the bins, their error bars and their pulls."""

    def filled(weights: Floats | None) -> Floats:
        return np.concatenate([_histogram(nll._data.columns[x.name], edges, weights) for edges in pieces])

    weights = nll._data.weights
    counts = filled(weights)
    if weights is None or not nll._is_weighted:
        return counts, poisson_errors(counts), poisson_pulls(counts, expected)
    variances = filled(weights**2)
    return counts, np.sqrt([variances, variances]), weighted_pulls(counts, variances, expected)


def _histogram(x: Floats, edges: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.histogram(x, edges)[0].astype(float)
    # NumPy takes differences of a running sum of weights, in which a far tail is lost.
    kept = (edges[0] <= x) & (x <= edges[-1])
    return np.bincount(np.searchsorted(edges[1:-1], x[kept], "right"), weights[kept], len(edges) - 1).astype(float)


def _default_bins(events: float) -> int:
    return min(max(10 * round(0.08 * math.sqrt(events)), 20), 100)


def _bin_edges(intervals: list[Interval], bins: Any) -> list[Floats]:
    """The edges within each fit range, so that no bin takes in a stretch whose events were left out."""
    if isinstance(bins, numbers.Integral) and 0 < int(bins) <= _MAX_BINS:
        width = sum(high - low for low, high in intervals) / int(bins)
        return [np.linspace(low, high, max(round((high - low) / width), 1) + 1) for low, high in intervals]
    try:
        edges = np.asarray(bins, float)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise InputError(
            f"bins must be a whole number from 1 to {_MAX_BINS:,} or a list of rising edges, not {bins!r}."
        )
    pieces = [piece for interval in intervals if len(piece := np.unique(np.clip(edges, *interval))) > 1]
    if not pieces:
        raise InputError(f"The bins, from {edges[0]:g} to {edges[-1]:g}, lie outside the range of the fit.")
    return pieces


def _grid(nll: NLL, values: Mapping[str, float], edges: Floats) -> Floats:
    """Points that include every bin edge, and follow a peak however narrow it is."""
    density, low, high = nll._density, edges[0], edges[-1]
    # Each point of any other density costs a sum or an integral.
    points = [edges, np.linspace(low, high, _CURVE_POINTS if density.is_line else _CURVE_POINTS // 3)]
    if any(shape.sample for shape in density.shapes()):
        points.append(np.nextafter(edges, -np.inf))  # Its curve is a histogram, whose steps are upright.
    if density.is_line:
        points.append(density.as_integral(values, (low, high)).adapt({}).points.ravel())
    return np.unique(np.clip(np.concatenate(points), low, high))


def _integrals(
    nll: NLL, marginals: Marginals, values: Mapping[str, float], grid: Floats, lows: Floats, highs: Floats
) -> Floats:
    """The expected count in each bin, by two-point Gauss-Legendre between the points of the grid."""
    middles, halves = (grid[:-1] + grid[1:]) / 2, np.diff(grid) / 2
    nodes = np.concatenate([middles - halves / math.sqrt(3), middles + halves / math.sqrt(3)])
    heights = np.sum([curve for _, curve in _event_densities(nll, marginals, values, nodes)], axis=0)
    areas = heights.reshape(2, -1).sum(axis=0) * halves
    return np.array([areas[i:j].sum() for i, j in zip(grid.searchsorted(lows), grid.searchsorted(highs), strict=True)])


def _event_densities(
    nll: NLL, marginals: Marginals, values: Mapping[str, float], x: Floats
) -> list[tuple[str, Floats]]:
    """Each component's label, and its expected events per unit of x."""
    scale = 1 if nll.model.extended else nll._data.total
    return components_of(nll.model, (scale * part for part in marginals.at(x, values)))
