"""The NumPy functions, other than ufuncs, that can be traced."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fitgraph.graph import ops, structural
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, constant
from fitgraph.graph.shapes import broadcast_shapes, known
from fitgraph.graph.structural import (
    broadcast_to,
    element,
    gather,
    max_along,
    reshape,
    size,
    sum_along,
    window,
    zeros,
)
from fitgraph.tracing.array import ARRAY_FUNCTIONS, Array, cannot, lift, same_type, symbolic_shape, unsupported
from fitgraph.tracing.numpy.indexing import from_start
from fitgraph.tracing.numpy.ufuncs import matmul
from fitgraph.tracing.recording import active

Rule = Callable[..., Any]


def traces(*functions: Rule) -> Callable[[Rule], Rule]:
    """Register a rule, which may return a node. Arguments that it does not take are refused by name."""

    def register(rule: Rule) -> Rule:
        def call(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("dtype") in (float, np.float64) and "dtype" not in inspect.signature(rule).parameters:
                args = (Array(cast(lift(args[0]), "float64")), *args[1:])
                kwargs = {key: value for key, value in kwargs.items() if key != "dtype"}
            takes_any = isinstance(rule, functools.partial) and "options" in inspect.signature(rule).parameters
            if kwargs and not takes_any and (unknown := kwargs.keys() - inspect.signature(rule).parameters.keys()):
                raise unsupported(f"numpy.{functions[0].__name__} with {', '.join(sorted(unknown))}=")
            result = rule(*args, **kwargs)
            return Array(result) if isinstance(result, Node) else result

        ARRAY_FUNCTIONS.update(dict.fromkeys(functions, call))
        return rule

    return register


def from_right(axis: int, ndim: int) -> int:
    return int(normalize_axis_index(operator.index(axis), ndim)) - ndim


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _reduction(along: Callable[[Node, int], Node], *functions: Rule) -> Rule:
    @traces(*functions)
    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
        node = original = a if isinstance(a, Node) else lift(a)
        if not node.shape and (trace := active.get()) and trace.per_element and not isinstance(a, Node):
            raise cannot(
                "a branch on each element beside a sum over them all", "Move the branch into a function of its own."
            )
        axes = _axes(axis, node.ndim)
        for position in sorted(axes, reverse=True):
            node = along(node, position - node.ndim)
        return reshape(node, tuple(1 if i in axes else n for i, n in enumerate(original.shape))) if keepdims else node

    return reduce


def _counting(node: Node) -> Node:
    return cast(node, "int64") if node.dtype == "bool" else node


def _largest(node: Node, axis: int) -> Node:
    """The maximum, with its derivative shared between the elements that reach it."""
    if node.shape[axis] == 0:
        raise ValueError("An empty array has no maximum or minimum.")
    value = max_along(_counting(node), axis)
    if node.dtype != "float64":
        return cast(value, node.dtype)
    at = node.ndim + axis
    reached = ops.equal(node, reshape(value, (*value.shape[:at], 1, *value.shape[at:])))
    return ops.follow(value, sum_along(ops.where(reached, node, 0), axis) / sum_along(_counting(reached), axis))


def _reflected(node: Node) -> Node:
    """In the reverse order. The least integer has no negative."""
    return -node if node.dtype == "float64" else -1 - node


def _product(node: Node, axis: int) -> Node:
    """By halving, which needs no division, so that derivatives are right where a factor is 0."""
    (length,) = known(node.shape[axis])
    if not length:
        return sum_along(_counting(node), axis) + 1
    odd_ones = []
    while length > 1:
        if length % 2:
            odd_ones.append(element(node, length - 1, axis))
        length //= 2
        node = window(node, 0, length, axis) * window(node, length, 2 * length, axis)
    return functools.reduce(operator.mul, odd_ones, element(node, 0, axis))


_sum = _reduction(lambda x, axis: sum_along(_counting(x), axis, per_term=True), np.sum)
_mean = _reduction(lambda x, axis: sum_along(cast(x, "float64"), axis, per_term=True) / size(x.shape[axis]), np.mean)
_reduction(_product, np.prod)
_reduction(_largest, np.max, np.amax)
_reduction(lambda x, axis: cast(_reflected(_largest(_reflected(x), axis)), x.dtype), np.min, np.amin)
_reduction(lambda x, axis: sum_along(_counting(cast(x, "bool")), axis) > 0, np.any)
_reduction(lambda x, axis: sum_along(_counting(~x), axis) < 1, np.all)


@traces(np.var)
def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Node:
    node = lift(a)
    deviation = node - _mean(node, axis, keepdims=True)
    count = functools.reduce(operator.mul, (size(node.shape[i]) for i in _axes(axis, node.ndim)), constant(1))
    return ops.divide(_sum(deviation * deviation, axis, keepdims=keepdims), count - ddof)


@traces(np.std)
def _std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Node:
    return ops.modulus(_var(a, axis, ddof=ddof, keepdims=keepdims))


@traces(np.linalg.norm)
def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Node:
    return ops.sqrt(_sum(lift(x) * lift(x), axis, keepdims=keepdims))


@traces(np.where)
def _where(condition: Any, *choices: Any) -> Node:
    if len(choices) != 2:
        raise unsupported("numpy.where with a condition alone")
    return ops.where(lift(condition), *map(lift, choices))


@traces(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Node:
    result = lift(default)
    for condition, choice in zip(reversed(condlist), reversed(choicelist), strict=True):
        result = ops.where(lift(condition), lift(choice), result)
    return result


@traces(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    node = lift(a)
    for limit, keep in (a_min, ops.maximum), (min, ops.maximum), (a_max, ops.minimum), (max, ops.minimum):
        node = node if limit is None else keep(node, lift(limit))
    return node


@traces(np.reshape)
def _reshape(a: Any, shape: Any) -> Node:
    node, lengths = lift(a), symbolic_shape(shape)
    long_axes = [n for n in node.shape if n != 1]
    if -1 not in lengths:
        return reshape(node, tuple(lengths))
    rest = -math.prod(known(*lengths))
    missing = long_axes[0] if rest == 1 and len(long_axes) == 1 else math.prod(known(*node.shape)) // rest
    return reshape(node, tuple(missing if n == -1 else n for n in lengths))


@traces(np.expand_dims)
def _expand_dims(a: Any, axis: Any) -> Node:
    node = lift(a)
    ndim, lengths = node.ndim + np.size(axis), iter(node.shape)
    return reshape(node, tuple(1 if i in _axes(axis, ndim) else next(lengths) for i in range(ndim)))


@traces(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Node:
    node = lift(a)
    dropped = [i for i, n in enumerate(node.shape) if n == 1] if axis is None else _axes(axis, node.ndim)
    return reshape(node, tuple(n for i, n in enumerate(node.shape) if i not in dropped))


@traces(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Node:
    node = lift(a)
    order = range(node.ndim)[::-1] if axes is None else _axes(axes, node.ndim)
    if len(order) != node.ndim:
        raise ValueError(f"The axes {axes} do not match an array of {node.ndim} dimensions.")
    return structural.transpose(node, tuple(axis - node.ndim for axis in order))


def _joined(nodes: list[Node], axis: int | None) -> list[Node]:
    """The nodes, of one type, if their shapes agree except along the axis."""
    others = {tuple(n for i, n in enumerate(node.shape, -node.ndim) if i != axis) for node in nodes}
    if len(others) > 1:
        known(*(n for shape in others for n in shape))
        raise ValueError(f"Arrays of shapes {[node.shape for node in nodes]} cannot be joined.")
    return same_type(nodes)


@traces(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Node:
    nodes = _joined([lift(array) for array in arrays], None)
    return structural.stack(nodes, from_right(axis, nodes[0].ndim + 1))


@traces(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0) -> Node:
    nodes = [_reshape(array, -1) if axis is None else lift(array) for array in arrays]
    axis = from_right(axis or 0, nodes[0].ndim)
    return structural.concatenate(_joined(nodes, axis), axis)


@traces(np.hstack)
def _hstack(tup: Any) -> Any:
    arrays = [Array(_at_least_1d(array)) for array in tup]
    return _concatenate(arrays, min(arrays[0].ndim - 1, 1))


@traces(np.atleast_1d)
def _at_least_1d(a: Any) -> Node:
    node = lift(a)
    return reshape(node, node.shape or (1,))


@traces(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Node:
    node = _reshape(a, -1) if axis is None else lift(a)
    axis = from_right(axis or 0, node.ndim)
    return gather(node, from_start(indices.node if isinstance(indices, Array) else indices, node.shape[axis]), axis)


@traces(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if not n:
        return a
    node = lift(a)
    axis = from_right(axis, node.ndim)
    difference = ops.logical_xor if node.dtype == "bool" else ops.subtract
    for _ in range(n):
        (length,) = known(node.shape[axis])
        node = difference(window(node, min(1, length), length, axis), window(node, 0, max(length - 1, 0), axis))
    return node


@traces(np.dot)
def _dot(a: Any, b: Any) -> Node:
    first, second = lift(a), lift(b)
    if second.ndim > 2:
        raise unsupported("numpy.dot with more than two dimensions")
    return matmul(first, second) if first.shape and second.shape else first * second


@traces(np.outer)
def _outer(a: Any, b: Any) -> Node:
    column, row = _reshape(a, (-1, 1)), _reshape(b, -1)
    return (ops.logical_and if column.dtype == row.dtype == "bool" else ops.multiply)(column, row)


@traces(np.polyval)
def _polyval(p: Any, x: Any) -> Node:
    point = lift(x)
    first, *rest = [lift(coefficient) for coefficient in p] or [constant(0.0)]
    return functools.reduce(lambda total, next_one: total * point + next_one, rest, first + 0 * point)


@traces(np.sinc)
def _sinc(x: Any) -> Node:
    angle = lift(x) * math.pi
    series = _polyval([(-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1)], Array(angle * angle))
    return ops.where(ops.absolute(angle) < 0.5, series, ops.sin(angle) / angle)


def _broadcast_together(arrays: Sequence[Any]) -> tuple[Array, ...]:
    traced = [each if isinstance(each, Array) else Array(lift(each)) for each in arrays]
    shape = Array(zeros(functools.reduce(broadcast_shapes, (each.node.shape for each in traced)))).shape
    return tuple(np.broadcast_to(each, shape) for each in traced)  # type: ignore[misc]


@traces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    like = lift(a)
    if np.dtype(dtype or float).kind == "c":
        return Array(_full_like(a, 0, float)) + complex(fill_value)
    return broadcast_to(Array(lift(fill_value)).astype(dtype or like.dtype).node, like.shape)


@traces(np.ravel)
def _ravel(a: Any, order: str = "C") -> Node:
    if order not in ("C", "F"):
        raise unsupported(f"numpy.ravel with order={order!r}")
    return _reshape(Array(_transpose(a)) if order == "F" else a, -1)  # type: ignore[no-any-return]


traces(np.zeros_like, np.empty_like)(lambda a, dtype=None: _full_like(a, 0, dtype))
traces(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))
traces(np.broadcast_to)(lambda array, shape: broadcast_to(lift(array), symbolic_shape(shape)))
traces(np.copy, np.real)(lambda a: lift(a))
traces(np.broadcast_arrays)(lambda *args: _broadcast_together(args))
traces(np.shape)(lambda a: Array(lift(a)).shape)
traces(np.ndim)(lambda a: lift(a).ndim)
traces(np.size)(lambda a, axis=None: math.prod(Array(lift(a)).shape[i] for i in _axes(axis, lift(a).ndim)))
