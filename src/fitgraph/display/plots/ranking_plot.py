"""Draws the largest impacts on the parameter of interest, with the pulls over them."""

from __future__ import annotations

import os

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import ORANGE, SKY, checked_top, finish, label, legend, new_figure
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import Ranking, _pulls


def plot_ranking(
    ranking: Ranking, path: str | os.PathLike[str] | None = None, *, top: int | None = 20, title: str | None = None
) -> Figure:
    """Draw the `top` parameters, or with None all. One that has no constraint has no pull."""
    names = ranking.names[: checked_top(top)]
    if not names:
        raise InputError(f"No parameter but '{ranking.poi}' is free, so there is no ranking to draw.")
    labels, places, pulls = [label(name) for name in names], np.arange(len(names)), _pulls(ranking.result)
    down, up = np.nan_to_num([ranking.shifts[name] for name in names]).T
    values, errors = np.array([pulls.get(name, (np.nan, np.nan)) for name in names]).T
    figure = new_figure(5.6 + 0.07 * max(map(len, labels)), 1.8 + 0.27 * len(names))
    bars = figure.add_subplot()
    # Where both shifts go the same way, the longer bar would hide the shorter.
    heights = np.where(down * up > 0, 0.35, 0.7)
    raised = bars.barh(places - (0.7 - heights) / 2, up, heights, color=SKY)
    lowered = bars.barh(places + (0.7 - heights) / 2, down, heights, color=ORANGE)
    reach = 1.1 * float(np.abs([down, up]).max()) or 1.0
    bars.set_yticks(places, labels, fontsize=8.5)
    bars.set(xlim=(-reach, reach), ylim=(len(names) - 0.4, -0.6), xlabel=f"Change in {label(ranking.poi)}")
    bars.locator_params(axis="x", nbins=6)
    points = bars.twiny()
    for x in -1, 0, 1:
        points.axvline(x, color="0.4", linewidth=0.7, linestyle="--" if x else "-")
    pulled = points.errorbar(values, places, xerr=errors, fmt="o", color="black", markersize=4, elinewidth=1)
    reach = float(np.fmax.reduce(abs(values) + errors + 0.2, initial=2.0))
    points.set(xlim=(-reach, reach), xlabel="Pull, in widths of the constraint")
    if not np.any([down, up]):
        bars.set_xlabel(f"No change in {label(ranking.poi)}, as when it rests on a bound")
    entries = [(raised, "Held at +1σ"), (lowered, "Held at −1σ"), (pulled, "Pull")]
    legend(figure, entries, loc="outside lower right", ncols=3, fontsize=9)
    return finish(figure, path, title, ranking.valid)
