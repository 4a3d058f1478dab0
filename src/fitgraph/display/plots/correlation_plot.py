"""Draws a fit's correlation matrix."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import checked_top, finish, label, new_figure
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_MAX_NUMBERED = 20
_MAX_NAMED = 120


def plot_correlations(
    result: Result, path: str | os.PathLike[str] | None = None, *, top: int | None = 40, title: str | None = None
) -> Figure:
    """Draw the `top` free parameters that have the strongest correlations, or with None all, in the model's order."""
    fixed = set(result.fixed)
    free = np.flatnonzero([name not in fixed for name in result.names])
    if not len(free):
        raise InputError("Every parameter is fixed, so there are no correlations to draw.")
    correlation = result.correlation
    strongest = np.nan_to_num(abs(correlation[np.ix_(free, free)] - np.eye(len(free)))).max(axis=1)
    kept = np.sort(free[np.argsort(-strongest, kind="stable")[: checked_top(top)]])
    matrix, count = correlation[np.ix_(kept, kept)], len(kept)
    names = [label(result.names[index]) for index in kept] if count <= _MAX_NAMED else []
    side = max(3.0, count * (0.42 if count <= _MAX_NUMBERED else 0.16)) if names else 9.0
    margin = 0.6 + 0.062 * max(map(len, names), default=0)
    figure = new_figure(side + margin + 1.0, side + margin)
    axes = figure.add_subplot()
    axes.set_facecolor("0.8")  # Shows where a correlation is not known.
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest", aspect="auto")
    figure.colorbar(image, label="Correlation", aspect=30)
    if names:
        axes.set_xticks(range(count), names, rotation=90, fontsize=7.5)
        axes.set_yticks(range(count), names, fontsize=7.5)
    else:
        axes.set(xlabel="Free parameter", ylabel="Free parameter")
    if count <= _MAX_NUMBERED:
        for i, j in np.argwhere(abs(matrix) >= 0.005):
            colour = "white" if abs(matrix[i, j]) > 0.6 else "black"
            axes.text(j, i, f"{matrix[i, j]:.2f}", ha="center", va="center", fontsize=7.5, color=colour)
    if title is None and count < len(free):
        title = f"The {count} most correlated of {len(free)} free parameters"
    return finish(figure, path, title, result.valid)
