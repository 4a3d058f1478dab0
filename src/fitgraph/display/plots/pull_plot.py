"""Draws how far a fit has moved and narrowed each constrained parameter."""

from __future__ import annotations

import math
import os

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import GREEN, YELLOW, checked_top, finish, label, new_figure
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import _pulls
from fitgraph.inference.fit.result import Result

_ROWS = 50
_MAX_COLUMNS = 5


def plot_pulls(
    result: Result, path: str | os.PathLike[str] | None = None, *, top: int | None = 100, title: str | None = None
) -> Figure:
    """Draw the `top` parameters that the fit pulls or narrows most, or with None all, in the model's order."""
    pulls = _pulls(result)
    if not pulls:
        raise InputError("No free parameter has a constraint, so there are no pulls to draw.")
    change = {name: np.nan_to_num(abs(pull.value) + abs(1 - pull.error), nan=np.inf) for name, pull in pulls.items()}
    kept = set(sorted(pulls, key=lambda name: -change[name])[: checked_top(top)])
    names = [name for name in pulls if name in kept]
    columns = min(math.ceil(len(names) / _ROWS), _MAX_COLUMNS)
    rows = math.ceil(len(names) / columns)
    reach = max(2.6, *(abs(pulls[name].value) + 0.5 for name in names))
    longest = max(len(label(name)) for name in names)
    figure = new_figure(columns * (3.6 + 0.062 * longest), 1.3 + 0.17 * rows)
    for column, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
        part = names[column * rows : (column + 1) * rows]
        values, errors = np.array([pulls[name] for name in part]).T
        axes.axvspan(-2, 2, color=YELLOW, linewidth=0)
        axes.axvspan(-1, 1, color=GREEN, linewidth=0)
        axes.axvline(0, color="0.3", linewidth=0.8, linestyle="--")
        axes.errorbar(values, range(len(part)), xerr=errors, fmt="o", color="black", markersize=3, elinewidth=0.9)
        axes.set_yticks(range(len(part)), [label(name) for name in part], fontsize=7.5)
        axes.set(xlim=(-reach, reach), ylim=(rows - 0.3, -0.7), xlabel="Pull, in widths of the constraint")
    if title is None and len(names) < len(pulls):
        title = f"The {len(names)} most pulled or narrowed of {len(pulls)} constrained parameters"
    return finish(figure, path, title, result.valid)
