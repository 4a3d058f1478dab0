"""NumPy's functions that sort, pad, repeat and slice arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fitgraph.graph.node import dependants, placeholder, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, holds_traced, lift, unsupported
from fitgraph.tracing.numpy import lapack
from fitgraph.tracing.numpy.array_functions import traces


def _array(a: Any) -> Any:
    return Array(lift(a))


def _shape(a: Any) -> tuple[int, ...]:
    return known(*lift(a).shape)


def _below(m: Any, k: int) -> Any:
    return np.tri(_shape(m)[-2], _shape(m)[-1], k, dtype=bool)


def _by_places(function: Any, a: Any, *rest: Any, **options: Any) -> Any:
    """For a function that only moves elements about."""
    places = function(np.arange(math.prod(_shape(a))).reshape(_shape(a)), *rest, **options)
    flat = np.ravel(_array(a))
    return [np.take(flat, each) for each in places] if isinstance(places, list) else np.take(flat, places)


for _function in (
    np.tile,
    np.delete,
    np.diagonal,
    np.rot90,
    np.fliplr,
    np.flipud,
    np.atleast_2d,
    np.split,
    np.array_split,
):
    traces(_function)(functools.partial(_by_places, _function))
traces(np.tril)(lambda m, k=0: np.where(_below(m, k), _array(m), 0))
traces(np.triu)(lambda m, k=0: np.where(_below(m, k - 1), 0, _array(m)))
traces(np.ptp)(lambda a, axis=None: np.max(a, axis) - np.min(a, axis))
traces(np.nansum)(lambda a, axis=None: np.sum(np.where(np.isnan(a), 0, a), axis))
traces(np.nanmean)(lambda a, axis=None: np.nansum(a, axis) / np.sum(~np.isnan(a), axis))
traces(np.inner)(lambda a, b: np.tensordot(_array(a), _array(b), (-1, -1)))


@traces(np.logspace)
def _logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return base ** (_array(start) + (_array(stop) - start) * np.linspace(0, 1, num, endpoint))


@traces(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return _array(start) * (_array(stop) / start) ** np.linspace(0, 1, num, endpoint)


@traces(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = _array(a), _array(b)
    own, other = (
        (range(-axes, 0), range(axes)) if isinstance(axes, int) else (np.atleast_1d(each).tolist() for each in axes)
    )
    left, right = list("abcdefgh"[: first.ndim]), list("ijklmnop"[: second.ndim])
    for i, j in zip(own, other, strict=True):
        right[j] = left[i]
    kept = "".join(c for c in left + right if (left + right).count(c) == 1)
    return np.einsum(f"{''.join(left)},{''.join(right)}->{kept}", first, second)


@traces(np.kron)
def _kron(a: Any, b: Any) -> Any:
    first, second = (np.arange(math.prod(_shape(each))).reshape(_shape(each)) for each in (a, b))
    return np.take(_array(a), np.kron(first, np.ones_like(second))) * np.take(
        _array(b), np.kron(np.ones_like(first), second)
    )


@traces(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return _by_places(np.pad, array, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values):
        raise unsupported(f"numpy.pad in the mode {mode!r}, or with several constants")
    is_inside = np.pad(np.ones(_shape(array), bool), pad_width)
    return np.where(is_inside, _by_places(np.pad, array, pad_width), _array(constant_values))


@traces(np.meshgrid)
def _meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> Any:
    places = np.meshgrid(*(np.arange(math.prod(_shape(each))) for each in xi), indexing=indexing, sparse=sparse)  # type: ignore[call-overload]
    return tuple(np.take(_array(each), own) for each, own in zip(xi, places, strict=True))


@traces(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    moved = np.ravel(_array(a)) if axis is None else np.moveaxis(_array(a), axis, -1)
    return np.moveaxis(
        lapack.ORDER.of(_shape(moved)[-1:], moved.astype(float)).astype(int), -1, -1 if axis is None else axis
    )


@traces(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    shape, places = _shape(arr), _array(indices)
    firsts = np.take(np.arange(math.prod(shape)).reshape(shape), [0], axis)
    return np.take(
        _array(arr), firsts + np.where(places < 0, places + shape[axis], places) * math.prod(shape[axis:][1:])
    )


@traces(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    return _sort(np.ravel(a)) if axis is None else _take_along_axis(a, _argsort(a, axis), axis)


@traces(np.quantile)
def _quantile(a: Any, q: Any, axis: int | None = None) -> Any:
    ordered = np.moveaxis(_sort(a, axis), -1 if axis is None else axis, 0)
    last, place = _shape(ordered)[0] - 1, _array(q) * (_shape(ordered)[0] - 1)
    below = np.clip(np.floor(place), 0, max(last - 1, 0)).astype(int)
    low, high = (np.take(ordered, each, 0) for each in (below, np.minimum(below + 1, last)))
    share = (place - below)[(..., *[None] * (ordered.ndim - 1))]
    # NaN is sorted last.
    found = np.where(np.isfinite(high - low), low + share * (high - low), np.where(share < 1, low, high))
    return np.where(np.isnan(ordered[last]) | (share < 0) | (share > 1), np.nan, found)


traces(np.median)(lambda a, axis=None: _quantile(a, 0.5, axis))
traces(np.percentile)(lambda a, q, axis=None: _quantile(a, _array(q) / 100, axis))


@traces(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    axes, found = range(lift(f).ndim) if axis is None else np.atleast_1d(axis).tolist(), []
    for own, spacing in zip(axes, spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes), strict=True):
        values = np.moveaxis(_array(f), own, -1)
        widths = np.diff(_array(spacing)) if lift(spacing).ndim else _array(spacing) * np.ones(_shape(values)[-1] - 1)
        slopes = np.diff(values) / widths
        inner = (slopes[..., 1:] * widths[:-1] + slopes[..., :-1] * widths[1:]) / (widths[1:] + widths[:-1])
        found.append(np.moveaxis(np.concatenate([slopes[..., :1], inner, slopes[..., -1:]], -1), -1, own))
    return tuple(found) if found[1:] else found[0]


@traces(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Any:
    """The last condition that holds wins. Under a traced condition, a function gets the whole of x."""
    from fitgraph.tracing.python.calls import call

    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]

    def value(function: Any, condition: Any) -> Any:
        if not holds_traced([condition]) and np.ndim(condition) == 1 and np.any(condition):
            chosen = np.broadcast_to(_array(call(function, _array(x)[condition], *args)), (int(np.sum(condition)),))
            return np.take(chosen, np.maximum(np.cumsum(condition) - 1, 0))
        whole = lift(call(function, own := Array(placeholder(object(), lift(x).shape)), *args))
        if any(node.ndim < own.ndim for node in dependants(toposort([whole]), [own.node])):
            raise cannot("np.piecewise with a function that does not work element by element", "Use np.where.")
        return Array(substitute([whole], {own.node: _array(x).astype(float).node})[0])

    rest = ~functools.reduce(np.logical_or, conditions)
    values = [value(f, c) if callable(f) else f for f, c in zip(funclist, [*conditions, rest], strict=False)]
    found = _array(values.pop() if len(values) > len(conditions) else 0.0) + np.zeros_like(_array(x))
    for condition, value in zip(conditions, values, strict=True):
        found = np.where(condition, value, found)
    return found.astype(lift(x).dtype)


@traces(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int, w: Any = None) -> Any:
    weights = _array(1.0 if w is None else w) + np.zeros(_shape(x))
    design = np.stack([_array(x) ** k * weights for k in range(deg, -1, -1)], -1)
    sizes = np.linalg.norm(design, axis=0)
    return np.linalg.lstsq(design / sizes, _array(y) * weights)[0] / sizes


def joined(maker: Any, key: Any) -> Any:
    """For `np.r_[key]` and `np.c_[key]`."""
    items = [
        maker[each] if isinstance(each, slice) and not holds_traced([each.start, each.stop]) else each
        for each in (key if isinstance(key, tuple) else [key])
    ]
    if any(isinstance(each, str | slice) for each in items):
        raise unsupported("np.r_ or np.c_ with a string or a traced slice")
    arrays = [np.atleast_1d(_array(each)) for each in items]
    return np.concatenate(arrays) if maker is np.r_ else np.column_stack(arrays)
