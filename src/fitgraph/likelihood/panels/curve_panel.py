"""A least-squares fit as points, a curve and pulls."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node
from fitgraph.likelihood.least_squares import LeastSquares
from fitgraph.likelihood.panels.panel import Panel, PanelRequest
from fitgraph.model.integration.adaptive import with_values

_CURVE_POINTS = 601


def curve_panel(loss: LeastSquares, request: PanelRequest) -> Panel:
    """With several variables there is no one axis, so the points are drawn in their own order."""
    predicted = loss._predicted(request.values)
    residuals = loss.y - predicted
    errors = loss.errors
    if errors is None:
        errors = np.full(len(residuals), math.sqrt(loss._unit(float(residuals @ residuals), request.free)))
    if isinstance(loss.x, tuple):
        x = np.arange(len(residuals), dtype=float)
        curve_x, curve = x, predicted
    else:
        x = loss.x
        curve_x, curve = _smooth_curve(loss, x, request.values, predicted) or (x, predicted)
    band = None
    if request.propagate:
        band = request.band(loss._curve_at(curve_x) if len(curve_x) > len(x) else _at_points(loss))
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
        return evaluate(with_values([loss._curve_at(points)], values), {})[0]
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
