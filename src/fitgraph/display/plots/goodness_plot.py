"""Draws the data's goodness of fit among that of toys."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    plot,
)
from fitgraph.display.plots.legends import OPAQUE
from fitgraph.display.plots.style import (
    main_colour,
    thick,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.goodness import GoodnessOfFit

_LABELS = {
    "saturated": "-2 log λ to the saturated model",
    "ks": "Kolmogorov-Smirnov distance",
    "ad": "Anderson-Darling distance",
}


@plot
def plot_goodness(goodness: GoodnessOfFit, path: str | os.PathLike[str] | None = None, **look: Unpack[Look]) -> Figure:
    """The toys that fit at least as badly as the data are shaded."""
    toys = goodness.distribution[np.isfinite(goodness.distribution)]
    if not len(toys):
        raise InputError("The plot of a goodness of fit shows its toys, and this one has none. Ask for toys.")
    canvas = Canvas(look)
    axes = canvas.axes()
    counts, edges = np.histogram(toys, min(max(len(toys) // 40, 10), 50))
    outline = axes.stairs(counts, edges, color=main_colour(), linewidth=thick(1.5))
    beyond = np.append(max(goodness.statistic, edges[0]), edges[1:][edges[1:] > goodness.statistic])
    if len(beyond) > 1:
        axes.stairs(counts[1 - len(beyond) :], beyond, color=main_colour(), alpha=0.3, fill=True)
    line = axes.axvline(goodness.statistic, color="black", linewidth=thick(1.8))
    axes.margins(x=0.05)
    axes.set(xlabel=_LABELS[goodness.test], ylabel="Toys", ylim=(0, 1.3 * counts.max()))
    entries = [(outline, f"{goodness.toys:,} toys"), (line, f"Observed, p = {goodness.p_value:.3g}")]
    canvas.legend(axes, entries, edges[1:], counts, **OPAQUE)
    canvas.record("goodness", "toys", x_low=edges[:-1], x_high=edges[1:], y=counts)
    canvas.record("goodness", "observed", x=goodness.statistic, p_value=goodness.p_value)
    return canvas.finish(path, goodness.valid)
