"""Factors of a shape whose integral is known, and how one is recognised in a product."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to
from fitgraph.model.integration.limits import as_limit
from fitgraph.model.integration.separation import Factors, unbroadcast
from fitgraph.model.observable_leaves import POINTS, column, observables_in
from fitgraph.model.ranges import Side, is_infinite
from fitgraph.tracing.array import Array, lift


class ClosedForm(NamedTuple):
    """`integral(low, high)` is that of the product of `factors` over the observable called `name`.

    `pieces` is set if that product is a piecewise polynomial. `integral_times(low, high, pieces)` is that of its
    product with such a polynomial. Either function may give None.
    """

    name: str
    factors: Factors
    integral: Callable[[Array, Array], Any]
    pieces: Any = None
    integral_times: Callable[[Array, Array, Any], Any] | None = None
    # Whether it has no step or kink that moves with the parameters.
    is_smooth: bool = True


def closed_integral(factors: Factors, side: Side, ends: tuple[Node, Node], known: Sequence[ClosedForm]) -> Node | None:
    """As a function of scalar observables. Factors such as `x > limit` narrow the range, whose nodes are `ends`."""
    x, numbers = column(side.observable), [each for each in factors if each.dtype != "bool"]
    lows, highs = list[Node](), list[Node]()
    for condition in (each for each in factors if each.dtype == "bool"):
        if (found := _limit(condition, x)) is None:
            return None
        limit, is_lower = ops.minimum(ops.maximum(found[0], table(side.low)), table(side.high)), found[1]
        (lows if is_lower else highs).append(limit)
    low = functools.reduce(ops.maximum, lows) if lows else ends[0]
    high = ops.maximum(low, functools.reduce(ops.minimum, highs)) if highs else ends[1]
    if not numbers:
        return high - low
    known = [each for each in known if each.name == side.observable.name]
    for form in known:
        if (rest := _without(numbers, form.factors)) is None:
            continue
        pieces = [each.pieces for each in known if each.pieces and _without(rest, each.factors) == []]
        area = None
        if not rest:
            area = form.integral(Array(low), Array(high))
        elif pieces and form.integral_times:
            area = form.integral_times(Array(low), Array(high), pieces[0])
        # A closed form takes its arguments as constant, so it fails if one depends on the observable.
        if area is not None and side.observable.node not in toposort([node := cast(lift(area), "float64")]):
            return as_limit(node) if is_infinite(side.low, side.high) else node
    return None


def in_scalars(node: Node) -> Node:
    """With a scalar observable in place of each column. It keeps its axis of points unless it is all elementwise."""
    scalars = {column(x): broadcast_to(x.node, POINTS.shape) for x in observables_in([node])}
    return unbroadcast(substitute([node], scalars)[0])


def _limit(condition: Node, x: Node) -> tuple[Node, bool] | None:
    """What the condition compares `x` with, and whether that is a lower limit."""
    is_negated = condition.op is ops.logical_not
    comparison = condition.args[0] if is_negated else condition
    if comparison.op not in (ops.less, ops.less_equal) or x not in comparison.args:
        return None
    is_above = comparison.args[1] is x
    other = comparison.args[0 if is_above else 1]
    limit = in_scalars(other)
    return None if limit.shape or x in toposort([other]) else (limit, is_above != is_negated)


def _without(factors: Sequence[Node], taken: Sequence[Node]) -> list[Node] | None:
    """None unless all that are to be taken are there."""
    rest = list(factors)
    for each in taken:
        if each not in rest:
            return None
        rest.remove(each)
    return rest
