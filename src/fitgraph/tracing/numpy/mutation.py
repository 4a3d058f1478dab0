"""Assignment into arrays, with NumPy's sharing between an array and its views.

A plain array cannot hold a traced value, so it gets a *shadow*: a traced array that stands in for it from then on.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import TraceError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import CONSTANT, Node, table, toposort
from fitgraph.graph.shapes import Shape, UnknownLengthError, known
from fitgraph.graph.structural import TRANSPOSE, arange, broadcast_to, element, gather, reshape, stack
from fitgraph.tracing.array import Array, cannot, holds_traced, lift
from fitgraph.tracing.numpy.accumulation import with_added
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.numpy.indexing import from_start
from fitgraph.tracing.numpy.selection import Selection
from fitgraph.tracing.recording import Change, Recording, active, all_of

_MAX_STACKED = 64


def assign(target: Array, key: Any, value: Any) -> None:
    root, trace = target._root(), active.get()
    if not root.ndim:
        raise TypeError("A traced scalar does not support item assignment.")
    refuse_entangled(root)
    if isinstance(value, Selection) and isinstance(key, Array):
        if key.ndim != target.ndim:
            raise cannot("assigning a selection through a mask of fewer axes", "Use np.where(mask, new, old).")
        value, key = np.where(key, value.under(key), target), Ellipsis
    given = cast(lift(value), root.node.dtype)
    if _is_view_at(value, target, key):
        # The second half of `a[key] += b`, whose first half has changed the view.
        return
    new = _replaced(root.node, key, given) if target is root else None
    if new is None and key is Ellipsis and given.op is ops.add and given.args[0] is target.node:
        new = with_added(root.node, np.asarray(target._seen_in(_positions(root))), given.args[1])
    if new is None:
        new = _scattered(root.node, np.asarray(target._seen_in(_positions(root))[key]), given)
    if trace:
        trace.changes.append(
            Change(id(root), Array(root.node), lambda: Array(root.node), functools.partial(_put, root))
        )
        new = ops.where(all_of(trace.path), new, root.node)
    root._become(new)


def _is_view_at(value: Any, target: Array, key: Any) -> bool:
    if not isinstance(value, Array) or value is value._root() or value._root() is not target._root():
        return False
    if not all(isinstance(n, int) for n in target._root().node.shape) or holds_traced(key):
        return False
    positions = _positions(target._root())
    return np.array_equal(value._seen_in(positions), target._seen_in(positions)[key])


def reshaped(source: Array, function: Callable[[Any], Any], *, flattens: bool) -> Array:
    """A view where NumPy gives one, and else a copy. Where that is not known, neither may be changed in place."""
    root, copy, trace = source._root(), function(Array(source.node)), active.get()
    is_view = _numpy_gives_a_view(trace, source, copy.node.shape, flattens) if trace and source.ndim else True
    if trace and is_view is None:
        trace.entangle(copy, root)
    return source._view_by(function) if is_view else copy


def _numpy_gives_a_view(trace: Recording, source: Array, shape: Shape, flattens: bool) -> bool | None:
    root = source._root()
    # What is computed from a transposed array keeps that order in memory.
    if root.ndim > 1 and any(node.op is TRANSPOSE or node in trace.transposed for node in toposort([root.node])):
        return None
    if source is root:
        return True
    root_shape, shape = (tuple(n if isinstance(n, int) else 3 for n in each) for each in (root.node.shape, shape))
    try:
        seen = source._seen_in(np.empty(root_shape, bool))
        return bool(seen.flags.c_contiguous or (not flattens and np.may_share_memory(seen, seen.reshape(shape))))
    except (TraceError, UnknownLengthError, ValueError, IndexError):
        return None


def refuse_entangled(container: Any) -> None:
    if (trace := active.get()) and trace.entangled and trace.is_entangled(container):
        construct = "changing in place an array, list or dict that may or may not share its contents with another"
        raise cannot(construct, "Change a copy, or assign a new value to the variable.")


def _put(root: Array, value: Array) -> None:
    root._become(value.node)


def _positions(array: Array) -> NDArray[np.int64]:
    shape = known(*array.node.shape)
    return np.arange(math.prod(shape)).reshape(shape)


def _replaced(old: Node, key: Any, value: Node) -> Node | None:
    """For a mask, or for integers and whole axes. These need no known lengths, and the integers may be traced."""
    if isinstance(key, Array) and key.node.dtype == "bool":
        if (rows := old.shape[: key.ndim]) != key.node.shape:
            raise IndexError(f"A mask of shape {known(*key.node.shape)} does not fit an array of {known(*rows)}.")
        if value.shape:
            raise cannot("assigning an array through a traced mask", "Use np.where(mask, new, old).")
        return ops.where(reshape(key.node, key.node.shape + (1,) * (old.ndim - key.ndim)), value, old)
    parts = [] if key is Ellipsis else list(key) if isinstance(key, tuple) else [key]
    whole = [isinstance(part, slice) and part == slice(None) for part in parts]
    single = [
        isinstance(part, int | np.integer | Array) and not np.ndim(part) and type(part) is not bool for part in parts
    ]
    if len(parts) > old.ndim or not all(map(max, whole, single)):
        return None
    chosen, shape = all_of([]), list(old.shape)
    for axis, part in enumerate(parts):
        if single[axis]:
            length, shape[axis] = old.shape[axis], 1
            index = from_start(part.node if isinstance(part, Array) else part, length)
            # The gather is there to check the index.
            checked = gather(arange(length), index)
            if old.ndim == 1 and index.op is CONSTANT and isinstance(length, int) and length <= _MAX_STACKED:
                return stack([reshape(value, ()) if i == index.attr else element(old, i) for i in range(length)])
            chosen &= ops.equal(reshape(arange(length), (length,) + (1,) * (old.ndim - axis - 1)), checked)
    kept = tuple(n for axis, n in enumerate(old.shape) if axis >= len(parts) or whole[axis])
    return ops.where(chosen, reshape(broadcast_to(value, kept), tuple(shape)), old)


def _scattered(old: Node, positions: NDArray[np.int64], value: Node) -> Node:
    shape = known(*old.shape)
    source = np.full(math.prod(shape), -1)
    source[positions.ravel()] = np.arange(positions.size)
    if not positions.size:
        return old
    flat = reshape(broadcast_to(value, positions.shape), (positions.size,))
    return ops.where(table(source.reshape(shape) >= 0), gather(flat, table(np.maximum(source, 0).reshape(shape))), old)


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    return array.base if isinstance(array.base, np.ndarray) else array


def shadow(array: NDArray[Any], *, create: bool = False) -> Any:
    """What stands in for a plain array, which is the array itself until it is given a traced value."""
    trace, owner = active.get(), owner_of(array)
    if trace is None or not (create or id(owner) in trace.shadows):
        if create:
            raise cannot("writing a traced value into a plain array", "Do it inside an fg.function.")
        return array
    if create:
        refuse_entangled(owner)
    if id(owner) not in trace.shadows:
        if owner.dtype != array.dtype or not (owner.flags.c_contiguous or owner.flags.f_contiguous) or not owner.ndim:
            raise cannot("writing a traced value into this kind of array", "Use a copy of it.")
        trace.shadows[id(owner)] = owner, Complex.of(owner) if owner.dtype.kind == "c" else Array(lift(owner))
    whole = trace.shadows[id(owner)][1]
    if array is owner:
        return whole
    # A view's elements are found from where they lie in the owner's memory.
    numbered = np.empty_like(owner, np.int64)
    numbered[...] = np.arange(owner.size).reshape(owner.shape)
    start, strides = (array.ctypes.data - owner.ctypes.data) // owner.itemsize, np.divide(array.strides, owner.itemsize)
    positions = np.ndarray(array.shape, np.int64, numbered.ravel("K"), 8 * start, (8 * strides).astype(int).tolist())
    return whole._view_by(lambda each: np.take(each, positions))
