"""Draws a workspace: its samples with their uncertainty, the data, and their ratio or pulls."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import Canvas, Look, chosen_colours, chosen_components, grid_of, plot
from fitgraph.display.plots.legends import Entries, legend
from fitgraph.display.plots.style import scaled, stack_palette
from fitgraph.display.plots.texts import from_title, literal, unit_in
from fitgraph.display.plots.yield_channels import axes_of, chosen_channels, signals_in
from fitgraph.display.plots.yield_rows import Layer, Row, layers_of, row_of, rows_of
from fitgraph.display.plots.yield_stack import draw_pulls, draw_ratio, draw_samples, outline_of, scale_axes
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.diagnostics.yields import ChannelYields, Yield, totals
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.histfactory.axes import Axis
from fitgraph.likelihood.histfactory.terms import masked_in, predictions_of
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls

# Bins that differ by more than this factor get a logarithmic axis.
_LINEAR_RANGE = 30
_INCHES_PER_LETTER = 0.07
# No sample has an empty name.
_BACKGROUND = ""


def is_stacked(result: Result) -> bool:
    """Whether this is the plot that suits the fit."""
    terms = [*result.loss._terms(), *masked_in(result.loss)]
    return not result.loss._is_weighted and any(term._is_stacked for term in terms)


@plot
def plot_yields(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    prefit: bool = False,
    band: bool = True,
    channels: Sequence[str] | str | None = None,
    lower: str = "ratio",
    log: bool | None = None,
    edges: Any = None,
    per_width: bool = True,
    signal: str | None = None,
    signals: Sequence[str] | str | None = None,
    stacked: bool = True,
    components: Sequence[str] | str | None = None,
    colors: Mapping[str, Any] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw the bins of `channels`, by default all, after the fit or with `prefit` at its start values.

    The `lower` panel shows the "ratio" or the "pulls". By default the axis is logarithmic if the bins differ widely.
    Channels whose `edges` are known get a panel each. The `signal` goes on "top" of the stack, or is a "line".
    With `per_width`, bins of unequal width are scaled to the median width.
    """
    if lower not in ("ratio", "pulls"):
        raise InputError(f"The lower panel shows the 'ratio' or the 'pulls', not {lower!r}.")
    if signal not in (None, "top", "line"):
        raise InputError(f"The signal is drawn on 'top' of the stack or as a 'line', not {signal!r}.")
    if result.loss._is_weighted:
        raise InputError("A plot of yields has Poisson errors, which weighted data do not. Use kind='curves'.")
    canvas, predictions = Canvas(look), list(predictions_of(result.loss))
    hidden = [each for term in masked_in(result.loss) for each in predictions_of(term)]
    samples = list(dict.fromkeys(name for each in (*predictions, *hidden) for _, name, _ in each.places))
    named = chosen_components(signals, samples, "sample")
    signal_names = named or signals_in(result.loss)
    marked = signal_names if signal or named else ()
    if signal and not marked:
        raise InputError("No sample is scaled by a parameter of interest. Name the signal, as in signals=['ttH'].")
    lines = marked if signal == "line" else ()
    every = _yields(result, prefit, lines)
    shown = chosen_channels(channels, every) if channels else every
    canvas.know([*every, *result.names])
    labels = {name: canvas.label(name, name) for each in every.values() for name in each.samples}
    groups = layers_of(shown, chosen_components(components, labels, "sample"), marked, labels)
    layers = _layers(canvas, groups, chosen_colours(colors, labels, "sample"), signal_names, lines, stacked)
    masked = {name for each in hidden for name in each.observed}
    titles = {name: canvas.label(name) + " (masked)" * (name in masked) for name in shown}
    heading = canvas.label("Before the fit" if prefit else "After the fit")

    if (axes := axes_of(result.loss, shown, every, edges)) is None:
        rows = rows_of(shown, layers)
        cells, size = grid_of(len(rows), 1), _size(rows, titles, layers)
    else:
        rows = [row_of(name, each, layers, axes.get(name), per_width) for name, each in shown.items()]
        cells, size = grid_of(len(rows)), None
    places = canvas.panels(cells, size, is_paired=True, advice="Choose what to draw with channels=.")
    for row, (top, bottom) in zip(rows, places, strict=True):
        drawn = row if band else dataclasses.replace(row, errors=np.zeros(len(row.errors)))
        data, total, hatched, *stack = draw_samples(top, drawn, layers)
        scale_axes(top, drawn, layers, _needs_log(rows if axes is None else [row]) if log is None else log)
        if bottom is not None and lower == "pulls":
            draw_pulls(bottom, drawn)
        elif bottom is not None:
            draw_ratio(bottom, drawn, canvas.label("Data / bkg." if lines else "Data / model"))
        entries = [(data, canvas.label("Data"))]
        if not stacked or components is not None:
            entries.append((total, canvas.label("Background" if lines else "Model")))
        entries += [(hatched, canvas.label("Uncertainty"))] * bool(band)
        present = {name for channel in (shown if axes is None else row.channels) for name in shown[channel].samples}
        entries += [(h, each.label) for h, each in zip(stack, layers, strict=True) if present & {*each.samples}][::-1]
        if axes is None:
            _mark_channels(top, bottom, row, titles, _row_width(rows))
            top.set_ylabel("Events")
            _row_legend(canvas, top, drawn, entries, heading, is_first=row is rows[0])
        else:
            (name,) = row.channels
            _label_axes(canvas, top, bottom, row, axes.get(name), xlabel, per_width)
            canvas.legend(top, entries, *outline_of(drawn), title=f"{titles[name]}\n{heading}")
        if ylabel is not None:
            top.set_ylabel(ylabel)
        if xlabel is not None:
            (bottom or top).set_xlabel(xlabel)
        if bottom is not None:
            top.tick_params(labelbottom=False)
    for name, channel in shown.items():
        row = row_of(name, channel, [], (axes or {}).get(name), per_width)
        _record(canvas, name, channel, row, "background" if lines else "model")
    return canvas.finish(path, prefit or result.valid)


def _yields(result: Result, prefit: bool, lines: Collection[str]) -> dict[str, ChannelYields]:
    """The samples that are drawn as `lines` are left out of the total."""
    groups = {_BACKGROUND: lambda name: name not in lines} if lines else {}
    if prefit:
        found = totals(result.loss, result._problem.named(result._problem.start), groups)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitgraphWarning)  # The figure itself says that a fit is invalid.
            found = totals(result, None, groups)
    for name, channel in found.items() if lines else ():
        nothing = np.zeros(len(channel.observed))
        found[name] = dataclasses.replace(
            channel, total=channel.samples.pop(_BACKGROUND, Yield(nothing, nothing, 0, 0))
        )
    return found


def _layers(
    canvas: Canvas,
    groups: list[list[str]],
    colours: Mapping[str, Any],
    signals: Collection[str],
    lines: Collection[str],
    stacked: bool,
) -> list[Layer]:
    """Backgrounds take their colours from the top down, wherever the signal is drawn."""
    of_signal = [group[0] for group in reversed(groups) if all(name in signals for name in group)]
    others = [group[0] for group in reversed(groups) if group[0] not in of_signal]
    default = dict(zip([*others, *of_signal], stack_palette(len(others), len(of_signal)), strict=True))
    layers = []
    for group in groups:
        if len({canvas.label(name, name) for name in group}) > 1:
            layers.append(Layer(group, f"{len(group)} others", "0.85", stacked))
        else:
            colour = next((colours[name] for name in group if name in colours), default[group[0]])
            layers.append(Layer(group, canvas.label(group[0]), colour, stacked and group[0] not in lines))
    return layers


def _needs_log(rows: Sequence[Row]) -> bool:
    filled = np.concatenate([(row.scale * row.total)[row.total > 0] for row in rows])
    return bool(len(filled) and filled.max() > _LINEAR_RANGE * filled.min())


def _record(canvas: Canvas, name: str, channel: ChannelYields, row: Row, total: str) -> None:
    bins = {"x": row.centres, "x_low": row.edges[:-1], "x_high": row.edges[1:], "scale": row.scale}
    counts, expected = channel.observed, channel.total.values
    below, above = poisson_errors(counts)
    ratio, pull = counts / np.where(expected > 0, expected, np.nan), poisson_pulls(counts, expected)
    canvas.record(name, "data", **bins, y=counts, error_low=below, error_high=above, ratio=ratio, pull=pull)
    for series, each in (total, channel.total), *channel.samples.items():
        canvas.record(name, series, **bins, y=each.values, error=each.errors)


def _label_axes(
    canvas: Canvas, top: Axes, bottom: Axes | None, row: Row, axis: Axis | None, xlabel: str | None, per_width: bool
) -> None:
    """Of a channel that has a panel to itself."""
    for axes in filter(None, (top, bottom)):
        axes.set_xlim(row.edges[0], row.edges[-1])
        if axis is None:
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.tick_params(axis="x", which="minor", bottom=False, top=False)
    if axis is None:
        (bottom or top).set_xlabel("Bin")
        top.set_ylabel("Events")
        return
    label, unit = canvas.label(axis.title, canvas.label(axis.name, "")), unit_in(axis.title)
    if label and unit and not unit_in(label):
        label += f" [{unit}]"
    (bottom or top).set_xlabel(label or from_title(axis.title) or literal(axis.name) or "Observable")
    width = f"{np.median(np.diff(row.edges)):.3g} {unit_in(xlabel or '') or unit_in(label) or unit}".strip()
    top.set_ylabel(f"Events / {width if per_width or row.is_even else 'bin'}")


def _row_width(rows: Sequence[Row]) -> float:
    """In inches, for matplotlib's default text."""
    return float(np.clip(0.5 * max(row.borders[-1] for row in rows), 5.5, 12))


def _size(rows: Sequence[Row], titles: Mapping[str, str], layers: Sequence[Layer]) -> tuple[float, float]:
    width, letters = _row_width(rows), max([12, *(len(each.label) for each in layers)])
    height = sum(4.6 + _label_height(row, titles, width) for row in rows)
    return scaled(width + 1.4 + _INCHES_PER_LETTER * letters), scaled(height)


def _label_height(row: Row, titles: Mapping[str, str], width: float) -> float:
    """The inches that the channels' names need when they stand upright, or 0 if they fit lying down."""
    lengths = _INCHES_PER_LETTER * np.array([len(titles[name]) for name in row.channels])
    return 0.0 if (lengths < width * np.diff(row.borders) / row.borders[-1]).all() else float(lengths.max())


def _mark_channels(top: Axes, bottom: Axes | None, row: Row, titles: Mapping[str, str], width: float) -> None:
    for axes in filter(None, (top, bottom)):
        axes.vlines(row.borders[1:-1], 0, 1, transform=axes.get_xaxis_transform(), color="0.35", linewidth=scaled(0.6))
        axes.tick_params(axis="x", which="both", length=0)
        axes.set_xlim(0, row.borders[-1])
    # A user's axes may be narrower than those that would have been made.
    width = min(width, top.figure.bbox.width / top.figure.dpi / scaled(1) * max(top.get_position().width, 0.75))
    middles, rotation = (row.borders[:-1] + row.borders[1:]) / 2, 90 if _label_height(row, titles, width) else 0
    (bottom or top).set_xticks(middles, [titles[name] for name in row.channels], rotation=rotation, fontsize=scaled(8))


def _row_legend(canvas: Canvas, axes: Axes, row: Row, entries: Entries, heading: str, *, is_first: bool) -> None:
    """One for all rows: beside them, or inside a user's axes, which have no room beside them."""
    if is_first and canvas.owns_figure:
        legend(canvas.figure, entries, loc="outside right upper", fontsize=scaled(8), title=heading, borderaxespad=0.3)
    elif is_first:
        canvas.legend(axes, entries, *outline_of(row), title=heading)
