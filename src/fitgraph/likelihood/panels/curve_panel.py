"""A least-squares fit as points, a curve and pulls."""

from __future__ import annotations

import math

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
    # The imaginary parts follow the real ones.
    rows = slice(loss._count, None) if request.axis == "imag" else slice(loss._count)
    predicted = loss._predicted(request.values)
    residuals = loss.y - predicted
    errors = loss.errors
    if errors is None:
        errors = np.full(len(residuals), math.sqrt(loss._unit(float(residuals @ residuals), request.free)))
    widths = (
        np.sqrt(loss._evaluated([loss._observations[0].variances()], request.values)[0]) if loss._x_errors else errors
    )
    if isinstance(loss.x, tuple):
        x = np.arange(loss._count, dtype=float)
        curve_x, curve = x, predicted[rows]
    else:
        x = loss.x
        curve_x, curve = _smooth_curve(loss, x, request, predicted[rows]) or (x, predicted[rows])
    band = None
    if request.propagate and len(curve_x) > len(x):
        band = request.band(loss._curve_at(curve_x, request.axis))
    elif (at_points := request.band(_at_points(loss))) is not None:
        band = at_points[rows]
    order = np.argsort(curve_x)
    return Panel(
        x_label="Point" if isinstance(loss.x, tuple) else "x",
        y_label={"real": "Re y", "imag": "Im y"}.get(request.axis, "y"),
        x=x,
        y=loss.y[rows],
        y_errors=np.array([errors[rows], errors[rows]]),
        x_errors=None if isinstance(loss.x, tuple) else loss._x_errors.get(0),
        pulls=(residuals / np.where(widths > 0, widths, 1))[rows],
        curve_x=curve_x[order],
        curve=curve[order],
        band=None if band is None else band[order],
    )


def _at_points(loss: LeastSquares) -> Node:
    # The data come along because they tell the length, even of a flat curve.
    return loss._observations[0].expected + 0 * loss._observations[0].data


def _heights(loss: LeastSquares, points: Floats, request: PanelRequest) -> Floats:
    values, axis = request.values, request.axis
    if loss._blindings:
        # Such a function holds an expression of its parameters, which plain numbers do not reach.
        return evaluate(with_values([loss._curve_at(points, axis)], values), {})[0]
    return np.asarray(loss._functions()[axis](points, *(values[name] for name in loss.names)), float)


def _smooth_curve(
    loss: LeastSquares, x: Floats, request: PanelRequest, predicted: Floats
) -> tuple[Floats, Floats] | None:
    """The function between the points too, or None if it has values only at the points that were fitted."""
    points = np.concatenate([x, np.linspace(x.min(), x.max(), _CURVE_POINTS)])
    try:
        with np.errstate(all="ignore"):
            heights = _heights(loss, points, request)
        heights = np.broadcast_to(heights, points.shape)
    # The user's function may hold arrays as long as the data, and fail in any way on other points.
    except Exception:
        return None
    agrees = np.allclose(heights[: len(x)], predicted, rtol=1e-6, atol=1e-9 * abs(predicted).max())
    return (points, heights) if agrees else None
