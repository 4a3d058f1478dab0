"""A least-squares fit as points, a curve and pulls."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fitgraph._typing import Floats
from fitgraph.display.plots.panel import Panel
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node
from fitgraph.inference.fit.bands import curve_of, function_band, node_band
from fitgraph.likelihood.least_squares import LeastSquares
from fitgraph.model.integration.adaptive import with_values

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_CURVE_POINTS = 601


def curve_panel(loss: LeastSquares, values: Mapping[str, float], free: int, banded: Result | None = None) -> Panel:
    """With several variables there is no one axis, so the points are drawn in their own order."""
    predicted = loss._predicted(values)
    residuals = loss.y - predicted
    errors = loss.errors
    if errors is None:
        errors = np.full(len(residuals), math.sqrt(loss._unit(float(residuals @ residuals), free)))
    if isinstance(loss.x, tuple):
        x = np.arange(len(residuals), dtype=float)
        curve_x, curve = x, predicted
    else:
        x = loss.x
        curve_x, curve = _smooth_curve(loss, x, values, predicted) or (x, predicted)
    band = None
    if banded:
        is_smooth = len(curve_x) > len(x)
        band = (function_band(banded, loss, curve_x) if is_smooth else node_band(banded, _at_points(loss))).error
    order = np.argsort(curve_x)
    return Panel(
        x_label="Point" if isinstance(loss.x, tuple) else "x",
        y_label="y",
        x=x,
        y=loss.y,
        y_errors=np.array([errors, errors]),
        pulls=residuals / np.where(errors > 0, errors, 1),
        curve_x=curve_x[order],
        curve=curve[order],
        band=None if band is None else band[order],
    )


def _at_points(loss: LeastSquares) -> Node:
    # The data come along because they tell the length, even of a flat curve.
    return loss._observations[0].expected + 0 * loss._observations[0].data


def _heights(loss: LeastSquares, points: Floats, values: Mapping[str, float]) -> Floats:
    if loss._blindings:
        # Such a function holds an expression of its parameters, which plain numbers do not reach.
        return evaluate(with_values([curve_of(loss, points)], values), {})[0]
    return np.asarray(loss.function(points, *(values[name] for name in loss.names)), float)


def _smooth_curve(
    loss: LeastSquares, x: Floats, values: Mapping[str, float], predicted: Floats
) -> tuple[Floats, Floats] | None:
    """The function between the points too, or None if it has values only at the points that were fitted."""
    points = np.concatenate([x, np.linspace(x.min(), x.max(), _CURVE_POINTS)])
    try:
        with np.errstate(all="ignore"):
            heights = _heights(loss, points, values)
        heights = np.broadcast_to(heights, points.shape)
    # The user's function may hold arrays as long as the data, and fail in any way on other points.
    except Exception:
        return None
    agrees = np.allclose(heights[: len(x)], predicted, rtol=1e-6, atol=1e-9 * abs(predicted).max())
    return (points, heights) if agrees else None
