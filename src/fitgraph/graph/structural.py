"""Operations that move or add up elements: reshaping, indexing, joining and reducing.

Axes count from the right, as negative numbers. So each operation applies unchanged to arrays with
extra leading axes, which is how whole Jacobians and per-event scalar code are vectorised.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.errors import OutOfRangeError
from fitgraph.graph.node import CONSTANT, Node, Op, constant, intern
from fitgraph.graph.shapes import Dim, Length, Shape, broadcast_shapes, known, resolve

# Integer arithmetic reports an overflow by an index out of range, which every back end checks.
OUT_OF_RANGE = "An index is out of range for its array, or an integer does not fit in 64 bits and should be a float."


@dataclass(frozen=True, eq=False, repr=False)
class Structural(Op):
    """One operation: its NumPy meaning, how to apply it again, and its transpose if it is linear.

    `numpy(attr, shape, *values)` gives the result. `rebuild(node, shape, *args)` applies it to other
    arguments, which may have extra leading axes, for a result of `shape`. `transpose(node, lead,
    cotangent, position)` carries a cotangent, with extra leading axes `lead`, back to one argument.
    """

    numpy: Callable[..., Any]
    rebuild: Callable[..., Node]
    transpose: Callable[[Node, Shape, Node, int], Node] | None = None

    def evaluate(self, node: Node, values: list[Any], sizes: Mapping[Dim, int]) -> Any:
        return self.numpy(node.attr, resolve(node.shape, sizes), *values)


def _before(shape: Shape, axis: int) -> Shape:
    return shape[: len(shape) + axis]


def _after(shape: Shape, axis: int) -> Shape:
    return shape[len(shape) + axis + 1 :]


def zeros(shape: Shape) -> Node:
    return broadcast_to(constant(0.0), shape)


def arange(length: Length) -> Node:
    return intern(ARANGE, (), None, (length,), "int64")


def size(length: Length) -> Node:
    """A length as an integer scalar."""
    return constant(length) if isinstance(length, int) else intern(SIZE, (), length, (), "int64")


def broadcast_to(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if broadcast_shapes(node.shape, shape) != shape:
        known(*node.shape, *shape)
        raise ValueError(f"An array of shape {node.shape} cannot be broadcast to {shape}.")
    return intern(BROADCAST, (node.args[0] if node.op is BROADCAST else node,), None, shape, node.dtype)


def reshape(node: Node, shape: Shape) -> Node:
    if node.op is RESHAPE:
        node = node.args[0]
    if node.shape == shape:
        return node
    if node.op is BROADCAST and not node.args[0].shape:
        return broadcast_to(node.args[0], shape)
    only_ones_differ = [n for n in node.shape if n != 1] == [n for n in shape if n != 1]
    # Leading axes that stay as they are may have symbolic lengths.
    kept = next(
        (i for i, (a, b) in enumerate(zip(node.shape, shape, strict=False)) if a != b), min(node.ndim, len(shape))
    )
    is_empty = 0 in shape and 0 in node.shape
    if (
        not only_ones_differ
        and not is_empty
        and math.prod(known(*node.shape[kept:])) != math.prod(known(*shape[kept:]))
    ):
        raise ValueError(f"An array of shape {node.shape} cannot be reshaped to {shape}.")
    if not node.shape:
        return broadcast_to(node, shape)
    if not shape:
        return element(reshape(node, (1,)), 0)
    return intern(RESHAPE, (node,), None, shape, node.dtype)


def align(node: Node, lead: int, ndim: int) -> Node:
    """Insert axes after the first `lead`, so that the rest broadcast against arrays of `ndim` axes."""
    if not lead:
        return node
    return reshape(node, node.shape[:lead] + (1,) * (lead + ndim - node.ndim) + node.shape[lead:])


def transpose(node: Node, axes: tuple[int, ...]) -> Node:
    """Permute the last `len(axes)` axes."""
    if axes == tuple(range(-len(axes), 0)):
        return node
    shape = node.shape[: node.ndim - len(axes)] + tuple(node.shape[axis] for axis in axes)
    return intern(TRANSPOSE, (node,), axes, shape, node.dtype)


def sum_along(node: Node, axis: int = -1, *, per_term: bool = False) -> Node:
    """A compensated sum. `per_term` compensates every term, not only every block of terms."""
    shape = _before(node.shape, axis) + _after(node.shape, axis)
    if node.shape[axis] == 1:
        return reshape(node, shape)
    return intern(SUM, (node,), (axis, per_term), shape, node.dtype)


def sum_to(node: Node, shape: Shape, lead: int = 0) -> Node:
    """Undo broadcasting from `shape` by summing, keeping the first `lead` axes."""
    target = node.shape[:lead] + shape
    padded = (1,) * (node.ndim - len(target)) + shape
    kept = 0
    for length in reversed(padded):
        if length == node.shape[-1 - kept]:
            kept += 1
        else:
            node = sum_along(node, -1 - kept)
    return reshape(node, target)


def max_along(node: Node, axis: int = -1) -> Node:
    """The maximum along an axis, as a value with no derivative."""
    return intern(LARGEST, (node,), (axis, False), _before(node.shape, axis) + _after(node.shape, axis), node.dtype)


def cumsum_along(node: Node, axis: int = -1, *, backwards: bool = False) -> Node:
    return intern(RUNNING_SUM, (node,), (axis, backwards), node.shape, node.dtype)


def gather(node: Node, indices: Node, axis: int = -1) -> Node:
    """`np.take`, for indices from 0 to the length. Any other index is an error when the graph runs."""
    length = node.shape[axis]
    if indices.op is CONSTANT and isinstance(length, int):
        if not 0 <= indices.attr < length:
            raise IndexError(f"Index {indices.attr} is out of range for an axis of length {length}.")
        if node.op is STACK and node.attr == axis:
            return node.args[indices.attr]  # type: ignore[no-any-return]
    shape = _before(node.shape, axis) + indices.shape + _after(node.shape, axis)
    return intern(GATHER, (node, indices), axis, shape, node.dtype)


def element(node: Node, index: int, axis: int = -1) -> Node:
    return gather(node, constant(index), axis)


def segment_sum(values: Node, segments: Node, length: Length, axis: int = -1) -> Node:
    """The transpose of `gather`: add each value to its segment, along a new `axis` of `length`."""
    trailing = _after(values.shape, axis)
    shape = (*values.shape[: values.ndim - len(trailing) - segments.ndim], length, *trailing)
    return intern(SEGMENT_SUM, (values, segments), axis, shape, values.dtype)


def dense(rows: Node, matrix: Node) -> Node:
    """`rows @ matrix`, for a matrix of data with known lengths. It has no derivative in that."""
    return intern(DENSE, (rows, matrix), None, (*rows.shape[:-1], matrix.shape[1]), "float64")


def written_out(rows: Node, matrix: Node) -> Node:
    """The same product, in simpler operations."""
    return sum_along(reshape(rows, (*rows.shape, 1)) * matrix, -2)


def window(node: Node, start: int, stop: int, axis: int = -1) -> Node:
    """The slice from `start` to `stop` of an axis of known length."""
    if (0, *known(node.shape[axis])) == (start, stop):
        return node
    shape = (*_before(node.shape, axis), stop - start, *_after(node.shape, axis))
    return intern(WINDOW, (node,), (axis, start), shape, node.dtype)


def stack(nodes: Sequence[Node], axis: int = -1) -> Node:
    """Join arrays of one shape and type along a new axis."""
    first = nodes[0]
    if first.op is GATHER and all(_is_element_of(node, first.args[0], axis) for node in nodes):
        source, indices = first.args[0], [node.args[1].attr for node in nodes]
        if source.shape[axis] == len(nodes) and indices == list(range(len(nodes))):
            return source
    at = first.ndim + axis + 1
    return intern(STACK, tuple(nodes), axis, (*first.shape[:at], len(nodes), *first.shape[at:]), first.dtype)


def _is_element_of(node: Node, source: Node, axis: int) -> bool:
    return node.op is GATHER and node.args[0] is source and node.attr == axis and node.args[1].op is CONSTANT


def concatenate(nodes: Sequence[Node], axis: int = -1) -> Node:
    """Join arrays of one type along an axis of known length."""
    first = nodes[0]
    nodes = [node for node in nodes if node.shape[axis] != 0] or [first]
    if len(nodes) == 1:
        return nodes[0]
    length = sum(known(*(node.shape[axis] for node in nodes)))
    shape = (*_before(first.shape, axis), length, *_after(first.shape, axis))
    return intern(CONCATENATE, tuple(nodes), axis, shape, first.dtype)


def piece_starts(node: Node) -> list[int]:
    """Where each argument of a stack or concatenation begins along its axis, and where the last ends."""
    if node.op is STACK:
        return list(range(len(node.args) + 1))
    return [0, *np.cumsum(known(*(arg.shape[node.attr] for arg in node.args))).tolist()]


def checked_indices(indices: Any, length: int) -> Any:
    # Without their sign, negative numbers are huge.
    if np.count_nonzero(np.asarray(indices, np.int64).view(np.uint64) >= length):
        raise OutOfRangeError(
            OUT_OF_RANGE if length == 1 else f"An index is out of range for an axis of length {length}."
        )
    return indices


def _add_segments(axis: int, shape: tuple[int, ...], values: Any, segments: Any) -> Any:
    if len(shape) == 1 and values.ndim == 1 and values.shape == segments.shape and values.dtype == float:
        # Several times faster. With no values it would give integers.
        return np.bincount(checked_indices(segments, shape[0]), values, shape[0]).astype(float, copy=False)
    total = np.zeros(shape, np.asarray(values).dtype)
    index: Any = (..., checked_indices(segments, shape[axis]), *[slice(None)] * (-axis - 1))
    np.add.at(total, index, values)
    return total


def _unsum(node: Node, lead: Shape, cotangent: Node, position: int) -> Node:
    shape, axis = lead + node.args[0].shape, node.attr[0]
    return broadcast_to(reshape(cotangent, (*_before(shape, axis), 1, *_after(shape, axis))), shape)


def _pad(node: Node, lead: Shape, cotangent: Node, position: int) -> Node:
    (axis, start), shape = node.attr, lead + node.args[0].shape
    whole, inside = known(shape[axis], node.shape[axis])
    left, right = (zeros((*_before(shape, axis), n, *_after(shape, axis))) for n in (start, whole - inside - start))
    return concatenate([left, cotangent, right], axis)


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axes.index(axis) - len(axes) for axis in range(-len(axes), 0))


ARANGE = Structural("arange", lambda _, shape: np.arange(shape[0]), lambda node, shape: arange(shape[-1]))
SIZE = Op("size")
BROADCAST = Structural(
    "broadcast",
    lambda _, shape, x: np.broadcast_to(x, shape),
    lambda node, shape, x: broadcast_to(align(x, len(shape) - node.ndim, node.ndim), shape),
    lambda node, lead, g, _: sum_to(g, node.args[0].shape, len(lead)),
)
RESHAPE = Structural(
    "reshape",
    lambda _, shape, x: np.reshape(x, shape),
    lambda node, shape, x: reshape(x, shape),
    lambda node, lead, g, _: reshape(g, lead + node.args[0].shape),
)
TRANSPOSE = Structural(
    "transpose",
    lambda axes, shape, x: np.moveaxis(x, axes, range(-len(axes), 0)),
    lambda node, shape, x: transpose(x, node.attr),
    lambda node, lead, g, _: transpose(g, _inverse(node.attr)),
)
SUM = Structural(
    "sum",
    lambda attr, shape, x: np.sum(x, axis=attr[0]),
    lambda node, shape, x: sum_along(x, node.attr[0], per_term=node.attr[1]),
    _unsum,
)
LARGEST = Structural(
    "largest",
    lambda attr, shape, x: np.max(x, axis=attr[0], initial=-np.inf if x.dtype.kind == "f" else -(2**63)),
    lambda node, shape, x: max_along(x, node.attr[0]),
)
RUNNING_SUM = Structural(
    "running_sum",
    lambda attr, shape, x: np.flip(np.flip(x, attr[0]).cumsum(attr[0]), attr[0]) if attr[1] else x.cumsum(attr[0]),
    lambda node, shape, x: cumsum_along(x, node.attr[0], backwards=node.attr[1]),
    lambda node, lead, g, _: cumsum_along(g, node.attr[0], backwards=not node.attr[1]),
)
GATHER = Structural(
    "gather",
    lambda axis, shape, x, indices: x.take(checked_indices(indices, x.shape[axis]), axis),
    lambda node, shape, x, indices: gather(x, indices, node.attr),
    lambda node, lead, g, _: segment_sum(g, node.args[1], node.args[0].shape[node.attr], node.attr),
)
SEGMENT_SUM = Structural(
    "segment_sum",
    _add_segments,
    lambda node, shape, values, segments: segment_sum(values, segments, shape[node.attr], node.attr),
    lambda node, lead, g, _: gather(g, node.args[1], node.attr),
)
WINDOW = Structural(
    "window",
    lambda attr, shape, x: np.take(x, np.arange(attr[1], attr[1] + shape[attr[0]]), attr[0]),
    lambda node, shape, x: window(x, node.attr[1], node.attr[1] + shape[node.attr[0]], node.attr[0]),
    _pad,
)
STACK = Structural(
    "stack",
    lambda axis, shape, *xs: np.stack(xs, axis),
    lambda node, shape, *xs: stack(xs, node.attr),
    lambda node, lead, g, position: element(g, position, node.attr),
)
CONCATENATE = Structural(
    "concatenate",
    lambda axis, shape, *xs: np.concatenate(xs, axis),
    lambda node, shape, *xs: concatenate(xs, node.attr),
    lambda node, lead, g, position: window(g, *piece_starts(node)[position : position + 2], node.attr),  # type: ignore[call-arg]
)
DENSE = Structural(
    "dense",
    lambda _, shape, rows, matrix: rows @ matrix,
    lambda node, shape, rows, matrix: dense(rows, matrix),
    lambda node, lead, g, _: dense(g, transpose(node.args[1], (-1, -2))),
)
INDEXED = (GATHER, SEGMENT_SUM)
JOINS = (STACK, CONCATENATE)
REDUCTIONS = (SUM, LARGEST)
