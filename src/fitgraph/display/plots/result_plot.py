"""Chooses among the plots of a fit."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from fitgraph.display.plots.contour_plot import plot_contours
from fitgraph.display.plots.correlation_plot import plot_correlations
from fitgraph.display.plots.fit_panels import has_panels
from fitgraph.display.plots.fit_plot import plot_curves
from fitgraph.display.plots.pull_plot import plot_pulls
from fitgraph.display.plots.share_plot import plot_asymmetry, plot_efficiency
from fitgraph.display.plots.yield_plot import is_stacked, plot_yields
from fitgraph.model.variables import unknown_name

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_KINDS: dict[str, Callable[..., Figure]] = {
    "curves": plot_curves,
    "asymmetry": plot_asymmetry,
    "efficiency": plot_efficiency,
    "yields": plot_yields,
    "pulls": plot_pulls,
    "correlations": plot_correlations,
    "contour": plot_contours,
}


def plot_result(
    result: Result, path: str | os.PathLike[str] | None = None, *, kind: str | None = None, **options: Any
) -> Figure:
    """By default the data against the model: as "curves" where there are any, but as "yields" for a workspace."""
    if kind is None:
        kind = "yields" if is_stacked(result) or (not has_panels(result) and result.loss._predictions()) else "curves"
    if kind not in _KINDS:
        raise unknown_name(kind, _KINDS, "plot")
    return _KINDS[kind](result, path, **options)
