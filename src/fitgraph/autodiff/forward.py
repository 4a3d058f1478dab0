"""Forward mode: push tangents from sources to outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fitgraph.autodiff.partials import active_nodes, partials
from fitgraph.autodiff.terms import Term, mapped, total
from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, toposort
from fitgraph.graph.shapes import Shape
from fitgraph.graph.structural import (
    DENSE,
    INDEXED,
    SEGMENT_SUM,
    Structural,
    align,
    arange,
    broadcast_to,
    dense,
    reshape,
)


def pushed(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], lead: Shape = (), leaves: Sequence[Node] = ()
) -> list[Term | None]:
    """The outputs' tangents, None where zero. With `lead` axes, many directions go at once. `leaves` are held."""
    held = set(leaves) - tangents.keys()
    order = [node for node in toposort(outputs, {*tangents, *held}) if node not in held]
    active = active_nodes(order, tangents)
    found = {source: Term(tangent) for source, tangent in tangents.items()}
    for node in order:
        if node in found or node not in active or not any(arg in found for arg in node.args):
            continue
        if isinstance(node.op, Structural):
            found[node] = _moved(node, node.op, found, lead)
            continue
        products = (
            found[arg]._replace(value=align(found[arg].value, len(lead), node.ndim)).times(partial)
            for arg, partial in partials(node, found).items()
        )
        if terms := [term.spread(lead + node.shape) for term in products if term]:
            found[node] = total(terms)
    return [found.get(output) for output in outputs]


def _moved(node: Node, op: Structural, found: Mapping[Node, Term], lead: Shape) -> Term:
    if op is DENSE:
        # Every element of a row meets every other, so nothing is known of zeros.
        return Term(dense(found[node.args[0]].node(), node.args[1]))
    operands, indices = (node.args[:1], node.args[1:]) if op in INDEXED else (node.args, ())
    return mapped(
        [found.get(arg) for arg in operands],
        [arg.shape for arg in operands],
        lead,
        lambda axes, *values: op.rebuild(node, axes + node.shape, *values, *indices),
        holes=op is SEGMENT_SUM,
    )


def identity(shape: Shape) -> Node:
    """Every direction at once, of shape `shape + shape`."""
    diagonal = constant(True)
    for axis, length in enumerate(shape):
        row, column = (reshape(arange(length), (length,) + (1,) * (n - axis - 1)) for n in (2 * len(shape), len(shape)))
        diagonal &= ops.equal(row, column)
    return broadcast_to(ops.where(diagonal, 1.0, 0.0), shape + shape)
