"""SciPy's splines as piecewise polynomials."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, holds_traced, lift
from fitgraph.tracing.solving.bodies import fail_if, real

_ORDERS = {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}


class Pieces:
    """`coefficients[k, i]` is that of the k-th highest power of the distance from knot i.

    Beyond the knots the outer pieces go on, unless `outside` has the values below and above, or is "raise" or "wrap".
    """

    def __init__(self, knots: Any, coefficients: Any, outside: Any = None) -> None:
        self._knots, self._coefficients, self._outside = real(knots), real(coefficients), outside
        if self._coefficients.ndim != 2:
            raise cannot("a spline with several columns of heights", "Make one spline for each.")

    def __call__(self, x: Any, nu: int = 0) -> Any:
        if nu:
            return self.derivative(nu)(x)
        x, (low, high), outside = real(x), (self._knots[0], self._knots[-1]), self._outside
        x = low + (x - low) % (high - low) if outside == "wrap" else x
        place = np.searchsorted(self._knots[1:-1], x, side="right")
        value = np.polyval([np.take(row, place) for row in self._coefficients], x - np.take(real(self._knots), place))
        if outside == "raise":
            beyond = np.max(np.ravel(np.maximum(low - x, x - high)))
            fail_if(beyond > 0, "A value lies outside the range of an interpolation, by ", beyond, ".")
        return (
            np.where(x < low, outside[0], np.where(x > high, outside[1], value))
            if isinstance(outside, tuple)
            else value
        )

    def derivative(self, nu: int = 1) -> Pieces:
        if isinstance(self._outside, tuple) and not np.isnan(self._outside).all():
            raise cannot("the derivative of a spline that has a constant value outside its knots", "Use ext=0.")
        powers = np.arange(len(self._coefficients) - 1, 0, -1)[:, None]
        lower = Pieces(
            self._knots, self._coefficients[:-1] * powers if len(powers) else 0 * self._coefficients, self._outside
        )
        return lower.derivative(nu - 1) if nu > 1 else lower


def _pieces(spline: Any) -> tuple[Any, Any]:
    """Of a BSpline, with any further axes last."""
    knots = np.unique(spline.t[spline.k : len(spline.t) - spline.k])
    return knots, np.array([spline(knots[:-1], k) / np.prod(np.arange(1, k + 1)) for k in range(spline.k, -1, -1)])


def _linear_in_heights(make: Callable[[Any], tuple[Any, Any]], x: Any, y: Any) -> tuple[Any, Any]:
    if holds_traced([x]):
        raise cannot("a spline of this order whose knots are traced", "Use a linear or a cubic one.")
    knots, basis = make(np.eye(len(x)))
    return knots, Array(lift(basis)) @ real(y)


def _cubic(x: Any, y: Any, ends: str) -> tuple[Any, Any]:
    """From the equations for half its second derivative at each knot."""
    h, slopes, unit = np.diff(x), np.diff(y) / np.diff(x), np.eye(known(*x.node.shape)[0])
    if len(unit) < 4:
        raise cannot("a cubic spline with fewer than four traced knots", "Use np.polyfit.")
    inner = h[:-1, None] * unit[:-2] + 2 * (h[:-1] + h[1:])[:, None] * unit[1:-1] + h[1:, None] * unit[2:]

    def end(a: int, b: int, c: int, near: Any, far: Any) -> Any:
        rows = {"natural": unit[a] + 0 * near, "clamped": near * (2 * unit[a] + unit[b])}
        return rows.get(ends, far * unit[a] - (near + far) * unit[b] + near * unit[c])[None]

    rises = np.concatenate([slopes[:1] * (ends == "clamped"), np.diff(slopes), -slopes[-1:] * (ends == "clamped")])
    bends = np.linalg.solve(np.concatenate([end(0, 1, 2, h[0], h[1]), inner, end(-1, -2, -3, h[-1], h[-2])]), 3 * rises)
    return x, np.stack([np.diff(bends) / (3 * h), bends[:-1], slopes - h * (2 * bends[:-1] + bends[1:]) / 3, y[:-1]])


def _on_grid(made: Any, xi: Any) -> Any:
    """Linear along each axis."""
    if made.method != "linear" or made.values.ndim < len(made.grid):
        raise cannot(f"a RegularGridInterpolator with method={made.method!r}", "Use 'linear'.")
    points = np.stack(np.broadcast_arrays(*map(real, xi)), -1) if isinstance(xi, tuple) else np.atleast_2d(real(xi))
    corners, beyond, more = (
        list[tuple[Any, Any]]([(0, 1.0)]),
        real(-np.inf),
        (..., *[None] * (made.values.ndim - len(made.grid))),
    )
    for axis, knots in enumerate(made.grid):
        place = np.searchsorted(knots[1:-1], x := points[..., axis], side="right")
        share = (x - np.take(real(knots), place)) / np.take(real(np.diff(knots)), place)
        corners = [
            (at * len(knots) + place + k, weight * w)
            for at, weight in corners
            for k, w in enumerate([1 - share, share])
        ]
        beyond = np.maximum(beyond, np.maximum(knots[0] - x, x - knots[-1]))
    rows = real(made.values.reshape(-1, *made.values.shape[len(made.grid) :]))
    value = sum(weight[more] * np.take(rows, at, 0) for at, weight in corners)
    if made.bounds_error:
        fail_if(
            np.any(np.ravel(beyond) > 0),
            "A point lies outside the grid of an interpolation, by ",
            np.max(np.ravel(beyond)),
            ".",
        )
    return value if made.fill_value is None else np.where(beyond[more] > 0, made.fill_value, value)


def _of_interp1d(made: Any, knots: Any, coefficients: Any) -> Pieces:
    ends = (
        tuple(float(np.ravel(each)[0]) for each in (made._fill_value_below, made._fill_value_above))
        if not made._extrapolate
        else None
    )
    return Pieces(knots, coefficients, "raise" if made.bounds_error else ends)


def _spline_of(x: Any, y: Any, kind: Any) -> Any:
    if not isinstance(order := _ORDERS.get(kind, kind), int):
        raise cannot(f"scipy.interpolate.interp1d of the kind {kind!r}", "Use np.searchsorted and np.take.")
    return interpolate.make_interp_spline(np.sort(x), np.asarray(y)[np.argsort(x)], order)


def interp1d(x: Any, y: Any, kind: Any = "linear", **options: Any) -> Pieces:
    if holds_traced([x]) and _ORDERS.get(kind, kind) in (1, 3):
        x, y = (np.take(real(each), np.argsort(real(x))) for each in (x, y))
        pieces = (
            (x, np.stack([np.diff(y) / np.diff(x), y[:-1]]))
            if _ORDERS.get(kind, kind) == 1
            else _cubic(x, y, "not-a-knot")
        )
    else:
        pieces = _linear_in_heights(lambda unit: _pieces(_spline_of(x, unit, kind)), x, y)
    return _of_interp1d(interpolate.interp1d([0, 1], [0, 1], **options), *pieces)


def _outside(extrapolate: Any) -> Any:
    return "wrap" if extrapolate == "periodic" else None if extrapolate else (np.nan, np.nan)


def cubic_spline(x: Any, y: Any, bc_type: str = "not-a-knot", extrapolate: bool | None = None) -> Pieces:
    if bc_type not in ("not-a-knot", "natural", "clamped"):
        raise cannot(
            f"a CubicSpline of traced heights with bc_type={bc_type!r}", "Use 'natural', 'clamped' or 'not-a-knot'."
        )
    if holds_traced([x]):
        return Pieces(*_cubic(real(x), real(y), bc_type), _outside(extrapolate is not False))
    pieces = _linear_in_heights(lambda unit: (x, interpolate.CubicSpline(x, unit, bc_type=bc_type).c), x, y)
    return Pieces(*pieces, _outside(extrapolate is not False))


def stand_in(made: Any) -> Callable[..., Any] | None:
    """For a spline that SciPy has made."""
    if isinstance(made, interpolate.PPoly) and made.x[0] < made.x[-1]:
        return Pieces(made.x, made.c, _outside(made.extrapolate))
    if isinstance(made, interpolate.RegularGridInterpolator):
        return functools.partial(_on_grid, made)
    if isinstance(made, interpolate.BSpline):
        return Pieces(*_pieces(made), _outside(made.extrapolate))
    if isinstance(made, interpolate.UnivariateSpline):
        knots, coefficients = _pieces(interpolate.BSpline(*made._eval_args))
        return Pieces(knots, coefficients, [None, (0.0, 0.0), "raise", tuple(made(knots[[0, -1]]).tolist())][made.ext])
    if isinstance(made, interpolate.interp1d):
        kind = made._spline.k if made._kind == "spline" else made._kind
        return _of_interp1d(made, *_pieces(_spline_of(made.x, made.y.T, kind)))
    return None


STAND_INS = {
    "CubicSpline": cubic_spline,
    "interp1d": interp1d,
    "make_interp_spline": lambda x, y, k=3: Pieces(
        *_linear_in_heights(lambda unit: _pieces(_spline_of(x, unit, k)), x, y)
    ),
    "splev": lambda x, tck, der=0: Pieces(*_pieces(interpolate.BSpline(*tck)))(x, der),
}
