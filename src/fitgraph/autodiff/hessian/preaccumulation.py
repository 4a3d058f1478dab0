"""The derivatives of an array in whatever enters the elementwise operations behind it, by one reverse sweep.

Pushing a node's weight with itself through a long formula couples every two values that are live at once. Going
straight to the formula's few inputs couples only those.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from fitgraph.autodiff.hessian.sparse_jacobian import dense, jacobians
from fitgraph.autodiff.partials import partials
from fitgraph.autodiff.reverse import is_element
from fitgraph.autodiff.terms import Term, total
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, constant, toposort
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import BROADCAST, element, reshape

# Shorter formulas than this are faster pushed through, which shares more of their work.
MIN_NODES = 60
_MAX_INPUTS, _MAX_INPUTS_WITH_SERIES = 32, 60
_MIN_SERIES, _MAX_ORIGINS = 8, 32
_MIN_NEIGHBOURS = 6


class Formulas:
    """For each array of one axis, the active elementwise nodes behind it and their inputs, as sets of bits.

    With a `source`, many elements of computed vectors, such as the coefficients of a series, count as the few elements
    of the source that they come from. The result then has no derivative.
    """

    def __init__(self, order: Sequence[Node], active: Mapping[Node, Term], source: Node | None) -> None:
        self._active, self._nodes, self._inputs = active, dict[Node, int](), dict[Node, int]()
        self._source, self._origins = source, _origins(order, source) if source else {}
        # Those with such an element behind them.
        self._with_elements: set[Node] = set()
        bits: dict[Node, int] = {}
        for node in order:
            args = [arg for arg in node.args if arg in active]
            is_elementwise = isinstance(node.op, Elementwise) or node.op is BROADCAST
            if node.ndim == 1 and is_elementwise and all(arg.shape in ((), node.shape) for arg in args):
                nodes, inputs = 1 << len(self._nodes), 0
                for arg in args:
                    nodes |= self._nodes.get(arg, 0)
                    inputs |= self._inputs.get(arg, 0)
                    for each in () if arg in self._inputs else self._origins.get(arg, [arg]):
                        inputs |= bits.setdefault(each, 1 << len(bits))
                    if arg in self._origins or arg in self._with_elements:
                        self._with_elements.add(node)
                self._nodes[node], self._inputs[node] = nodes, inputs

    def has_series(self, node: Node) -> bool:
        return node in self._with_elements and self._inputs[node].bit_count() <= _MAX_INPUTS_WITH_SERIES

    def is_long(self, node: Node) -> bool:
        inputs = self._inputs.get(node, 0).bit_count()
        return 0 < inputs <= _MAX_INPUTS and self._nodes[node].bit_count() >= max(MIN_NODES, 4 * inputs)

    def slopes(self, top: Node) -> dict[Node, Term]:
        found: dict[Node, list[Term]] = defaultdict(list)
        for leaf, slope in slopes_within(top, self._nodes, self._active).items():
            if leaf not in self._origins:
                found[leaf].append(slope)
                continue
            vector, index = leaf.args
            for origin in self._origins[leaf]:
                entry = element(
                    self._jacobians[vector], index.attr * known(*origin.args[0].shape)[0] + origin.args[1].attr
                )
                found[origin] += filter(None, [slope.times(Term(entry))])
        return {leaf: total(terms) for leaf, terms in found.items() if terms}

    @functools.cached_property
    def _jacobians(self) -> dict[Node, Node]:
        """Of each such vector, flat."""
        assert self._source
        vectors, (width,) = list(dict.fromkeys(each.args[0] for each in self._origins)), known(*self._source.shape)
        blocks = jacobians(vectors, self._source)
        return {v: reshape(dense(blocks.get(v, {}), v.shape, width), (known(*v.shape)[0] * width,)) for v in vectors}


class ScalarFormulas:
    """The same for scalars. A norm has few inputs, but meets every other scalar that enters the loop over events."""

    def __init__(self, order: Sequence[Node], active: Mapping[Node, Term]) -> None:
        self._active, self._nodes, self._inputs = active, dict[Node, int](), dict[Node, int]()
        for number, node in enumerate(order):
            if node.shape:
                continue
            if not isinstance(node.op, Elementwise):
                self._inputs[node] = 1 << number
                continue
            self._nodes[node], self._inputs[node] = 1 << number, 0
            for arg in node.args:
                self._nodes[node] |= self._nodes.get(arg, 0)
                self._inputs[node] |= self._inputs.get(arg, 0)

    def is_long(self, node: Node, neighbours: int) -> bool:
        if node not in self._nodes or neighbours < _MIN_NEIGHBOURS:
            return False
        return self._nodes[node].bit_count() >= 3 * self._inputs[node].bit_count()

    def slopes(self, top: Node) -> dict[Node, Term]:
        return slopes_within(top, self._nodes, self._active)


def _origins(order: Sequence[Node], source: Node) -> dict[Node, list[Node]]:
    """For each element of a computed vector of which many are read, the elements of the source behind that vector."""
    by_vector = defaultdict(list)
    for node in order:
        if is_element(node) and node.args[0] is not source and isinstance(node.args[0].shape[0], int):
            by_vector[node.args[0]].append(node)
    found: dict[Node, list[Node]] = {}
    for vector, elements in by_vector.items():
        if len(elements) >= _MIN_SERIES and isinstance(source.shape[0], int):
            users = [node for node in toposort([vector], {source}) if source in node.args]
            if 0 < len(users) <= _MAX_ORIGINS and all(map(is_element, users)):
                found |= dict.fromkeys(elements, users)
    return found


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
