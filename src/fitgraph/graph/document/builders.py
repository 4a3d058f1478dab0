"""Builds an operation of a document with its constructor, after checking whatever that takes on trust.

So a document cannot make a kernel read outside its arrays.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.graph import loops, ops
from fitgraph.graph import structural as s
from fitgraph.graph.document.checks import Malformed, require, typed
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import FAMILIES, OPERATIONS, Node, intern, operation
from fitgraph.graph.opaque import NAMED, host_call, with_slopes
from fitgraph.graph.shapes import Dim, Shape, broadcast_shapes, known

_MAX_ORDER = 16


def built(name: str, attr: Any, shape: Shape, args: Sequence[Node]) -> Node:
    if name in _BUILDERS:
        count, kind, build = _BUILDERS[name]
        require(args if count is None else len(args) == count, f"'{name}' cannot take {len(args)} arguments")
        return build(typed(attr, kind), shape, *args)
    op = _elementwise(name)
    require(len(args) == argument_count(op), f"'{name}' cannot take {len(args)} arguments")
    return op(*args)


def _elementwise(name: str) -> Elementwise:
    parts = re.fullmatch(r"(\w+)\[([0-9]{1,2})\]", name)
    is_ordered = parts and parts[1] in FAMILIES and int(parts[2]) < _MAX_ORDER
    op = operation(name) if is_ordered or (name in OPERATIONS and not parts) else None
    if not isinstance(op, Elementwise) or op in (ops.linked, ops.held_times):
        raise Malformed(f"there is no operation {name!r:.60}")
    return op


def argument_count(op: Elementwise) -> int:
    if isinstance(op.numpy, np.ufunc):
        return op.numpy.nin
    if op in (ops.follow, ops.after, ops.assign, ops.faddeeva_real, ops.faddeeva_imag):
        return 2
    if op in (ops.given_wave_real, ops.given_wave_imag):
        return 6
    return 3 if op in (ops.where, ops.given_power, ops.given_erfc, *ops.faddeeva_marks()) else 1


def _axis(axis: int, ndim: int) -> int:
    require(-ndim <= axis < 0, f"the axis {axis} is not a negative number within range")
    return axis


def _numeric(node: Node) -> Node:
    require(node.dtype != "bool", "booleans cannot be added up")
    return node


def _indices(node: Node) -> Node:
    require(node.dtype == "int64", "the indices are not integers")
    return node


def _joinable(nodes: Sequence[Node], axis: int | None) -> Sequence[Node]:
    kinds = {(node.dtype, node.ndim, *(n for i, n in enumerate(node.shape, -node.ndim) if i != axis)) for node in nodes}
    require(len(kinds) == 1, "the arrays differ in shape or type")
    return nodes


def _window(attr: tuple[int, int], shape: Shape, x: Node) -> Node:
    axis, start = _axis(attr[0], min(x.ndim, len(shape))), attr[1]
    whole, part = known(x.shape[axis], shape[axis])
    require(0 <= start <= whole - part, "the window lies outside its array")
    return s.window(x, start, start + part, axis)


def _segment_sum(attr: int, shape: Shape, values: Node, segments: Node) -> Node:
    end = values.ndim + _axis(attr, len(shape)) + 1
    require(
        end >= segments.ndim and values.shape[end - segments.ndim : end] == segments.shape, "the segments do not fit"
    )
    return s.segment_sum(_numeric(values), _indices(segments), shape[attr], attr)


def _transpose(attr: list[int], shape: Shape, x: Node) -> Node:
    require(sorted(_axis(axis, x.ndim) for axis in attr) == list(range(-len(attr), 0)), "the axes are no permutation")
    return s.transpose(x, tuple(attr))


def _result(attr: int, shape: Shape, loop: Node) -> Node:
    require(0 <= attr < len(loop.attr.graph.outputs), f"the loop has no state {attr}")
    # Not `loops.results`, which would build every state for each of them.
    return intern(loops.RESULT, (loop,), attr, loop.args[attr].shape, loop.args[attr].dtype)


def _slopes(attr: None, shape: Shape, value: Node, *rest: Node) -> Node:
    require(len(rest) % 2 == 0, "a slope has no argument")
    node = with_slopes(value, list(zip(rest[::2], rest[1::2], strict=True)))
    require(
        all((x.dtype, x.shape[: value.ndim]) == ("float64", value.shape) for x in node.args), "a slope does not fit"
    )
    return node


def _fail(attr: tuple[str, str], shape: Shape, previous: Node, condition: Node, number: Node) -> Node:
    require((previous.dtype, condition.dtype, number.dtype) == ("float64", "bool", "float64"), "a type is wrong")
    require(broadcast_shapes(condition.shape, shape) == shape and number.shape in ((), shape), "a shape does not fit")
    return host_call(Failure(*attr), shape, previous, condition, [number])


def _call(name: str, shape: Shape, previous: Node, *rest: Node) -> Node:
    require(name in NAMED and bool(rest), "the routine is not known")
    enabled, *values = rest
    require(enabled.dtype == "bool" and all(x.dtype == "float64" for x in (previous, *values)), "a type is wrong")
    require(NAMED[name].fits(shape, enabled.shape, [x.shape for x in values]), "a shape does not fit")
    return host_call(NAMED[name], shape, previous, enabled, values)


_Along = tuple[int, bool]

# The number of arguments (None for one or more), the type of `attr`, and a function of (attr, shape, *args).
_BUILDERS: dict[str, tuple[int | None, Any, Callable[..., Node]]] = {
    "arange": (0, None, lambda _, shape: s.arange(shape[_axis(-1, len(shape))])),
    "size": (0, str, lambda label, _: s.size(Dim(label))),
    "broadcast": (1, None, lambda _, shape, x: s.broadcast_to(x, shape)),
    "reshape": (1, None, lambda _, shape, x: s.reshape(x, shape)),
    "transpose": (1, list[int], _transpose),
    "sum": (1, _Along, lambda attr, _, x: s.sum_along(_numeric(x), _axis(attr[0], x.ndim), per_term=attr[1])),
    "largest": (1, _Along, lambda attr, _, x: s.max_along(_numeric(x), _axis(attr[0], x.ndim))),
    "running_sum": (
        1,
        _Along,
        lambda attr, _, x: s.cumsum_along(_numeric(x), _axis(attr[0], x.ndim), backwards=attr[1]),
    ),
    "gather": (2, int, lambda axis, _, x, indices: s.gather(x, _indices(indices), _axis(axis, x.ndim))),
    "segment_sum": (2, int, _segment_sum),
    "window": (1, tuple[int, int], _window),
    "stack": (None, int, lambda axis, _, *xs: s.stack(_joinable(xs, None), _axis(axis, xs[0].ndim + 1))),
    "concatenate": (None, int, lambda axis, _, *xs: s.concatenate(_joinable(xs, _axis(axis, xs[0].ndim)), axis)),
    "result": (1, int, _result),
    "slopes": (None, None, _slopes),
    "call": (None, str, _call),
    "fail": (3, tuple[str, str], _fail),
}
