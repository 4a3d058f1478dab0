"""Rewrites applied as nodes are built. Each holds for NaN, infinities and signed zeros too.

That rules out `x * 0`, `x + 0` and `x - x`. Only small integer powers, squares of lengths, and the quotients that are
rewritten because their derivatives would overflow, round differently.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from fitgraph.graph.node import CONSTANT, OPERATIONS, Node, constant, is_constant

_LENGTHS = frozenset(["modulus", "absolute", "hypot"])


def _negated(node: Node) -> Node | None:
    return node.args[0] if node.op.name == "negative" else None


def _add(a: Node, b: Node) -> Node | None:
    if a.op is CONSTANT:
        return b + a
    if a.dtype == "int64" and is_constant(b, 0):
        return a
    if (inner := _negated(b)) is not None:
        return a - inner
    if (inner := _negated(a)) is not None:
        return b - inner
    return None


def _subtract(a: Node, b: Node) -> Node | None:
    if is_constant(b, 0) and math.copysign(1, b.attr) > 0:
        return a
    if (inner := _negated(b)) is not None:
        return a + inner
    return None


def _length_in(node: Node, depth: int = 2) -> tuple[Node, Callable[[Node], Node]] | None:
    """A length that the node is a multiple of, and what makes that multiple of any other node."""
    if not depth or node.op.name not in ("multiply", "divide"):
        return (node, lambda other: other) if node.op.name in _LENGTHS and node.dtype == "float64" else None
    a, b = node.args
    if first := _length_in(a, depth - 1):
        return first[0], lambda other: node.op(first[1](other), b)
    if node.op.name == "multiply" and (second := _length_in(b, depth - 1)):
        return second[0], lambda other: a * second[1](other)
    return None


def _product_of_lengths(a: Node, b: Node) -> Node | None:
    """The square of a length is smooth at 0, although the length itself is not."""
    if not (second := _length_in(b)) or not (first := _length_in(a)) or (length := first[0]) is not second[0]:
        return None
    squares = list(length.args) if length.op.name == "modulus" else [side * side for side in length.args]
    return second[1](first[1](sum(squares[1:], squares[0])))


def _sqrt(node: Node) -> Node | None:
    return OPERATIONS["modulus"](node) if _is_sum_of_squares(node) else None


def _is_sum_of_squares(node: Node, depth: int = 8) -> bool:
    if node.op.name == "multiply":
        return node.args[0] is node.args[1]
    return bool(depth) and node.op.name in ("add", "sum") and all(_is_sum_of_squares(a, depth - 1) for a in node.args)


def _multiply(a: Node, b: Node) -> Node | None:
    if a.op is CONSTANT:
        return b * a
    if b.op is CONSTANT:
        if abs(b.attr) == 1:
            return a if b.attr == 1 else -a
    elif (square := _product_of_lengths(a, b)) is not None:
        return square
    # Signs move outwards, where they cancel or turn a sum into a difference.
    if (inner := _negated(a)) is not None:
        return -(inner * b)
    if (inner := _negated(b)) is not None:
        return -(a * inner)
    return None


def _divide(a: Node, b: Node) -> Node | None:
    if b.op is CONSTANT and abs(math.frexp(b.attr)[0]) == 0.5 and 1e-300 < abs(b.attr) < 1e300:
        return a * float(1 / b.attr)
    if b.op.name == "cosh":
        return a * OPERATIONS["sech"](b.args[0])
    if b.op.name == "add" and b.args[0].op.name == "exp" and is_constant(b.args[1], 1):
        exponent = b.args[0].args[0]
        return OPERATIONS["expit"](exponent) if a is b.args[0] else a * OPERATIONS["expit"](-exponent)
    return None


def _power(base: Node, exponent: Node) -> Node | None:
    if exponent.op is not CONSTANT:
        return None
    spelt_out: dict[float, Callable[[], Node]] = {
        -1: lambda: 1 / base,
        0: lambda: constant(1.0),
        0.5: lambda: OPERATIONS["sqrt"](base),  # as NumPy does
        1: lambda: base,
        2: lambda: base * base,
        3: lambda: base * base * base,
        4: lambda: (base * base) * (base * base),
    }
    return spelt_out[exponent.attr]() if exponent.attr in spelt_out else None


def _where(condition: Node, a: Node, b: Node) -> Node | None:
    if a is b:
        return a
    if condition.op is CONSTANT:
        return a if condition.attr else b
    where = OPERATIONS["where"]
    if a.dtype == "bool" and condition.op.name != "logical_not":
        if b is condition or is_constant(b, False):
            return condition & a
        if a is condition or is_constant(a, True):
            return condition | b
    if condition.op.name == "logical_not":
        return where(condition.args[0], b, a)
    if a.op is where and a.args[0] is condition:
        return where(condition, a.args[1], b)
    if b.op is where and b.args[0] is condition:
        return where(condition, a, b.args[2])
    return None


def _connective(neutral: bool) -> Callable[[Node, Node], Node | None]:
    def rewrite(a: Node, b: Node) -> Node | None:
        for first, second in (a, b), (b, a):
            if first.op is CONSTANT:
                return second if first.attr is neutral else first
        return a if a is b else None

    return rewrite


REWRITES: dict[str, Callable[..., Node | None]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "sqrt": _sqrt,
    "negative": _negated,
    "where": _where,
    "logical_not": lambda a: a.args[0] if a.op.name == "logical_not" else None,
    "logical_and": _connective(neutral=True),
    "logical_or": _connective(neutral=False),
}
