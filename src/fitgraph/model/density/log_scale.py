"""Keeps integrals in far tails from underflowing, by writing each as factor × exp(shift).

The shift is exactly 0 while a number is of ordinary size, so it changes no digit there. Any shift gives the same
product, so it needs no derivative.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, toposort
from fitgraph.graph.rewrite import rebuilt
from fitgraph.graph.structural import BROADCAST, GATHER, SUM, broadcast_to, max_along, sum_along

# An exponent beyond this is taken out. A Hessian holds the inverse square of the rest, which must not overflow.
FAR = 100.0
# erfc(x)·exp(x²)·x as a polynomial in 1/x², which from x² = FAR on is exact to rounding.
_ERFC_SERIES = [
    0.5641895835477563,
    -0.2820947917737517,
    0.4231421873944058,
    -1.057855254668037,
    3.7024089789521626,
    -16.642731388655065,
    89.38174670207435,
    -447.6080596121696,
]


class Scaled(NamedTuple):
    """factor × exp(shift)."""

    factor: Node
    shift: Node | None = None

    def value(self) -> Node:
        return self.factor if self.shift is None else self.factor * ops.exp(self.shift)

    def log(self) -> Node:
        return ops.log(self.factor) if self.shift is None else ops.log(self.factor) + self.shift

    def over(self, other: Scaled) -> Scaled:
        return Scaled(self.factor / other.factor, _added(self.shift, other.shift and -other.shift))

    def relative_to(self, shift: Node) -> Node:
        """The value over exp(shift). The cap is reached only by a factor of 0, which would otherwise give NaN."""
        return self.factor * ops.exp(ops.minimum(_or_zero(self.shift) - shift, FAR))

    def size(self) -> Node:
        """The shift, except that a term of 0 has no say in that of a sum."""
        return ops.where(ops.equal(self.factor, 0), -math.inf, _or_zero(self.shift))


def scaled(node: Node) -> Scaled:
    """With each `exp` and `erfc` that scales it taken out, through products, sums and selections."""
    found: dict[Node, Scaled] = {}
    for each in toposort([node]):
        if each.dtype == "float64" and (own := _of_node(each, found)):
            found[each] = own
    return found.get(node, Scaled(node))


def _of_node(node: Node, found: Mapping[Node, Scaled]) -> Scaled | None:
    if node.op is ops.exp:
        (exponent,) = node.args
        size = ops.absolute(exponent)
        shift = ops.stop_gradient(ops.where((size > FAR) & (size < math.inf), exponent, 0))
        return Scaled(ops.exp(exponent - shift), shift)
    if node.op is ops.erfc:
        return _of_erfc(node)
    if found.keys().isdisjoint(node.args):
        return None
    parts = [found.get(arg, Scaled(arg)) for arg in node.args]
    first, last = parts[0], parts[-1]
    if node.op is ops.multiply:
        return Scaled(first.factor * last.factor, _added(first.shift, last.shift))
    if node.op is ops.divide:
        return first.over(last)
    if node.op is ops.negative:
        return Scaled(-first.factor, first.shift)
    if node.op in (ops.add, ops.subtract):
        shift = _finite(ops.maximum(first.size(), last.size()))
        return Scaled(node.op(first.relative_to(shift), last.relative_to(shift)), shift)
    if node.op is ops.where:
        shifts = (_or_zero(part.shift) for part in parts[1:])
        return Scaled(ops.where(node.args[0], parts[1].factor, last.factor), ops.where(node.args[0], *shifts))
    if node.op in (BROADCAST, GATHER):
        both = first.factor, broadcast_to(_or_zero(first.shift), node.args[0].shape)
        return Scaled(*(rebuilt(node, [each, *node.args[1:]]) for each in both))
    if node.op is SUM and not node.shape:
        shift = _finite(max_along(first.size()))
        return Scaled(sum_along(first.relative_to(shift), per_term=node.attr[1]), shift)
    return None


def _of_erfc(node: Node) -> Scaled:
    (x,) = node.args
    is_far, inverse = (x > math.sqrt(FAR)) & (x < 1e150), 1 / x
    square = inverse * inverse
    series = square * _ERFC_SERIES[-1] + _ERFC_SERIES[-2]
    for coefficient in reversed(_ERFC_SERIES[:-2]):
        series = series * square + coefficient
    value = ops.where(is_far, series * inverse, node)
    shift = ops.stop_gradient(ops.where(is_far, -(x * x), 0))
    return Scaled(ops.given_erfc(value, x, shift), shift)


def _or_zero(shift: Node | None) -> Node:
    return shift or constant(0.0)


def _added(a: Node | None, b: Node | None) -> Node | None:
    return a + b if a and b else a or b


def _finite(shift: Node) -> Node:
    return ops.stop_gradient(ops.where(shift > -math.inf, shift, 0))
