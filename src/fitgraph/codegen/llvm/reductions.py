"""Sums and maxima: in the lanes of a loop, across the lanes, and across the chunks of a long loop."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from fitgraph.codegen.llvm.builder import Function, Loop, Module, Value
from fitgraph.codegen.llvm.operations import KINDS, maximum
from fitgraph.graph.node import Node
from fitgraph.graph.structural import LARGEST


def identity(node: Node, code: Function, lanes: int = 1) -> Value:
    lowest = -math.inf if node.dtype == "float64" else -(2**63)
    return code.literal(lowest if node.op is LARGEST else 0, KINDS[node.dtype], lanes)


def combined(node: Node, a: Value, b: Value) -> Value:
    if node.op is LARGEST:
        return maximum(a, b)
    return a.code.binary("fadd contract" if a.kind == "double" else "add", a, b)


def _two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Knuth's error-free sum."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _finite_or_zero(x: Value) -> Value:
    """The compensation of an infinite sum is NaN, and must not spoil it."""
    return (abs(x) < math.inf).select(x, 0)


def is_compensated_per_term(node: Node) -> bool:
    return bool(node.attr[1]) and node.dtype == "float64"


def is_plain_sum(node: Node) -> bool:
    return node.op is not LARGEST and node.dtype == "float64" and not is_compensated_per_term(node)


def numbers_per_chunk(node: Node, lanes: int) -> int:
    return 2 * lanes if is_compensated_per_term(node) else 1


class Accumulator:
    """A reduction along the axis that a loop's lanes run over."""

    def __init__(self, node: Node, code: Function, loop: Loop, lanes: int) -> None:
        self._node, self._loop = node, loop
        self.total = loop.carry(identity(node, code, lanes))
        self._lost = loop.carry(code.literal(0, lanes=lanes)) if is_compensated_per_term(node) else None

    def add(self, value: Value, mask: Value) -> None:
        if self._lost is None:
            self._loop.update(self.total, mask.select(combined(self._node, self.total, value), self.total))
            return
        total, error = _two_sum(self.total, mask.select(value, 0))
        self._loop.update(self.total, total)
        self._loop.update(self._lost, self._lost + error)

    def parts(self) -> list[Value]:
        """After the loop: values whose lanes all add up to the result."""
        if self._lost is None:
            return [self._across_lanes(self.total)]
        return [self.total, _finite_or_zero(self._lost)]

    def result(self) -> Value:
        first, *rest = (self._across_lanes(part) for part in self.parts())
        return sum(rest, first)

    def _across_lanes(self, value: Value) -> Value:
        return _folded(value, functools.partial(combined, self._node))


def store_sums(accumulators: Sequence[Accumulator], first: Value, stride: Value) -> None:
    """The results of plain sums, in a loop, since a Hessian has so many that they would take long to compile."""
    code, lanes = first.code, accumulators[0].total.lanes
    vectors = code.stack(len(accumulators) * lanes)
    for number, accumulator in enumerate(accumulators):
        code.store(accumulator.total, code.address(vectors, "double", number * lanes))
    with code.loop(0, len(accumulators)) as (index, _):
        vector = code.load("double", code.address(vectors, "double", index * lanes), lanes)
        code.store(sum_of_lanes(vector), code.address(first, "double", index * stride))


def _folded(value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while value.lanes > 2:
        half = value.lanes // 2
        masks = (", ".join(f"i32 {start + lane}" for lane in range(half)) for start in (0, half))
        low, high = (
            value.code.pure(value.kind, half, f"shufflevector {value}, {value.type} poison, <{half} x i32> <{m}>")
            for m in masks
        )
        value = combine(low, high)
    return value if value.lanes == 1 else combine(value.lane(0), value.lane(1))


def sum_of_lanes(value: Value) -> Value:
    return _folded(value, operator.add)


def over_chunks(module: Module, node: Node) -> str:
    """The name of `f(result, numbers, count)`, which reduces the chunks' results in order."""
    name, kind = f"{node.op.name}_{node.dtype}", KINDS[node.dtype]
    if name in module.definitions:
        return name
    code = Function(module, name, ["ptr", "ptr", "i64"])
    result, numbers, count = code.parameters
    compensated = kind == "double" and node.op is not LARGEST
    with code.loop(0, count) as (index, loop):
        total, lost = loop.carry(identity(node, code)), loop.carry(code.literal(0))
        number = code.load(kind, code.address(numbers, kind, index))
        following, error = _two_sum(total, number) if compensated else (combined(node, total, number), 0.0)
        loop.update(total, following)
        loop.update(lost, lost + error)
    code.store(total + _finite_or_zero(lost) if compensated else total, result)
    code.finish()
    return name
