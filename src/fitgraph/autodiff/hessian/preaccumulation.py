"""The derivatives of an array in whatever enters the elementwise operations behind it, by one reverse sweep.

Pushing a node's weight with itself through a long formula couples every two values that are live at once. Going
straight to the formula's few inputs couples only those.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from fitgraph.autodiff.partials import partials
from fitgraph.autodiff.terms import Term, total
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, constant, toposort
from fitgraph.graph.structural import BROADCAST

# Shorter formulas than this are faster pushed through, which shares more of their work.
MIN_NODES = 60
_MAX_INPUTS = 32


class Formulas:
    """For each array of one axis, the active elementwise nodes behind it and their inputs, as sets of bits."""

    def __init__(self, order: Sequence[Node], active: Mapping[Node, Term]) -> None:
        self._active, self._nodes, self._inputs = active, dict[Node, int](), dict[Node, int]()
        bits: dict[Node, int] = {}
        for node in order:
            args = [arg for arg in node.args if arg in active]
            is_elementwise = isinstance(node.op, Elementwise) or node.op is BROADCAST
            if node.ndim == 1 and is_elementwise and all(arg.shape in ((), node.shape) for arg in args):
                nodes, inputs = 1 << len(self._nodes), 0
                for arg in args:
                    nodes |= self._nodes.get(arg, 0)
                    inputs |= self._inputs[arg] if arg in self._inputs else bits.setdefault(arg, 1 << len(bits))
                self._nodes[node], self._inputs[node] = nodes, inputs

    def is_long(self, node: Node) -> bool:
        inputs = self._inputs.get(node, 0).bit_count()
        return 0 < inputs <= _MAX_INPUTS and self._nodes[node].bit_count() >= max(MIN_NODES, 4 * inputs)

    def slopes(self, top: Node) -> dict[Node, Term]:
        return slopes_within(top, self._nodes, self._active)


def slopes_within(top: Node, inside: Container[Node], active: Mapping[Node, Term]) -> dict[Node, Term]:
    """For each element, its derivative in each node that enters those `inside`."""
    pending: dict[Node, list[Term]] = {top: [Term(constant(1.0))]}
    for node in reversed(toposort([top], _Outside(inside))):
        if node in pending and node in inside:
            above = total([term.spread(top.shape) for term in pending.pop(node)])
            own = {node.args[0]: Term(constant(1.0))} if node.op is BROADCAST else partials(node, active)
            for arg, slope in own.items():
                if term := above.times(slope):
                    pending.setdefault(arg, []).append(term)
    return {leaf: total([term.spread(top.shape) for term in terms]) for leaf, terms in pending.items()}


class _Outside:
    def __init__(self, inside: Container[Node]) -> None:
        self._inside = inside

    def __contains__(self, node: object) -> bool:
        return node not in self._inside
