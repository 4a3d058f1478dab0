"""Draws the largest impacts on the parameter of interest, with the pulls over them."""

from __future__ import annotations

import os
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import Canvas, Look, checked_top, plot
from fitgraph.display.plots.legends import legend
from fitgraph.display.plots.style import ORANGE, SKY, palette, points, scaled, thick
from fitgraph.display.text.rounding import rounded
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import Ranking, _pulls
from fitgraph.inference.fit.result import Result


@plot
def plot_ranking(
    ranking: Ranking,
    path: str | os.PathLike[str] | None = None,
    *,
    top: int | None = 20,
    xlabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw the `top` parameters, or with None all. One that has no constraint has its fitted value, and no pull."""
    names, result, poi = ranking.names[: checked_top(top)], ranking.result, ranking.poi
    if not names:
        raise InputError(f"No parameter but '{poi}' is free, so there is no ranking to draw.")
    canvas, pulls = Canvas(look, result.loss._table.captions(), result.blind), _pulls(result)
    canvas.know(result.names)
    labels = [canvas.label(name) if name in pulls else _fitted(canvas, result, name) for name in names]
    shifts, places = np.array([ranking.shifts[name] for name in names]).T, np.arange(len(names))
    down, up = np.nan_to_num(shifts)
    values, errors = np.array([pulls.get(name, (np.nan, np.nan)) for name in names]).T
    bars = canvas.axes((scaled(5.6 + 0.07 * max(map(len, labels))), scaled(2.2 + 0.27 * len(names))))
    # Where both shifts go the same way, the longer bar would hide the shorter.
    heights, colours = np.where(down * up > 0, 0.35, 0.7), palette(2, (SKY, ORANGE))
    raised = bars.barh(places - (0.7 - heights) / 2, up, heights, color=colours[0], linewidth=0)
    lowered = bars.barh(places + (0.7 - heights) / 2, down, heights, color=colours[1], linewidth=0)
    reach = 1.1 * float(np.abs([down, up]).max()) or 1.0
    bars.set_yticks(places, labels, fontsize=scaled(8.5))
    bars.tick_params(axis="y", which="both", length=0)
    bars.tick_params(axis="x", which="both", top=False)
    bars.locator_params(axis="x", nbins=6)
    # The rows left free are for the parameter of interest above, and the legend below.
    bars.set(xlim=(-reach, reach), ylim=(len(names) + 1, -2))
    bars.text(0, -1.25, _fitted(canvas, result, poi), ha="center", va="center", fontsize=scaled(11))
    change = f"change in {canvas.axis_label(poi)}"
    if not np.any([down, up]):
        change = f"no change in {canvas.label(poi)}, as when it rests on a bound"
    bars.set_xlabel(f"Bars: {change}" if xlabel is None else canvas.axis_label(poi, xlabel))
    entries = [(raised, "Held at +1σ"), (lowered, "Held at −1σ"), (_draw_pulls(bars, values, errors), "Pull")]
    legend(bars, entries, loc="lower center", ncols=3, fontsize=scaled(8.5), borderaxespad=0.4)

    fitted = {"value": [result.values[name] for name in names], "error": [result.errors[name] for name in names]}
    moved = {"shift_down": shifts[0], "shift_up": shifts[1]}
    canvas.record("ranking", "impacts", name=names, **moved, pull=values, pull_error=errors, **fitted)
    canvas.record("ranking", "poi", name=poi, value=result.values[poi], error=result.errors[poi])
    return canvas.finish(path, ranking.valid)


def _fitted(canvas: Canvas, result: Result, name: str) -> str:
    numbers = " ± ".join(rounded(result.values[name], result.errors[name]))
    return f"{canvas.label(name)} = {numbers} {canvas.unit(name)}".strip() + canvas.mark(name)


def _draw_pulls(bars: Axes, values: Floats, errors: Floats) -> object:
    """On a second scale below the first, which leaves the top free for the experiment's label."""
    axes = bars.twiny()
    axes.spines["bottom"].set_position(("outward", scaled(30) + 1.3 * float(bars.xaxis.label.get_fontsize())))
    axes.xaxis.set_ticks_position("bottom")
    axes.xaxis.set_label_position("bottom")
    styles: Any = ["dashed", "solid", "dashed"]
    axes.vlines([-1, 0, 1], -0.5, len(values) - 0.5, color="0.4", linewidth=thick(0.7), linestyles=styles)
    reach = float(np.fmax.reduce(abs(values) + errors + 0.2, initial=2.0))
    axes.set(xlim=(-reach, reach), xlabel="Points: pull, in widths of the constraint")
    return axes.errorbar(values, np.arange(len(values)), xerr=errors, **points(4))
