"""Draws the pulls of a toy study against a unit normal."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgraph._typing import Floats
from fitgraph.display.plots.figures import BLUE, RED, SKY, checked_top, chosen_names, finish, label, new_figure
from fitgraph.display.text.toy_tables import PullSummary, toy_heading, valid_pulls
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.toys.study import ToyStudy

_REACH = 5.0


def plot_toys(
    study: ToyStudy,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Any = None,
    top: int | None = 12,
    title: str | None = None,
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
    columns = len(names) if len(names) <= 3 else math.ceil(math.sqrt(len(names)))
    rows = math.ceil(len(names) / columns)
    figure = new_figure(max(3.7 * columns, 4.8), 2.9 * rows + 0.6)
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1)
        _draw(axes, pulls[name])
        axes.set_title(label(name), fontsize=10 if len(name) < 36 else 7.5)
    return finish(figure, path, heading if title is None else title, True)


def _farthest(pulls: dict[str, Floats], top: int | None) -> list[str]:
    def distance(name: str) -> float:
        summary = PullSummary.of(pulls[name])
        return float(np.nan_to_num(abs(summary.mean) + abs(summary.width - 1)))

    kept = set(sorted(pulls, key=distance, reverse=True)[:top])
    return [name for name in pulls if name in kept]


def _draw(axes: Axes, pulls: Floats) -> None:
    edges = np.linspace(-_REACH, _REACH, 21 if len(pulls) < 1000 else 41)
    counts, x = np.histogram(pulls, edges)[0], np.linspace(-_REACH, _REACH, 201)
    normal = len(pulls) * (edges[1] - edges[0]) * np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)
    axes.stairs(counts, edges, fill=True, color=SKY, alpha=0.7)
    axes.plot(x, normal, color=BLUE, linewidth=1.4)
    mean, width = PullSummary.of(pulls).texts()
    axes.text(0.03, 0.97, f"Mean {mean}\nWidth {width}", transform=axes.transAxes, va="top", fontsize=8.5)
    if beyond := len(pulls) - counts.sum():
        words = f"{beyond:,} beyond ±{_REACH:g}"
        axes.text(0.97, 0.97, words, transform=axes.transAxes, va="top", ha="right", fontsize=8.5, color=RED)
    axes.set(xlim=(-_REACH, _REACH), ylim=(0, 1.3 * max(counts.max(), normal.max(), 1)), xlabel="Pull", ylabel="Toys")
