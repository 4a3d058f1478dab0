"""Draws the observed CLs over its expected band, and where it crosses the level."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    plot,
)
from fitgraph.display.plots.style import (
    GREEN,
    VERMILION,
    YELLOW,
    scaled,
    thick,
)
from fitgraph.errors import InputError
from fitgraph.inference.hypothesis.asymptotics import tail
from fitgraph.model.data.columns import finite_floats

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.limits import Limit

_POINTS = 40


@plot
def plot_limit(
    limit: Limit,
    path: str | os.PathLike[str] | None = None,
    *,
    points: Sequence[float] | None = None,
    log: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Draw CLs at `points`, by default from 0 to beyond the highest limit. Without toys, each takes two fits."""
    if points is None:
        end = max(limit.points, default=1.15 * max([limit.observed, *limit.expected]))
        x = np.union1d(np.linspace(0, end, _POINTS), [limit.observed, *limit.points])
    else:
        x = np.unique(finite_floats(points, "The list of points"))
    if len(x) < 2 or x[0] < 0:
        raise InputError("The plot of a limit needs at least two different points, and none below 0.")
    observed, expected = limit.curve(x.tolist())
    canvas = Canvas(look, captions_of(limit))
    axes = canvas.axes()
    (line,) = axes.plot(x, observed, color="black", linewidth=thick(1.8), zorder=4)
    error = f" ± {limit.error:.2g}" if limit.points else ""
    entries: list[tuple[Any, str]] = [(line, f"{canvas.label('Observed')}, limit {limit.observed:.3g}{error}")]
    if limit.points:
        (dots,) = axes.plot(
            limit.points, limit.curve(limit.points)[0], "o", color="black", markersize=scaled(4), zorder=5
        )
        entries.append((dots, canvas.label("Tested with toys")))
    order = np.argsort(limit.quantiles).tolist()
    # Quantiles pair up from the outside in, and the one left over is a line.
    if len(order) % 2:
        middle = order[len(order) // 2]
        (line,) = axes.plot(x, expected[:, middle], "--", color="black", linewidth=thick(1.3), zorder=3)
        which = "" if np.isclose(limit.quantiles[middle], 0.5) else f" at {limit.quantiles[middle]:.1%}"
        entries.append((line, f"{canvas.label('Expected')}{which}, limit {limit.expected[middle]:.3g}"))
    for depth, outer in enumerate(reversed(range(len(order) // 2))):
        low, high, colour = order[outer], order[-1 - outer], (GREEN, YELLOW)[depth % 2]
        band = axes.fill_between(x, expected[:, low], expected[:, high], color=colour, linewidth=0, zorder=-depth)
        entries.append((band, _band_label(canvas, limit.quantiles[low], limit.quantiles[high])))
    line = axes.axhline(1 - limit.level, color=VERMILION, linewidth=thick(1.2))
    entries.append((line, canvas.label(f"{100 * limit.level:g}% CL")))
    axes.set(yscale="log" if log else "linear", xlim=(x[0], x[-1]), ylim=((1 - limit.level) / 100 if log else 0, 1.05))
    axes.set(xlabel=canvas.axis_label(limit.poi, xlabel), ylabel="CLs" if ylabel is None else ylabel)
    canvas.legend(axes, entries, x, np.fmax.reduce([observed, *expected.T]))
    canvas.record("limit", "observed", x=x, y=observed)
    for quantile, curve in zip(limit.quantiles, expected.T, strict=True):
        canvas.record("limit", f"expected {quantile:.1%}", x=x, y=curve)
    canvas.record("limit", "limits", quantile=[np.nan, *limit.quantiles], limit=[limit.observed, *limit.expected])
    return canvas.finish(path, limit.valid)


def _band_label(canvas: Canvas, low: float, high: float) -> str:
    words = f", {low:.1%} to {high:.1%}"
    for sigmas in 1, 2:
        if np.allclose([low, 1 - high], tail(sigmas), 0, 5e-4):
            words = f" ±{sigmas}σ"
    return canvas.label(f"Expected{words}", canvas.label("Expected") + words)
