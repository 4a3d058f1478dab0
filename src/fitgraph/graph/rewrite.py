"""Graph-to-graph passes that replace nodes."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence

from fitgraph.errors import TraceError
from fitgraph.graph.assembly import GRAM, gram_written_out
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.node import TABLE, Graph, Node, Op, intern, placeholder, scopes, toposort
from fitgraph.graph.opaque import SLOPES, Opaque, renamed
from fitgraph.graph.ops import equal, follow, linked, where
from fitgraph.graph.shapes import Dim, Length, Shape, known
from fitgraph.graph.structural import (
    DENSE,
    GATHER,
    INDEXED,
    JOINS,
    SIZE,
    TRANSPOSE,
    Structural,
    align,
    arange,
    broadcast_to,
    gather,
    reshape,
    size,
    sum_along,
    written_out,
)


def substitute(
    outputs: Sequence[Node], replacements: Mapping[Node, Node], renamings: Mapping[Length, Length] | None = None
) -> list[Node]:
    """The outputs with some nodes replaced, simplified anew.

    A replacement may give other lengths for symbolic ones. It may also have extra leading axes (the
    same in every replacement that has any), and then whatever depends on it is mapped over them.
    """
    lengths = dict(renamings or {})
    for old, new in replacements.items():
        trailing = new.shape[new.ndim - old.ndim :]
        lengths.update((a, b) for a, b in zip(old.shape, trailing, strict=True) if isinstance(a, Dim) and a != b)
    done = dict(replacements)
    for node in toposort(outputs, replacements):
        if node not in done:
            new = done[node] = rebuilt(node, [done[arg] for arg in node.args], lengths)
            if scopes and new.args and node in scopes:
                scopes.setdefault(new, scopes[node])
    return [done[node] for node in outputs]


def with_leaves(outputs: Sequence[Node], leaves: Mapping[Node, Node]) -> list[Node]:
    """As `substitute`, for distinct inputs that take the place of nodes of their shape, which simplifies nothing."""
    done = dict(leaves)
    for node in toposort(outputs, leaves):
        if node not in done:
            args = tuple([done[arg] for arg in node.args])
            done[node] = node if args == node.args else intern(node.op, args, node.attr, node.shape, node.dtype)
    return [done[node] for node in outputs]


def rebuilt(node: Node, args: list[Node], lengths: Mapping[Length, Length] = {}) -> Node:
    """The node's operation on other arguments."""
    op = node.op
    if op is SIZE:
        return size(lengths.get(node.attr, node.attr))
    shape = renamed(node.shape, lengths) if lengths else node.shape
    if not isinstance(op, Elementwise | Structural | Opaque) or (shape == node.shape and tuple(args) == node.args):
        return node
    if isinstance(op, Opaque):
        return op.rebuild(node, args, lengths)
    leads = [new.shape[: new.ndim - old.ndim] for new, old in zip(args, node.args, strict=True)]
    if isinstance(op, Elementwise):
        return op(*[align(arg, len(lead), node.ndim) for arg, lead in zip(args, leads, strict=True)])
    lead: Shape = max(leads, key=len, default=())
    if op in JOINS:
        args = [arg if own else broadcast_to(arg, lead + arg.shape) for arg, own in zip(args, leads, strict=True)]
    elif op is GATHER and all(leads) and node.args[0].ndim == 1 and node.args[1].shape:
        return _from_each_row(broadcast_to(args[0], lead + args[0].shape[-1:]), args[1], node.ndim)
    elif op in INDEXED and leads[1] and (op is not GATHER or node.attr != -args[0].ndim):
        return _indexed_by_comparison(node, args, lead + shape, len(lead))
    return op.rebuild(node, lead + shape, *args)


def _from_each_row(rows: Node, indices: Node, ndim: int) -> Node:
    """Each row has `ndim` axes of indices of its own."""
    *lead, length = known(*rows.shape)
    count = math.prod(lead)
    # The inner gather checks the indices.
    places = reshape(arange(count) * length, (*lead, *(1,) * ndim)) + gather(arange(length), indices)
    return gather(reshape(rows, (count * length,)), places)


def _indexed_by_comparison(node: Node, args: list[Node], shape: Shape, lead: int) -> Node:
    """For an index that varies along the leading axes, where the array does too."""
    if node.args[1].shape:
        raise TraceError("An array of indices that varies by event can only pick from an array that does not.")
    (values, index), axis = args, node.attr
    positions = arange(values.shape[axis] if node.op is GATHER else shape[axis])
    ndim = node.ndim + (node.op is GATHER)
    # The gather is there to check the index.
    chosen = equal(
        align(gather(positions, index), lead, ndim), reshape(positions, positions.shape + (1,) * (-axis - 1))
    )
    if node.op is GATHER:
        return cast(sum_along(where(chosen, values, 0), axis), node.dtype)
    at = values.ndim + axis + 1
    return broadcast_to(where(chosen, reshape(values, (*values.shape[:at], 1, *values.shape[at:])), 0), shape)


def bypassing(outputs: Sequence[Node], skipped: Container[Op], leaves: Container[Node] = ()) -> list[Node]:
    """The outputs with each node of these operations replaced by its first argument."""
    order = toposort(outputs, leaves)
    if not any(node.op in skipped for node in order):
        return list(outputs)
    done: dict[Node, Node] = {}
    for node in order:
        if node in leaves:
            done[node] = node
            continue
        args = [done[arg] for arg in node.args]
        done[node] = broadcast_to(args[0], node.shape) if node.op in skipped else rebuilt(node, args)
    return [done[node] for node in outputs]


def strip_markers(outputs: Sequence[Node]) -> list[Node]:
    """The outputs without what is only there to be differentiated, for when derivatives are done with."""
    return bypassing(outputs, (follow, linked, SLOPES))


def without_vector_products(outputs: Sequence[Node]) -> list[Node]:
    """With a vector times a matrix as a sum, which reads the matrix as it is stored and needs no transposed copy."""
    order = toposort(outputs)
    if not any(node.op is DENSE and node.ndim == 1 for node in order):
        return list(outputs)
    done: dict[Node, Node] = {}
    for node in order:
        args = [done[arg] for arg in node.args]
        if node.op is DENSE and node.ndim == 1:
            (vector, matrix), is_transposed = args, False
            while matrix.op is TRANSPOSE:
                matrix, is_transposed = matrix.args[0], not is_transposed
            done[node] = sum_along(matrix * vector) if is_transposed else written_out(vector, matrix)
        else:
            done[node] = rebuilt(node, args)
    return [done[node] for node in outputs]


def without_blocked(outputs: Sequence[Node]) -> list[Node]:
    """With `dense` and `gram` in plainer operations, for back ends that have no routines for them."""
    done: dict[Node, Node] = {}
    for node in toposort(outputs):
        args = [done[arg] for arg in node.args]
        if node.op is GRAM:
            done[node] = gram_written_out(args, *known(node.shape[0]))
        else:
            done[node] = written_out(*args) if node.op is DENSE else rebuilt(node, args)
    return [done[node] for node in outputs]


def separate_data(graph: Graph) -> tuple[Graph, list[Node]]:
    """Turn captured data into further inputs, and number the symbolic lengths. The tables are returned too.

    Graphs that differ only in their data then become one and the same graph.
    """
    tables = [node for node in toposort(graph.outputs) if node.op is TABLE]
    dims: dict[Dim, Dim] = {}
    inputs = {}
    for position, leaf in enumerate([*graph.inputs, *tables]):
        shape = tuple(dims.setdefault(n, Dim(f"n{len(dims)}")) if isinstance(n, Dim) else n for n in leaf.shape)
        inputs[leaf] = placeholder(position, shape, leaf.dtype)
    outputs = substitute(graph.outputs, inputs)
    return Graph(tuple(inputs.values()), tuple(outputs)), tables
