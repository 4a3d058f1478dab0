"""Keeps 0 × ∞ out of derivatives, where data pin a value whatever the parameters are.

At x = 0, √(a·x) is 0 for every a, so its slope in a is 0. The chain rule gives ∞ × 0 instead. The same happens to
exp(-a/x). So where data pin the argument of such an operation at its singular point, the derivative is cut off.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Collection, Iterable, Sequence

from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.node import Node, constant, dependants, is_constant, toposort
from fitgraph.graph.opaque import Opaque
from fitgraph.graph.rewrite import rebuilt
from fitgraph.graph.structural import BROADCAST, STACK, SUM, broadcast_to, stack, sum_along

# By operation, the size of the argument at which the slope is infinite.
_SINGULAR_AT = {ops.sqrt: 0, ops.modulus: 0, ops.cbrt: 0, ops.arcsin: 1, ops.arccos: 1, ops.arccosh: 1}
# These have a finite value, and a slope of 0, at an infinite argument.
_SATURATING = (ops.exp, ops.expm1, ops.tanh, ops.sech, ops.arctan, ops.erf, ops.erfc, ops.expit)
_POLES = (ops.log, ops.log1p, ops.divide, ops.power, ops.arctanh)
_UNBOUNDED = (ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.sqrt, BROADCAST)
_MAX_DEPTH = 10
_NEVER, _ALWAYS = constant(False), constant(True)


def with_pinned_cut_off(outputs: Sequence[Node], sources: Collection[Node]) -> list[Node]:
    order = toposort(outputs, sources)
    pins = _Pins({node for node in dependants(order, sources) if node.dtype in ("float64", "object")}, sources)
    done: dict[Node, Node] = {}
    for node in order:
        if node not in pins.moving or node in sources:
            continue
        new = node if done.keys().isdisjoint(node.args) else rebuilt(node, [done.get(arg, arg) for arg in node.args])
        if not is_constant(condition := pins.is_singular(node), False):
            new = ops.where(condition, ops.stop_gradient(new), new)
        # A loop or a call that is rebuilt would run a second time beside the original.
        if new is not node and not isinstance(node.op, Opaque):
            done[node] = new
    return [done.get(node, node) for node in outputs]


def _any(conditions: Iterable[Node]) -> Node:
    return functools.reduce(operator.or_, conditions, _NEVER)


class _Pins:
    """Conditions under which a node is the same for all values of the sources. Most are plainly false."""

    def __init__(self, moving: set[Node], sources: Collection[Node]) -> None:
        self.moving, self._sources = moving, sources
        self.pinned, self.infinite = functools.cache(self._pinned), functools.cache(self._infinite)

    def is_singular(self, node: Node) -> Node:
        args, depth = node.args, _MAX_DEPTH
        if node.op in _SINGULAR_AT:
            return self.pinned(args[0], depth) & ops.equal(ops.absolute(args[0]), _SINGULAR_AT[node.op])
        if node.op in (ops.hypot, ops.arctan2):
            return self._zero(args[0], depth) & self._zero(args[1], depth)
        if node.op in _SATURATING or node.op is ops.divide:
            return self._by_element(self.infinite(args[-1], depth), node) if args[-1] in self.moving else _NEVER
        if node.op is ops.power:
            base, exponent = args
            is_root = self._zero(base, depth) & (exponent < 2) & ops.not_equal(exponent, 1)
            is_infinite = _any(self.infinite(arg, depth) for arg in args if arg in self.moving)
            return (is_root if base in self.moving else _NEVER) | self._by_element(is_infinite, node)
        return _NEVER

    @staticmethod
    def _by_element(condition: Node, node: Node) -> Node:
        """A width of 0 for all events is a mistake, not a datum, and is not worth a test for each of them."""
        condition = condition.args[0] if condition.op is BROADCAST else condition
        return condition if condition.shape or not node.shape else _NEVER

    def _zero(self, node: Node, depth: int) -> Node:
        pinned = self.pinned(node, depth)
        return pinned if is_constant(pinned, False) else pinned & ops.equal(node, 0)

    def _pinned(self, node: Node, depth: int) -> Node:
        if node not in self.moving:
            return _ALWAYS
        if not depth or node in self._sources:
            return _NEVER
        if node.op is STACK:
            each = [self.pinned(arg, depth - 1) for arg in node.args]
            is_never = all(is_constant(condition, False) for condition in each)
            return _NEVER if is_never else stack([broadcast_to(one, node.args[0].shape) for one in each], node.attr)
        if not isinstance(node.op, Elementwise) and node.op not in (BROADCAST, SUM):
            return _NEVER
        every = functools.reduce(operator.and_, (self.pinned(arg, depth - 1) for arg in node.args))
        if node.op is SUM and not is_constant(every, False):
            return sum_along(cast(broadcast_to(~every, node.args[0].shape), "int64"), node.attr[0]) < 1
        absorbing = {ops.multiply: node.args, ops.divide: node.args[:1], ops.power: node.args[:1]}.get(node.op, ())  # type: ignore[arg-type]
        found = _any([every, self.infinite(node, depth), *(self._zero(arg, depth - 1) for arg in absorbing)])
        return found | self.infinite(node.args[1], depth - 1) if node.op is ops.divide else found

    def _infinite(self, node: Node, depth: int) -> Node:
        if not depth or node in self._sources or node.op not in (*_POLES, *_UNBOUNDED, ops.exp):
            return _NEVER
        if node not in self.moving and node.op in _POLES:
            return ops.equal(ops.absolute(node), math.inf)
        first, last = node.args[0], node.args[-1]
        if node.op is ops.divide:
            return self.infinite(first, depth - 1) | self._zero(last, depth - 1)
        inherited = _any(self.infinite(arg, depth - 1) for arg in node.args)
        if node.op in (ops.log, ops.power):
            inherited |= self._zero(first, depth - 1)
        if node.op in (ops.power, ops.exp) and not is_constant(inherited, False):
            return inherited & ops.equal(ops.absolute(node), math.inf)
        return inherited
