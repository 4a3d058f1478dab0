"""Draws the pulls of a toy study against a unit normal."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    captions_of,
    checked_top,
    chosen_names,
    grid_of,
    plot,
)
from fitgraph.display.plots.style import (
    RED,
    main_colour,
    scaled,
    thick,
)
from fitgraph.display.text.toy_tables import PullSummary, toy_heading, valid_pulls
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.toys.study import ToyStudy

_REACH = 5.0


@plot
def plot_toys(
    study: ToyStudy,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Any = None,
    top: int | None = 12,
    **look: Unpack[Look],
) -> Figure:
    """Draw `parameters`, or else the `top` whose pulls are farthest from a unit normal, in the model's order."""
    pulls, heading = valid_pulls(study), toy_heading(study)
    if not pulls:
        raise InputError("Every parameter is fixed, so there are no pulls to draw.")
    if parameters is None:
        names = _farthest(pulls, checked_top(top))
    else:
        names = chosen_names(parameters, pulls, "free parameter")
    if parameters is None and len(names) < len(pulls):
        heading += f"\nThe {len(names)} of {len(pulls)} parameters that are farthest from a unit normal"
    canvas, cells = Canvas(look, captions_of(study)), grid_of(len(names))
    rows, columns = (np.max(cells, axis=0) + 1).tolist()
    size = scaled(max(3.7 * columns, 4.8)), scaled(2.9 * rows + 0.6)
    places = canvas.panels(cells, size, advice="Choose what to draw with parameters=.")
    canvas.headed = [(places[0][0], places[columns - 1][0])]
    for name, (axes, _) in zip(names, places, strict=True):
        _draw(canvas, axes, name, pulls[name])
    return canvas.finish(path, True, heading if canvas.owns_figure else None)


def _farthest(pulls: dict[str, Floats], top: int | None) -> list[str]:
    def distance(name: str) -> float:
        summary = PullSummary.of(pulls[name])
        return float(np.nan_to_num(abs(summary.mean) + abs(summary.width - 1)))

    kept = set(sorted(pulls, key=distance, reverse=True)[:top])
    return [name for name in pulls if name in kept]


def _draw(canvas: Canvas, axes: Axes, name: str, pulls: Floats) -> None:
    edges = np.linspace(-_REACH, _REACH, 21 if len(pulls) < 1000 else 41)
    counts, x = np.histogram(pulls, edges)[0], np.linspace(-_REACH, _REACH, 201)
    normal = len(pulls) * (edges[1] - edges[0]) * np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)
    axes.stairs(counts, edges, fill=True, color=main_colour(), alpha=0.4, linewidth=0)
    axes.plot(x, normal, color=main_colour(), linewidth=thick(1.4))
    mean, width = PullSummary.of(pulls).texts()
    axes.text(0.03, 0.97, f"Mean {mean}\nWidth {width}", transform=axes.transAxes, va="top", fontsize=scaled(8.5))
    if beyond := len(pulls) - counts.sum():
        words = f"{beyond:,} beyond ±{_REACH:g}"
        axes.text(0.97, 0.97, words, transform=axes.transAxes, va="top", ha="right", fontsize=scaled(8.5), color=RED)
    axes.set(xlim=(-_REACH, _REACH), ylim=(0, 1.35 * max(counts.max(), normal.max(), 1)), ylabel="Toys")
    axes.set_xlabel(f"Pull of {canvas.label(name)}")
    canvas.record(name, "toys", x_low=edges[:-1], x_high=edges[1:], y=counts)
    canvas.record(name, "normal", x=x, y=normal)
