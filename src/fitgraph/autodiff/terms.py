"""Terms of a derivative, which know where they are exactly zero.

The derivative of an untaken branch is zero times anything, NaN included. So a term carries the
conditions under which it counts, through every multiplication, and selects by them last.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import CONSTANT, Node, constant
from fitgraph.graph.shapes import Shape, broadcast_shapes
from fitgraph.graph.structural import BROADCAST, broadcast_to, sum_to, zeros

Condition = tuple[Node, bool]
_MAX_CONDITIONS = 8


class Term(NamedTuple):
    """`value` where all `conditions` hold, else zero. `zeroed` says that `value` is that already."""

    value: Node
    conditions: tuple[Condition, ...] = ()
    zeroed: bool = False

    def node(self) -> Node:
        if self.zeroed or not self.conditions:
            return self.value
        return ops.where(_conjunction(self.conditions), self.value, 0.0)

    def times(self, other: Term) -> Term | None:
        """The product, or None where the conditions exclude each other."""
        conditions = self.conditions
        for node, truth in other.conditions:
            if (node, not truth) in conditions:
                return None
            if (node, truth) not in conditions:
                conditions += ((node, truth),)
        if len(conditions) > _MAX_CONDITIONS:
            conditions = ((_conjunction(conditions), True),)
        value = self.value * other.value
        return Term(value, conditions, self.zeroed and value is self.value and conditions == self.conditions)

    def doubled(self) -> Term:
        return self._replace(value=self.value * 2.0)

    def spread(self, shape: Shape) -> Term:
        return self if self.value.shape == shape else self._replace(value=broadcast_to(self.value, shape))


def selection(condition: Node) -> Term | None:
    """One where the condition holds."""
    if condition.op is BROADCAST:
        condition = condition.args[0]
    if condition.op is CONSTANT:
        return Term(constant(1.0)) if condition.attr else None
    negated = condition.op is ops.logical_not
    return Term(constant(1.0), ((condition.args[0], False) if negated else (condition, True),))


def _conjunction(conditions: Iterable[Condition]) -> Node:
    return functools.reduce(ops.logical_and, (node if truth else ~node for node, truth in conditions), constant(True))


def total(terms: Sequence[Term]) -> Term:
    """The sum of terms of one shape, with as few selections as their conditions allow."""
    if len(terms) == 1:
        return terms[0]
    groups: dict[frozenset[Condition], Term] = {}
    pending = list(reversed(terms))
    while pending:
        term = pending.pop()
        key = frozenset(term.conditions)
        opposites = (key - {(node, truth)} | {(node, not truth)} for node, truth in term.conditions)
        partner = key if key in groups else next((other for other in opposites if other in groups), None)
        if partner is None:
            groups[key] = term
        else:
            pending.append(_plus(groups.pop(partner), term))
    return functools.reduce(_plus, sorted(groups.values(), key=lambda term: -len(term.conditions)))


def _plus(a: Term, b: Term) -> Term:
    shared = tuple(condition for condition in a.conditions if condition in b.conditions)
    only_a, only_b = (tuple(c for c in term.conditions if c not in shared) for term in (a, b))
    zeroed = a.zeroed and b.zeroed
    if len(only_a) == len(only_b) == 1 and only_a[0][0] is only_b[0][0]:
        value = a.value + b.value if zeroed else ops.where(_conjunction(only_a), a.value, b.value)
        return Term(value, shared, zeroed)
    value = Term(a.value, only_a, a.zeroed).node() + Term(b.value, only_b, b.zeroed).node()
    if only_a and only_b:
        return Term(value, (*shared, (_conjunction(only_a) | _conjunction(only_b), True)), zeroed or not shared)
    return Term(value, shared, zeroed)


def mapped(
    terms: Sequence[Term | None], shapes: Sequence[Shape], lead: Shape, linear: Callable[..., Node], *, holes: bool
) -> Term:
    """Apply `linear(lead, *values)`, and work out where its result is exactly zero.

    `shapes` are the operands' own, without the `lead` axes. `holes` says that the map by itself
    leaves some elements of its result at zero.
    """
    value = linear(lead, *[t.node() if t else zeros(lead + shape) for t, shape in zip(terms, shapes, strict=True)])
    if not holes and all(term and not term.conditions for term in terms):
        return Term(value)
    counted = [
        broadcast_to(cast(_conjunction(term.conditions), "float64"), shape) if term else zeros(shape)
        for term, shape in zip(terms, shapes, strict=True)
    ]
    return Term(value, ((linear((), *counted) > 0, True),), zeroed=True)


def collected(terms: Sequence[Term], shape: Shape, lead: Shape = ()) -> Term:
    """The sum of terms, each summed over the axes along which `shape` was broadcast to reach it."""
    if len(terms) == 1 and terms[0].value.shape == lead + shape:
        return terms[0]
    by_shape: dict[Shape, list[Term]] = {}
    for term in terms:
        by_shape.setdefault(term.value.shape[len(lead) :], []).append(term)
    return total([_summed_to(total(group), own, shape, lead) for own, group in by_shape.items()])


def _summed_to(term: Term, own: Shape, shape: Shape, lead: Shape) -> Term:
    if own == shape:
        return term
    outside = tuple(c for c in term.conditions if broadcast_shapes(c[0].shape, shape) == shape)
    inside = Term(term.value, tuple(c for c in term.conditions if c not in outside), term.zeroed)
    summed = mapped([inside], [own], lead, lambda axes, value: sum_to(value, shape, len(axes)), holes=False)
    return Term(summed.value, outside + summed.conditions, term.zeroed or not outside)
