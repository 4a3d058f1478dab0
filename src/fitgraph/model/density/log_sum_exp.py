"""A density as a sum of terms, kept apart so that its logarithm neither underflows nor wastes work."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from fitgraph.graph import ops
from fitgraph.graph.node import Node, Operand, constant, is_constant


class Component(NamedTuple):
    """coefficient × factor × exp(exponent). The coefficient is the same for every value of the observable."""

    coefficient: Node
    factor: Node
    exponent: Node | None

    def scaled(self, by: Node) -> Component:
        return self._replace(coefficient=self.coefficient * by)


def factorised(shape: Node, depth: int = 8) -> tuple[Node, Node | None]:
    """A shape as (factor, exponent), with any exponentials that multiply it taken out."""
    if shape.op is ops.exp:
        return constant(1.0), shape.args[0]
    if depth and shape.op in (ops.multiply, ops.divide):
        factor, exponent = factorised(shape.args[0], depth - 1)
        other, more = factorised(shape.args[1], depth - 1) if shape.op is ops.multiply else (shape.args[1], None)
        if exponent or more:
            return shape.op(factor, other), exponent + more if exponent and more else exponent or more
    return shape, None


def density(components: Sequence[Component], shift: Node | None = None) -> Node:
    """The sum, divided by exp(shift), which is the largest exponent."""
    exponents = [each.exponent for each in components]
    if shift is not None and len(exponents) == 2 and exponents[0] and exponents[1]:
        scales: Sequence[Operand] = _two_exponentials(exponents[0], exponents[1], shift)
    else:
        scales = [1.0 if each is None else ops.exp(each if shift is None else each - shift) for each in exponents]
    terms = [each.coefficient * each.factor * scale for each, scale in zip(components, scales, strict=True)]
    return functools.reduce(operator.add, terms)


def _two_exponentials(a: Node, b: Node, larger: Node) -> list[Node]:
    """exp(a - larger) and exp(b - larger), of which one is 1."""
    small = ops.exp(ops.where(a < b, a, b) - larger)
    pairs = (ops.where(a < b, small, 1.0), a), (ops.where(a < b, 1.0, small), b)
    return [ops.given_power(value, math.e, exponent - larger) for value, exponent in pairs]


def log_density(components: Sequence[Component]) -> Node:
    """NaN where any component's shape is negative, even if the others make up for it."""
    if len(components) == 1:
        coefficient, factor, exponent = components[0]
        result = ops.log(coefficient) if is_constant(factor, 1) else ops.log(coefficient) + ops.log(factor)
        return result if exponent is None else result + exponent
    shift = _shift(components)
    result = ops.log(density(components, shift))
    return _unless_negative(result if shift is None else result + shift, components)


def merged(components: Sequence[Component]) -> Component:
    """Their sum as one component, which is NaN where any shape is negative."""
    if len(components) == 1:
        return components[0]
    shift = _shift(components)
    return Component(constant(1.0), _unless_negative(density(components, shift), components), shift)


def product(components: Sequence[Component]) -> Component:
    """NaN where any shape is negative, even if two are."""
    coefficient = functools.reduce(operator.mul, [each.coefficient for each in components])
    factor = functools.reduce(operator.mul, [each.factor for each in components])
    exponents = [each.exponent for each in components if each.exponent]
    signed = [each for each in components if not is_constant(each.factor, 1)]
    return Component(
        coefficient,
        _unless_negative(factor, signed) if len(signed) > 1 else factor,
        functools.reduce(operator.add, exponents) if exponents else None,
    )


def _shift(components: Sequence[Component]) -> Node | None:
    exponents = [component.exponent for component in components if component.exponent]
    if len(exponents) < len(components):
        return None
    # Any shift gives the same value, so it needs no derivative.
    return ops.stop_gradient(functools.reduce(lambda a, b: ops.where(a < b, b, a), exponents))


def _unless_negative(node: Node, components: Sequence[Component]) -> Node:
    negative = functools.reduce(operator.or_, (component.factor < 0 for component in components))
    return node if is_constant(negative, False) else node + ops.where(negative, math.nan, 0)
