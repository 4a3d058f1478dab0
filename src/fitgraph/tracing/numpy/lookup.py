"""NumPy functions that look values up in tables, and those that rearrange or accumulate an array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, constant
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import cumsum_along, element, gather, segment_sum
from fitgraph.tracing.array import ARRAY_FUNCTIONS, Array, lift
from fitgraph.tracing.numpy.array_functions import from_right, traces


def _traced(value: Any) -> Any:
    return Array(lift(value))


def _count_below(edges: Node, x: Node, side: str) -> Node:
    """A binary search with a fixed number of steps, so that it has no branches. NaN sorts last."""
    if side not in ("left", "right") or edges.ndim != 1:
        raise ValueError("A search needs a table of one dimension, and the side 'left' or 'right'.")
    (length,) = known(*edges.shape)
    count = ARRAY_FUNCTIONS[np.zeros_like](Array(x), int).node
    for power in reversed(range(length.bit_length())):
        tried = ops.minimum(count + 2**power, length)
        edge = gather(edges, tried - 1)
        count = ops.where(x <= edge if side == "left" else x < edge, count, tried)
    return count  # type: ignore[no-any-return]


@traces(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Node:
    return _count_below(lift(a), lift(v), side)


@traces(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Node:
    edges, side = lift(bins), "left" if right else "right"
    (length,) = known(*edges.shape)
    falling = length - _count_below(_traced(bins)[::-1].node, lift(x), side)
    if not isinstance(bins, Array) and not any(isinstance(edge, Array) for edge in bins):
        return falling if bins[0] > bins[-1] else _count_below(edges, lift(x), side)
    return ops.where(element(edges, 0) > element(edges, length - 1), falling, _count_below(edges, lift(x), side))


@traces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    point, knots, heights = (cast(lift(each), "float64") for each in (x, xp, fp))
    (length,) = known(*knots.shape)
    if known(*heights.shape) != (length,) or not length:
        raise ValueError("np.interp needs as many values as points, and at least one.")
    inside = element(heights, 0)
    if length > 1:
        low = ops.maximum(ops.minimum(_count_below(knots, point, "right") - 1, length - 2), 0)
        (x0, x1), (y0, y1) = ((gather(each, low), gather(each, low + 1)) for each in (knots, heights))
        inside = ops.where(x0 < x1, y0 + (y1 - y0) * ((point - x0) / (x1 - x0)), y1)
    above = ops.where(
        point > element(knots, length - 1), element(heights, length - 1) if right is None else lift(right), inside
    )
    return ops.where(point < element(knots, 0), element(heights, 0) if left is None else lift(left), above)


@traces(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Node:
    """The length is `minlength`, and an index beyond it is an error."""
    segments = lift(x)
    values = ARRAY_FUNCTIONS[np.ones_like](Array(segments)).node if weights is None else cast(lift(weights), "float64")
    return segment_sum(values, segments, int(minlength) or int(np.max(Array(segments))) + 1)


@traces(np.cumsum)
def _cumsum(a: Any, axis: int | None = None) -> Node:
    node = lift(np.ravel(_traced(a)) if axis is None else a)
    return cumsum_along(cast(node, "int64") if node.dtype == "bool" else node, from_right(axis or 0, node.ndim))


@traces(np.cumprod)
def _cumprod(a: Any, axis: int | None = None) -> Any:
    """By doubling, which needs no division."""
    array = np.moveaxis(np.ravel(_traced(a)) if axis is None else _traced(a), axis or 0, 0)
    for power in range(max(len(array) - 1, 0).bit_length()):
        array = np.concatenate([array[: 2**power], array[2**power :] * array[: -(2**power)]])
    return np.moveaxis(array, 0, axis or 0)


def _first_where(best: Any) -> Any:
    def rule(a: Any, axis: int | None = None) -> Any:
        array = np.moveaxis(np.ravel(_traced(a)) if axis is None else _traced(a), axis or 0, -1)
        reached = (array == best(array, axis=-1, keepdims=True)) | (array != array)
        return np.sum(np.cumsum(reached, axis=-1) == 0, axis=-1)

    return rule


traces(np.argmax)(_first_where(np.max))
traces(np.argmin)(_first_where(np.min))


@traces(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    lengths = np.moveaxis(np.empty([*range(1, a.ndim + 1), 0]), *moved)
    return np.transpose(a, [length - 1 for length in lengths.shape[:-1]])


def _swapped(ndim: int, first: int, second: int) -> list[int]:
    order = list(range(ndim))
    order[first], order[second] = order[second], order[first]
    return order


@traces(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@traces(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    positions = np.arange(np.prod(known(*a.node.shape), dtype=int)).reshape(known(*a.node.shape))
    return np.take(a, np.roll(positions, np.asarray(shift), axis))


@traces(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    array: Any = np.ravel(_traced(a)) if axis is None else _traced(a)
    return np.take(array, np.repeat(np.arange(*known(array.node.shape[axis or 0])), np.asarray(repeats)), axis or 0)


@traces(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(_traced(y), axis, -1)
    widths = dx if x is None else np.diff(_traced(x) if np.ndim(x) == 1 else np.moveaxis(_traced(x), axis, -1))
    return np.sum(widths * (heights[..., 1:] + heights[..., :-1]), axis=-1) * 0.5


@traces(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, int(num), endpoint).reshape(-1, *[1] * max(np.ndim(start), np.ndim(stop)))
    return _traced(start) * (1 - shares) + _traced(stop) * shares


@traces(np.average)
def _average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(_traced(a), axis)
    array, each = _traced(a), _traced(weights)
    if each.ndim < array.ndim:
        array, axis = np.moveaxis(array, axis or 0, -1), -1
    return np.sum(array * each, axis) / np.sum(each, axis)


@traces(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    first, second = _traced(a), _traced(b)
    return ((abs(first - second) <= atol + rtol * abs(second)) & np.isfinite(second)) | (first == second)


@traces(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    a, scale = (a * 1.0 if a.dtype == bool else a), 10.0 ** abs(int(decimals))
    if decimals < 0:
        return (np.rint(a / scale) * scale).astype(a.dtype)
    return np.rint(a * scale) / scale if a.dtype.kind == "f" else np.copy(a)


@traces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return np.copy(x)
    largest = np.finfo(float).max
    ends = [largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return np.select([x != x, x == np.inf, x == -np.inf], [nan, *ends], x)


traces(np.allclose)(lambda a, b, rtol=1e-5, atol=1e-8: np.all(_isclose(a, b, rtol, atol)))
traces(np.count_nonzero)(lambda a, axis=None: np.sum(a != 0, axis))
traces(np.swapaxes)(lambda a, axis1, axis2: np.transpose(a, _swapped(a.ndim, axis1, axis2)))
traces(np.vstack)(
    lambda tup: np.concatenate([row if row.ndim > 1 else np.atleast_1d(row)[None] for row in map(_traced, tup)])
)
traces(np.column_stack)(
    lambda tup: np.concatenate([c if c.ndim > 1 else np.atleast_1d(c)[:, None] for c in map(_traced, tup)], 1)
)
traces(np.append)(lambda arr, values, axis=None: np.concatenate([_traced(arr), _traced(values)], axis))
traces(np.imag)(lambda val: np.zeros_like(val))
traces(np.angle)(lambda z, deg=False: ops.arctan2(constant(0.0), lift(z)) * (180 / np.pi if deg else 1.0))
