"""Reverse mode: pull cotangents from outputs back to sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fitgraph.autodiff.partials import active_nodes, partials
from fitgraph.autodiff.terms import Term, collected, mapped
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import CONSTANT, INPUT, Node, table, toposort
from fitgraph.graph.shapes import Shape
from fitgraph.graph.structural import DENSE, GATHER, WINDOW, Structural, segment_sum, stack


def is_element(node: Node) -> bool:
    """Whether the node reads one fixed element of a vector."""
    return node.op is GATHER and node.args[0].ndim == 1 and node.args[1].op is CONSTANT


def adjoints(cotangents: Mapping[Node, Node], sources: Sequence[Node], lead: Shape = ()) -> dict[Node, Term]:
    """The cotangent of every node between the sources and the outputs, where it is not zero."""
    leaves = set(sources)
    order = toposort(cotangents, leaves)
    active = active_nodes(order, sources)
    pending = {node: [Term(seed)] for node, seed in cotangents.items() if node in active}
    elements: dict[Node, dict[int, Term]] = {}
    found: dict[Node, Term] = {}
    for node in reversed(order):
        terms = pending.pop(node, [])
        if node in elements:
            terms.append(_from_elements(node, elements.pop(node), lead))
        if not terms:
            continue
        adjoint = found[node] = collected(terms, node.shape, lead)
        if node in leaves:
            continue
        if is_element(node):
            elements.setdefault(node.args[0], {})[node.args[1].attr] = adjoint
        elif isinstance(node.op, Structural):
            for position, arg in enumerate(node.args):
                if arg in active:
                    pending.setdefault(arg, []).append(_transposed(node, node.op, position, adjoint, lead))
        else:
            for arg, partial in partials(node, active).items():
                if term := adjoint.times(partial):
                    pending.setdefault(arg, []).append(term)
    return found


def _transposed(node: Node, op: Structural, position: int, adjoint: Term, lead: Shape) -> Term:
    transpose = op.transpose
    assert transpose
    if op is DENSE:
        return Term(transpose(node, lead, adjoint.node(), position))
    holes = op in (GATHER, WINDOW) and node.args[0].op is not INPUT
    return mapped([adjoint], [node.shape], lead, lambda axes, g: transpose(node, axes, g, position), holes=holes)


def _from_elements(vector: Node, by_index: dict[int, Term], lead: Shape) -> Term:
    """One segment sum for all the elements read, so that the cost is linear in their number."""
    indices = sorted(by_index)
    terms = [by_index[index] for index in indices]
    whole = vector.shape[0] == len(indices) and indices[-1] == len(indices) - 1

    def place(axes: Shape, *values: Node) -> Node:
        stacked = stack([cast(value, "float64") for value in values])
        return stacked if whole else segment_sum(stacked, table(indices), vector.shape[0])

    if vector.op is INPUT:
        return Term(place(lead, *[term.node() for term in terms]))
    return mapped(terms, [()] * len(terms), lead, place, holes=not whole)
