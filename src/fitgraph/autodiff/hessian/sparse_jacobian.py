"""Jacobians in a vector of parameters, kept sparse for as long as the graph allows.

A node's Jacobian is a sum of blocks. A *picked* block has one entry for each element of the node, in the
column that an integer array names; elementwise operations and gathers keep that form. A sum mixes
elements, so its block is *dense*: an array with one more axis, last, over the parameters. A segment sum's is kept
as `Rows` of that array, each with a factor, so that what follows works on the factors and never on the array.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fitgraph.autodiff.partials import active_nodes, partials
from fitgraph.autodiff.terms import Term, total
from fitgraph.graph import assembly, ops
from fitgraph.graph import structural as s
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, Op, constant, toposort
from fitgraph.graph.shapes import Length, Shape


class Rows(NamedTuple):
    """Each element has the row of `matrix` that `picks` names."""

    matrix: Node
    picks: Node

    @classmethod
    def all_of(cls, matrix: Node) -> Rows:
        return cls(matrix, s.arange(matrix.shape[0]))

    def times(self, factor: Term) -> Term:
        """As a dense block."""
        rows = self.matrix if self == Rows.all_of(self.matrix) else s.gather(self.matrix, self.picks, -2)
        return with_last_axis(factor).times(Term(rows))  # type: ignore[return-value]


# By the array of columns, by the rows, or by None for the dense block.
Place = Node | Rows | None
Blocks = dict[Place, Term]
_MAX_PICKED = 6
_ONE = Term(constant(1.0))


def with_last_axis(term: Term) -> Term:
    """The term, made to broadcast against a dense block."""

    def widened(node: Node) -> Node:
        return s.reshape(node, (*node.shape, 1)) if node.shape else node

    return Term(widened(term.value), tuple((widened(node), truth) for node, truth in term.conditions), term.zeroed)


def jacobians(nodes: Sequence[Node], source: Node) -> dict[Node, Blocks]:
    """The blocks of the nodes, and of everything between them and the source."""
    (width,) = source.shape
    order = toposort(nodes, {source})
    active = active_nodes(order, [source])
    found: dict[Node, Blocks] = {source: {s.arange(width): _ONE}}
    for node in order:
        if node is source or node not in active or not any(found.get(arg) for arg in node.args):
            continue
        blocks = _elementwise(node, found) if isinstance(node.op, Elementwise) else _structural(node, found, width)
        found[node] = blocks if len(blocks) <= _MAX_PICKED else {None: Term(dense(blocks, node.shape, width))}
    return found


def dense(blocks: Blocks, shape: Shape, width: Length) -> Node:
    """The whole Jacobian, of shape (*shape, width)."""
    parts = [
        term.node() if columns is None else ops.where(_in_column(columns, width), with_last_axis(term).node(), 0.0)
        for columns, term in _without_rows(blocks).items()
    ]
    return s.broadcast_to(functools.reduce(operator.add, parts or [constant(0.0)]), (*shape, width))


def _without_rows(blocks: Blocks) -> dict[Node | None, Term]:
    """With those added to the dense block."""
    found = {place: term for place, term in blocks.items() if not isinstance(place, Rows)}
    if terms := [place.times(term) for place, term in blocks.items() if isinstance(place, Rows)]:
        found[None] = total([*terms, *filter(None, [found.get(None)])])
    return found


def _in_column(columns: Node, width: Length) -> Node:
    return ops.equal(with_last_axis(Term(columns)).value, s.arange(width))


def _elementwise(node: Node, found: dict[Node, Blocks]) -> Blocks:
    terms: dict[Place, list[Term]] = {}
    for arg, slope in partials(node, found).items():
        for columns, block in found[arg].items():
            if term := block.times(with_last_axis(slope) if columns is None else slope):
                terms.setdefault(columns, []).append(term)
    return {columns: total(parts) for columns, parts in terms.items()}


def _structural(node: Node, found: dict[Node, Blocks], width: Length) -> Blocks:
    op = node.op
    assert isinstance(op, s.Structural)
    operands, indices = (node.args[:1], node.args[1:]) if op in s.INDEXED else (node.args, ())
    if op is s.BROADCAST:
        return found[operands[0]]
    if op is s.DENSE:
        rows = s.transpose(dense(found[operands[0]], operands[0].shape, width), (-1, -2))
        return {None: Term(s.transpose(s.dense(rows, operands[1]), (-1, -2)))}
    if op in (s.SUM, s.SEGMENT_SUM, s.RUNNING_SUM):
        summed = _summed(node, found[operands[0]], width)
        return {Rows.all_of(summed): _ONE} if op is s.SEGMENT_SUM and node.ndim == 1 else {None: Term(summed)}
    if op is s.GATHER and operands[0].ndim == 1 and node.shape and (merged := _merged(operands[0], found, width)):
        matrix, factor = merged
        return {Rows(matrix, indices[0]): Term(_moved(node, op, operands, [factor], indices))}
    given = [_without_rows(found.get(arg, {})) for arg in operands]
    result: Blocks = {}
    if any(None in blocks for blocks in given):
        wholes = [
            dense({None: blocks[None]} if None in blocks else {}, arg.shape, width)
            for arg, blocks in zip(operands, given, strict=True)
        ]
        result[None] = Term(_BEFORE_LAST_AXIS[op](node, width, *wholes))
    # Joined pieces share blocks: the first of each, then the second of each, and so on.
    picked = [[(c, term.node()) for c, term in blocks.items() if c is not None] for blocks in given]
    for layer in itertools.zip_longest(*picked, fillvalue=(constant(0), constant(0.0))):
        columns, values = (_moved(node, op, operands, parts, indices) for parts in zip(*layer, strict=True))
        result[columns] = total([result[columns], Term(values)]) if columns in result else Term(values)
    return result


def _merged(vector: Node, found: dict[Node, Blocks], width: Length) -> tuple[Node, Node] | None:
    """If it has `Rows`, all its blocks as a matrix and a factor for each row. It is usually shorter than its gather."""
    blocks, own = found[vector], s.arange(vector.shape[0])
    if None in blocks or not (rows := [place for place in blocks if isinstance(place, Rows)]):
        return None
    if len(blocks) == 1 and rows[0] == Rows.all_of(rows[0].matrix) and rows[0].picks is own:
        return rows[0].matrix, blocks[rows[0]].node()
    return assembly.assemble(_contributions(own, blocks), (vector.shape[0], width)), _ONE.value


def _contributions(segments: Node, blocks: Blocks) -> list[assembly.Contribution]:
    return [
        assembly.picked_rows(segments, term.node(), *place)
        if isinstance(place, Rows)
        else assembly.cells(segments, place, term.node())
        for place, term in blocks.items()
        if place is not None
    ]


def _moved(
    node: Node, op: s.Structural, operands: Sequence[Node], parts: Sequence[Node], indices: Sequence[Node]
) -> Node:
    if len(set(parts)) == 1 and not parts[0].shape:
        return parts[0]
    if op is s.GATHER and parts[0].op is s.ARANGE and operands[0].ndim == 1:
        return indices[0]
    spread = [s.broadcast_to(part, operand.shape) for part, operand in zip(parts, operands, strict=True)]
    return op.rebuild(node, node.shape, *spread, *indices)


def _summed(node: Node, blocks: Blocks, width: Length) -> Node:
    operand = node.args[0]
    add_up: Callable[..., Node] = _BEFORE_LAST_AXIS[node.op]
    if operand.ndim > 1 or node.ndim > 1 or node.op is s.RUNNING_SUM:
        return add_up(node, width, dense(blocks, operand.shape, width))
    parts = [add_up(node, width, dense({None: blocks[None]}, operand.shape, width))] if None in blocks else []
    segments = s.broadcast_to(node.args[1] if node.shape else constant(0), operand.shape)
    if cells := _contributions(segments, blocks):
        parts.append(
            s.reshape(assembly.assemble(cells, (node.shape[0] if node.shape else 1, width)), (*node.shape, width))
        )
    return functools.reduce(operator.add, parts)


# Each linear operation, applied to arrays that have one more axis after their own.
_BEFORE_LAST_AXIS: dict[Op, Any] = {
    s.RESHAPE: lambda node, width, x: s.reshape(x, (*node.shape, width)),
    s.TRANSPOSE: lambda node, width, x: s.transpose(x, (*(axis - 1 for axis in node.attr), -1)),
    s.SUM: lambda node, width, x: s.sum_along(x, node.attr[0] - 1),
    s.RUNNING_SUM: lambda node, width, x: s.cumsum_along(x, node.attr[0] - 1, backwards=node.attr[1]),
    s.GATHER: lambda node, width, x: s.gather(x, node.args[1], node.attr - 1),
    s.SEGMENT_SUM: lambda node, width, x: s.segment_sum(x, node.args[1], node.shape[node.attr], node.attr - 1),
    s.WINDOW: lambda node, width, x: s.window(
        x, node.attr[1], node.attr[1] + node.shape[node.attr[0]], node.attr[0] - 1
    ),
    s.STACK: lambda node, width, *xs: s.stack(xs, node.attr - 1),
    s.CONCATENATE: lambda node, width, *xs: s.concatenate(xs, node.attr - 1),
}
