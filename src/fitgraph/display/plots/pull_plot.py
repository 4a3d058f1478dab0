"""Draws how far a fit has moved and narrowed each constrained parameter."""

from __future__ import annotations

import math
import os
from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from fitgraph.display.plots.figures import (
    Canvas,
    Look,
    checked_top,
    grid_of,
    plot,
)
from fitgraph.display.plots.style import (
    GREEN,
    YELLOW,
    points,
    scaled,
    thick,
)
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics.impacts import _pulls
from fitgraph.inference.fit.result import Result

_ROWS = 50
_MAX_COLUMNS = 5


@plot
def plot_pulls(
    result: Result, path: str | os.PathLike[str] | None = None, *, top: int | None = 100, **look: Unpack[Look]
) -> Figure:
    """Draw the `top` parameters that the fit pulls or narrows most, or with None all, in the model's order."""
    pulls = _pulls(result)
    if not pulls:
        raise InputError("No free parameter has a constraint, so there are no pulls to draw.")
    change = {name: np.nan_to_num(abs(pull.value) + abs(1 - pull.error), nan=np.inf) for name, pull in pulls.items()}
    kept = set(sorted(pulls, key=lambda name: -change[name])[: checked_top(top)])
    names = [name for name in pulls if name in kept]
    canvas = Canvas(look, result.loss._table.captions())
    canvas.know(result.names)
    columns = min(math.ceil(len(names) / _ROWS), _MAX_COLUMNS) if canvas.owns_figure else 1
    rows = math.ceil(len(names) / columns)
    reach = max(2.6, *(abs(pulls[name].value) + 0.5 for name in names))
    longest = max(len(canvas.label(name)) for name in names)
    places = canvas.panels(
        grid_of(columns, columns), (scaled(columns * (3.6 + 0.062 * longest)), scaled(1.3 + 0.17 * rows))
    )
    canvas.headed = [(places[0][0], places[-1][0])]
    for column, (axes, _) in enumerate(places):
        part = names[column * rows : (column + 1) * rows]
        values, errors = np.array([pulls[name] for name in part]).T
        axes.axvspan(-2, 2, color=YELLOW, linewidth=0)
        axes.axvspan(-1, 1, color=GREEN, linewidth=0)
        axes.axvline(0, color="0.3", linewidth=thick(0.8), linestyle="--")
        axes.errorbar(values, range(len(part)), xerr=errors, **points())
        axes.tick_params(axis="y", which="both", length=0)
        axes.set_axisbelow(False)
        axes.set_yticks(range(len(part)), [canvas.label(name) for name in part], fontsize=scaled(7.5))
        axes.set(xlim=(-reach, reach), ylim=(rows - 0.3, -0.7), xlabel="Pull, in widths of the constraint")
    values, errors = np.array([pulls[name] for name in names]).T
    canvas.record("pulls", "pulls", name=names, pull=values, pull_error=errors)
    title = f"The {len(names)} most pulled or narrowed of {len(pulls)} constrained parameters"
    return canvas.finish(path, result.valid, title if len(names) < len(pulls) else None)
