"""Draws a fit's correlation matrix."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    checked_top,
    plot,
)
from fitgraph.display.plots.style import (
    scaled,
)
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_MAX_NUMBERED = 20
_MAX_NAMED = 120


@plot
def plot_correlations(
    result: Result, path: str | os.PathLike[str] | None = None, *, top: int | None = 40, **look: Unpack[Look]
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
    canvas = Canvas(look, result.loss._table.captions())
    canvas.know(result.names)
    names = [canvas.label(result.names[index]) for index in kept] if count <= _MAX_NAMED else []
    side = max(3.0, count * (0.42 if count <= _MAX_NUMBERED else 0.16)) if names else 9.0
    margin = 0.6 + 0.062 * max(map(len, names), default=0)
    axes = canvas.axes((scaled(side + margin + 1.0), scaled(side + margin)))
    axes.set_facecolor("0.8")  # Shows where a correlation is not known.
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest", aspect="auto")
    canvas.colorbar(image, axes, "Correlation")
    axes.tick_params(which="both", length=0)
    if names:
        axes.set_xticks(range(count), names, rotation=90, fontsize=scaled(7.5))
        axes.set_yticks(range(count), names, fontsize=scaled(7.5))
    else:
        axes.set(xlabel="Free parameter", ylabel="Free parameter")
    if count <= _MAX_NUMBERED:
        for i, j in np.argwhere(abs(matrix) >= 0.005):
            colour = "white" if abs(matrix[i, j]) > 0.6 else "black"
            axes.text(j, i, f"{matrix[i, j]:.2f}", ha="center", va="center", fontsize=scaled(7.5), color=colour)
    rows, columns = np.meshgrid(*[np.take(result.names, kept)] * 2, indexing="ij")
    canvas.record("correlations", "correlations", row=rows.ravel(), column=columns.ravel(), value=matrix.ravel())
    title = f"The {count} most correlated of {len(free)} free parameters" if count < len(free) else None
    return canvas.finish(path, result.valid, title)
