"""Draws a workspace: stacked samples with their uncertainty, the data, and their ratio or pulls."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import chosen_names, finish, frame_pulls, label, legend, new_figure
from fitgraph.display.plots.yield_rows import Row, layers_of, rows_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.diagnostics.yields import ChannelYields, yields
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.histfactory.terms import masked_in, predictions_of
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls

# Petroff's ten colours, which colour-blind readers can tell apart, and then a tint of each.
_PETROFF = "#3f90da #ffa90e #bd1f01 #94a4a2 #832db6 #a96b59 #e76300 #b9ac70 #717581 #92dadd"
_COLOURS = [tuple(tint + (1 - tint) * c for c in to_rgb(each)) for tint in (0, 0.5) for each in _PETROFF.split()]
_BAND: dict[str, Any] = {"fill": False, "hatch": "/////", "edgecolor": "0.3", "linewidth": 0}
# Bins that differ by more than this factor get a logarithmic axis.
_LINEAR_RANGE = 30
_INCHES_PER_LETTER = 0.07


def is_stacked(result: Result) -> bool:
    """Whether this is the plot that suits the fit."""
    terms = [*result.loss._terms(), *masked_in(result.loss)]
    return not result.loss._is_weighted and any(term._is_stacked for term in terms)


def plot_yields(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    prefit: bool = False,
    band: bool = True,
    channels: Sequence[str] | str | None = None,
    lower: str = "ratio",
    log: bool | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str = "Events",
) -> Figure:
    """Draw the bins of `channels`, by default all, after the fit or with `prefit` at its start values.

    The `lower` panel shows the "ratio" or the "pulls". By default the axis is logarithmic if the bins differ widely.
    """
    if lower not in ("ratio", "pulls"):
        raise InputError(f"The lower panel shows the 'ratio' or the 'pulls', not {lower!r}.")
    if result.loss._is_weighted:
        raise InputError("A plot of yields has Poisson errors, which weighted data do not. Use kind='curves'.")
    shown = _yields(result, prefit)
    if channels:
        names = chosen_names(channels if isinstance(channels, str) else list(channels), shown, "channel")
        shown = {name: shown[name] for name in names}
    masked = {name for term in masked_in(result.loss) for each in predictions_of(term) for name in each.observed}
    shown = {f"{name} (masked)" if name in masked else name: each for name, each in shown.items()}
    layers = layers_of(shown)
    rows = rows_of(shown, layers)
    filled = np.concatenate([row.total[row.total > 0] for row in rows])
    if log is None:
        log = bool(len(filled) and filled.max() > _LINEAR_RANGE * filled.min())
    names = [label(layer[0]) if len(layer) == 1 else f"{len(layer)} others" for layer in layers]
    width = float(np.clip(0.5 * max(row.borders[-1] for row in rows), 5.5, 12))
    heights = [4.6 + _label_height(row, width) for row in rows]
    figure = new_figure(width + 1.4 + _INCHES_PER_LETTER * max(12, *map(len, names)), sum(heights))
    cells = figure.add_gridspec(2 * len(rows), 1, height_ratios=[3.5, 1] * len(rows))
    for index, row in enumerate(rows):
        top = figure.add_subplot(cells[2 * index])
        bottom = figure.add_subplot(cells[2 * index + 1], sharex=top)
        if not band:
            row = dataclasses.replace(row, errors=np.zeros(len(row.errors)))
        data, hatched, *stack = _draw_stack(top, row)
        _scale(top, row, log)
        (_draw_ratio if lower == "ratio" else _draw_pulls)(bottom, row)
        _mark_channels(top, bottom, row, width)
        top.set_ylabel(ylabel)
        if xlabel is not None:
            bottom.set_xlabel(xlabel)
    entries = [
        (data, "Data"),
        *[(hatched, "Uncertainty")] * bool(band),
        *reversed(list(zip(stack, names, strict=True))),
    ]
    heading = "Before the fit" if prefit else "After the fit"
    legend(figure, entries, loc="outside right upper", fontsize=8, title=heading, alignment="left")
    return finish(figure, path, title, prefit or result.valid)


def _yields(result: Result, prefit: bool) -> dict[str, ChannelYields]:
    if prefit:
        return yields(result.loss, result._problem.named(result._problem.start))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitgraphWarning)  # The figure itself says that a fit is invalid.
        return yields(result)


def _draw_stack(axes: Axes, row: Row) -> list[Any]:
    """The handles of the data, the band and each layer. Negative contents are stacked downwards from zero."""
    above, below, stack = np.zeros(len(row.total)), np.zeros(len(row.total)), []
    for contents, colour in zip(row.layers, _COLOURS[len(row.layers) - 1 :: -1], strict=True):
        base = np.where(contents < 0, below, above)
        stack.append(axes.stairs(base + contents, row.edges, baseline=base, fill=True, color=colour, linewidth=0))
        above, below = above + np.maximum(contents, 0), below + np.minimum(contents, 0)
    axes.stairs(row.total, row.edges, baseline=None, color="0.15", linewidth=0.8)
    errors = np.nan_to_num(row.errors)
    band = axes.stairs(row.total + errors, row.edges, baseline=row.total - errors, **_BAND)
    return [_draw_points(axes, row, row.observed, poisson_errors(row.observed)), band, *stack]


def _draw_points(axes: Axes, row: Row, y: Floats, errors: Floats | None = None) -> Any:
    return axes.errorbar(row.centres, y, errors, fmt="o", color="black", markersize=3.5, elinewidth=0.9)


def _scale(axes: Axes, row: Row, log: bool) -> None:
    """The limits follow the data and the total, since a sample or a band can span many more decades."""
    highest = float(np.fmax(row.observed + poisson_errors(row.observed)[1], row.total).max())
    if log:
        heights = np.concatenate([row.observed[row.observed >= 1], row.total])
        axes.set_yscale("log")
        axes.set_ylim(max(0.05 * heights[heights > 0].min(initial=highest), min(1e-3, 1e-4 * highest)), 2.5 * highest)
    else:
        reach = float(np.fmax.reduce(row.total + row.errors, initial=highest))
        axes.set_ylim(1.1 * float(np.minimum(row.layers, 0).sum(axis=0).min()), 1.08 * min(reach, 2 * highest))


def _draw_ratio(axes: Axes, row: Row) -> None:
    total = np.where(row.total > 0, row.total, np.nan)
    ratio, spread = row.observed / total, np.nan_to_num(row.errors / total)
    errors = poisson_errors(row.observed) / total
    axes.stairs(1 + spread, row.edges, baseline=1 - spread, **_BAND)
    axes.axhline(1, color="0.15", linewidth=0.8)
    _draw_points(axes, row, ratio, errors)
    reach = 1.15 * min(float(np.fmax.reduce(abs(ratio - 1) + errors[1], initial=0.02)), 1.3)
    axes.set_ylim(max(1 - reach, -0.1), 1 + reach)
    beyond = row.centres[ratio > 1 + reach]
    axes.plot(beyond, np.full(len(beyond), 1 + 0.9 * reach), "^", color="black", markersize=4)
    axes.set_ylabel("Data / model")


def _draw_pulls(axes: Axes, row: Row) -> None:
    pulls = poisson_pulls(row.observed, row.total)
    frame_pulls(axes, pulls)
    _draw_points(axes, row, pulls)


def _label_height(row: Row, width: float) -> float:
    """The inches that the channels' names need when they stand upright, or 0 if they fit lying down."""
    lengths = _INCHES_PER_LETTER * np.array([len(label(name)) for name in row.channels])
    return 0.0 if (lengths < width * np.diff(row.borders) / row.borders[-1]).all() else float(lengths.max())


def _mark_channels(top: Axes, bottom: Axes, row: Row, width: float) -> None:
    for axes in top, bottom:
        axes.vlines(row.borders[1:-1], 0, 1, transform=axes.get_xaxis_transform(), color="0.35", linewidth=0.6)
    top.tick_params(axis="x", labelbottom=False, length=0)
    bottom.tick_params(axis="x", length=0)
    bottom.set_xlim(0, row.borders[-1])
    middles, rotation = (row.borders[:-1] + row.borders[1:]) / 2, 90 if _label_height(row, width) else 0
    bottom.set_xticks(middles, [label(name) for name in row.channels], rotation=rotation, fontsize=8)
