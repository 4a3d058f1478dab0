"""Writes a formula as Σ coefficient × product of factors, where only the factors depend on chosen observables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable, Mapping

from fitgraph.graph import ops
from fitgraph.graph.node import INPUT, Node, constant, is_constant, toposort
from fitgraph.graph.structural import BROADCAST
from fitgraph.model.integration.cancellation import TermSizes, Trials
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.observable_leaves import POINTS, observables_in

# Among the names of the observables that a node depends on, this stands for any parameter.
PARAMETERS = ""
_MAX_TERMS = 256
_ONE = constant(1.0)

Names = frozenset[str]
# A boolean factor is a condition outside which the product is 0, whatever the other factors are there.
Factors = tuple[Node, ...]
Terms = dict[Factors, Node]


def product_of(factors: Iterable[Node]) -> Node:
    numbers, conditions = ([each for each in factors if (each.dtype == "bool") is kind] for kind in (False, True))
    product = functools.reduce(operator.mul, numbers, _ONE)
    return ops.where(functools.reduce(operator.and_, conditions), product, 0.0) if conditions else product


def unbroadcast(node: Node) -> Node:
    return node.args[0] if node.op is BROADCAST and not node.args[0].shape else node


class Separation:
    """The `whole` nodes are never taken apart, and a sum that holds one always is."""

    def __init__(self, whole: Collection[Node] = ()) -> None:
        self._whole = frozenset(whole)
        self._names: dict[Node, Names] = {}
        self._places: dict[Node, int] = {}
        self._holds_whole: set[Node] = set()
        self._trials = Trials()

    def names(self, *nodes: Node) -> Names:
        """Of the observables that they depend on, and `PARAMETERS` if they depend on any."""
        for node in toposort(nodes, self._names):
            if node not in self._names:
                self._names[node] = _of_leaf(node) if node.op is INPUT else self._joined(node.args)
                self._places[node] = len(self._places)
                if node in self._whole or not self._holds_whole.isdisjoint(node.args):
                    self._holds_whole.add(node)
        return self._joined(nodes)

    def _joined(self, nodes: Iterable[Node]) -> Names:
        return frozenset().union(*(self._names[each] for each in nodes))

    def terms(self, node: Node, inner: Collection[str], outer: Collection[str]) -> Terms:
        """Coefficients by their factors. A sum is expanded only if that frees a term of one of the `outer` names.

        Nor is anything expanded whose terms would be far larger than itself, or undefined, at the start values.
        """
        self.names(node)
        found: dict[Node, Terms] = {}
        closed = {each for each in toposort([node]) if not self._opens(each, inner, outer)}
        order = toposort([node], closed)
        sizes = TermSizes(order, closed, self._trials)
        for each in order:
            own = None if each in closed else self._combined(each, found, inner)
            if own is not None and each.op in (ops.add, ops.subtract) and each not in self._holds_whole:
                wanted = self._names[each].intersection(outer)
                own = own if any(not wanted <= self.names(*factors) for factors in own) else None
            if not own or len(own) > _MAX_TERMS or ((len(own) > 1 or each.op is ops.where) and sizes.cancel(each)):
                own = {(): unbroadcast(each)} if self._names[each].isdisjoint(inner) else {(each,): _ONE}
                sizes.keep_whole(each)
            found[each] = own
        return found[node]

    def _opens(self, node: Node, inner: Collection[str], outer: Collection[str]) -> bool:
        names = self._names[node]
        if node in self._whole or node.shape != POINTS.shape or node.dtype != "float64" or names.isdisjoint(inner):
            return False
        if node.op in (ops.add, ops.subtract):
            return node in self._holds_whole or not names.isdisjoint(outer)
        return node.op in (ops.multiply, ops.divide, ops.negative, ops.where, ops.to_float64)

    def _combined(self, node: Node, found: Mapping[Node, Terms], inner: Collection[str]) -> Terms | None:
        first, last = found[node.args[0]], found[node.args[-1]]
        if node.op is ops.add:
            return _sum(first, last)
        if node.op in (ops.subtract, ops.negative):
            negated = {factors: -coefficient for factors, coefficient in last.items()}
            return negated if node.op is ops.negative else _sum(first, negated)
        if node.op is ops.multiply:
            # A power of x - centre, multiplied out, cancels wherever the two are close.
            is_power = all(() in each and len(each) > 1 and self.names(each[()]) for each in (first, last))
            return None if is_power and first.keys() & last.keys() - {()} else self._product(first, last)
        if node.op is ops.divide:
            if () in last and len(last) == 1:
                return {factors: coefficient / last[()] for factors, coefficient in first.items()}
            return self._product(first, {(1 / node.args[1],): _ONE})
        if node.op is ops.to_float64:
            return self._provided(node.args[0], {(): _ONE}, inner) if node.args[0].dtype == "bool" else None
        condition, chosen, other = node.args
        cases = [(c, each) for c, each in ((condition, chosen), (~condition, other)) if not _is_zero(each)]
        if self._names[condition].isdisjoint(inner):
            # A branch need not be defined where it is not taken.
            in_branches = self.names(*(factor for _, each in cases for factors in found[each] for factor in factors))
            if not in_branches.isdisjoint(self._names[condition]):
                return None
        elif len(cases) == 2:
            return None
        parts = [self._provided(c, found[each], inner) for c, each in cases]
        return None if None in parts else functools.reduce(_sum, filter(None, parts), Terms())

    def _provided(self, condition: Node, terms: Terms, inner: Collection[str]) -> Terms | None:
        """The terms where the condition holds, and 0 elsewhere."""
        if self.names(condition).isdisjoint(inner):
            return {factors: ops.where(unbroadcast(condition), each, 0.0) for factors, each in terms.items()}
        if condition.op is not ops.logical_and:
            return self._product({(condition,): _ONE}, terms)
        within = self._provided(condition.args[0], terms, inner)
        return within and self._provided(condition.args[1], within, inner)

    def _product(self, first: Terms, second: Terms) -> Terms | None:
        if len(first) * len(second) > 4 * _MAX_TERMS:
            return None
        self.names(*(factor for terms in (first, second) for factors in terms for factor in factors))
        product: Terms = {}
        for left, a in first.items():
            for right, b in second.items():
                factors = tuple(sorted(left + right, key=self._places.__getitem__))
                product[factors] = product[factors] + a * b if factors in product else a * b
        return product


def _sum(first: Terms, second: Terms) -> Terms:
    """Terms that cancel, as the two values of a tag make them, are left out."""
    total = dict(first)
    for factors, each in second.items():
        if factors in total and total[factors] is -each:
            del total[factors]
        else:
            total[factors] = total[factors] + each if factors in total else each
    return total


def _is_zero(node: Node) -> bool:
    return is_constant(unbroadcast(node), 0)


def _of_leaf(leaf: Node) -> Names:
    if isinstance(leaf.attr, RowIntegral):
        return frozenset([PARAMETERS, *(x.name for x in leaf.attr.conditions)])
    return frozenset(x.name for x in observables_in([leaf])) or frozenset([PARAMETERS])
