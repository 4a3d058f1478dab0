"""Draws the data's goodness of fit among that of toys."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    BLUE,
    finish,
    legend,
    new_figure,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.goodness import GoodnessOfFit

_LABELS = {
    "saturated": "-2 log λ to the saturated model",
    "ks": "Kolmogorov-Smirnov distance",
    "ad": "Anderson-Darling distance",
}


def plot_goodness(
    goodness: GoodnessOfFit, path: str | os.PathLike[str] | None = None, *, title: str | None = None
) -> Figure:
    """The toys that fit at least as badly as the data are shaded."""
    toys = goodness.distribution[np.isfinite(goodness.distribution)]
    if not len(toys):
        raise InputError("The plot of a goodness of fit shows its toys, and this one has none. Ask for toys.")
    figure = new_figure(6.4, 4.8)
    axes = figure.add_subplot()
    counts, edges = np.histogram(toys, min(max(len(toys) // 40, 10), 50))
    outline = axes.stairs(counts, edges, color=BLUE, linewidth=1.5)
    beyond = np.append(max(goodness.statistic, edges[0]), edges[1:][edges[1:] > goodness.statistic])
    if len(beyond) > 1:
        axes.stairs(counts[1 - len(beyond) :], beyond, color=BLUE, alpha=0.3, fill=True)
    line = axes.axvline(goodness.statistic, color="black", linewidth=1.8)
    axes.set(xlabel=_LABELS[goodness.test], ylabel="Toys", ylim=(0, 1.3 * counts.max()))
    entries = [(outline, f"{goodness.toys:,} toys"), (line, f"Observed, p = {goodness.p_value:.3g}")]
    legend(axes, entries, loc="upper right", frameon=True, edgecolor="none", framealpha=1)
    return finish(figure, path, title, goodness.valid)
