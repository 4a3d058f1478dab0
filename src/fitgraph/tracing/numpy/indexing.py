"""NumPy's indexing, in terms of windows and gathers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Length, known
from fitgraph.graph.structural import gather, reshape, size, transpose, window
from fitgraph.tracing.recording import guarded


def indexed(node: Node, key: list[Any]) -> Node:
    if sum(item is Ellipsis for item in key) > 1:
        raise IndexError("An index can have only one ellipsis.")
    expanded = [pair for item in key for pair in _unmasked(item)]
    parts = [part for part, _ in expanded]
    used = sum(part is not None and part is not Ellipsis for part in parts)
    if used > node.ndim:
        raise IndexError(f"Too many indices for an array of {node.ndim} dimensions.")
    at = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    # An ellipsis separates the indices on its two sides even where it stands for no axis.
    separated = all(any(map(_is_pick, side)) for side in (parts[:at], parts[at:]))
    expanded[at : at + 1] = [(slice(None), None)] * (node.ndim - used)
    picks: dict[int, Any] = {}
    for position, (part, mask_length) in enumerate(expanded):
        if mask_length is not None and known(node.shape[position]) != (mask_length,):
            raise IndexError(f"A mask of length {mask_length} does not fit an axis of length {node.shape[position]}.")
        if part is None:
            node = reshape(node, (*node.shape[:position], 1, *node.shape[position:]))
        elif isinstance(part, slice):
            node = _sliced(node, part, position - node.ndim)
        else:
            picks[position - len(expanded)] = part
    indices = {axis: from_start(part, node.shape[axis]) for axis, part in picks.items()}
    arrays = sum(bool(index.shape) for index in indices.values())
    # NumPy puts the picked elements first when anything stands between the indices.
    moves_first = arrays > 0 and (separated or max(indices) - min(indices) >= len(indices))
    if arrays > 1 or moves_first:
        return _picked_together(node, indices, moves_first)
    for axis, index in indices.items():
        node = gather(node, index, axis)
    return node


def _is_pick(part: Any) -> bool:
    return part is not None and part is not Ellipsis and not isinstance(part, slice)


def _unmasked(item: Any) -> list[tuple[Any, int | None]]:
    """The item with None, or for each axis of a mask, the chosen indices with the length that the axis must have."""
    if isinstance(item, Node) and item.dtype == "bool":
        from fitgraph.tracing.array import cannot

        raise cannot("selecting elements by a traced mask, since their number would vary", "Use np.where.")
    if isinstance(item, list | np.ndarray) and np.asarray(item).dtype == bool:
        return list(zip(np.nonzero(item), np.shape(item), strict=True))
    return [(item, None)]


def from_start(index: Any, length: Length) -> Node:
    """Indices with the negative ones counted from the end."""
    if isinstance(index, Node):
        if index.dtype != "int64":
            raise IndexError("Indices must be integers. Use .astype(int).")
        return guarded(ops.where(index < 0, index + size(length), index))
    array = np.array(index)
    if array.dtype.kind not in "iu" and array.size:
        raise IndexError(f"Indices must be integers, not {index!r}.")
    node = table(array.astype(np.int64)) if array.ndim else constant(int(array))
    node = ops.where(node < 0, node + size(length), node) if (array < 0).any() else node
    # Only an index that is surely in range is safe in a branch that is not taken.
    return node if isinstance(length, int) or not array.any() else guarded(node)


def _sliced(node: Node, part: slice, axis: int) -> Node:
    if part.start is None and part.stop is None and part.step is None:
        return node
    chosen = range(*part.indices(*known(node.shape[axis])))
    if chosen.step == 1:
        return window(node, chosen.start, chosen.start + len(chosen), axis)
    return gather(node, table(np.array(chosen, np.int64)), axis)


def _picked_together(node: Node, indices: dict[int, Node], moves_first: bool) -> Node:
    axes = list(indices)
    lengths = known(*(node.shape[axis] for axis in axes))
    if moves_first:
        node = transpose(node, (*axes, *(axis for axis in range(-node.ndim, 0) if axis not in axes)))
        axes = list(range(-node.ndim, len(axes) - node.ndim))
    flat, inside = constant(0), []
    for index, length in zip(indices.values(), lengths, strict=True):
        flat = flat * length + index
        inside.append((index >= 0) & (index < length))
    merged = (*node.shape[: axes[0]], int(np.prod(lengths)), *node.shape[node.ndim + axes[-1] + 1 :])
    return gather(reshape(node, merged), ops.where(functools.reduce(ops.logical_and, inside), flat, -1), axes[-1])
