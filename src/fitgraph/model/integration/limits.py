"""A closed-form integral with an infinite end, as the limit that floating-point arithmetic gives it."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from fitgraph.graph import loops, ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import CONSTANT, INPUT, Node, constant, dependants, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import rebuilt, strip_markers
from fitgraph.model.integration.change_of_variables import typical_value
from fitgraph.tracing.captured import Datum

# With those of one argument, the operations whose result no longer changes once an argument is infinite.
_SATURATING = (ops.divide, ops.power, ops.arctan2)


def end_node(end: float) -> Node:
    """A finite end is data. An infinite one is a constant, so that a closed form can tell."""
    return constant(float(end)) if math.isinf(end) else Datum(end).node


def is_infinite_end(node: Node) -> bool:
    return node.op is CONSTANT and node.dtype == "float64" and math.isinf(node.attr)


def as_limit(closed: Node) -> Node | None:
    """With derivatives of 0, and not inf × 0, for a term such as erf((inf - mean) / sigma).

    None if the value itself is undefined, as that of x·exp(-x) is, so that quadrature must give it.
    """
    order = toposort([closed])
    reached = dependants(order, list(filter(is_infinite_end, order)))
    if any(node.op in (HOST, loops.LOOP) for node in reached):
        return None
    start = {leaf: typical_value(leaf, 0.51) for leaf in order if leaf.op is INPUT}
    given = {
        leaf: np.reshape(value, (1,) * len(leaf.shape) if np.size(value) == 1 else -1) for leaf, value in start.items()
    }
    if np.isnan(evaluate(strip_markers([closed]), given)[0]).any():
        return None
    new: dict[Node, Node] = {}
    for node in (node for node in order if node in reached and node.args):
        args = [new.get(arg, arg) for arg in node.args]
        new[node] = own = rebuilt(node, args)
        if _saturates(node):
            is_finite = functools.reduce(operator.and_, (ops.absolute(arg) < math.inf for arg in args))
            new[node] = ops.where(is_finite, own, ops.stop_gradient(own))
    return new.get(closed, closed)


def _saturates(node: Node) -> bool:
    if not isinstance(node.op, Elementwise) or any(each.dtype != "float64" for each in (node, *node.args)):
        return False
    return node.op in _SATURATING or (len(node.args) == 1 and node.op is not ops.negative)
