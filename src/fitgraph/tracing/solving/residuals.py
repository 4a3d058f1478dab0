"""The residual of a cycle as a graph: formed without cancellation, and with a bound on its rounding error."""

from __future__ import annotations

import numpy as np

from fitgraph.autodiff.derive import jvp
from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.node import Node, constant, dependants, placeholder, toposort
from fitgraph.graph.rewrite import rebuilt, substitute
from fitgraph.graph.structural import STACK, Structural, broadcast_to, stack, zeros
from fitgraph.tracing.array import Array

_EPSILON = float(np.finfo(float).eps)
# Sums are searched to this depth, which keeps the search short where terms are shared.
_MAX_DEPTH = 8


def difference(after: Node, before: Node) -> Node:
    """`after - before`. If `before` is a term of `after`, as in V - f(V), it is left out rather than subtracted.

    Adding f(V) to V would round it away wherever its units make it much the smaller.
    """
    after = cast(after, "float64")
    return _without_term(after, before, _MAX_DEPTH) or after - before


def _without_term(total: Node, term: Node, depth: int) -> Node | None:
    if total is term:
        return constant(0.0)
    if not depth or total.shape != term.shape:
        return None
    if total.op is ops.add or total.op is ops.subtract:
        for position in (0, 1) if total.op is ops.add else (0,):
            if rest := _without_term(total.args[position], term, depth - 1):
                return rebuilt(total, [rest, total.args[1]] if position == 0 else [total.args[0], rest])
    elif total.op is ops.where:
        rests = [_without_term(branch, term, depth - 1) for branch in total.args[1:]]
        if any(rests):
            return ops.where(total.args[0], *(r or arg - term for r, arg in zip(rests, total.args[1:], strict=True)))
    elif total.op is STACK and total.attr == -total.ndim:
        parts = [difference(part, Array(term)[i].node) for i, part in enumerate(total.args)]
        return stack([broadcast_to(part, total.shape[1:]) for part in parts], total.attr)
    return None


def rounding_error(output: Node, source: Node) -> Node:
    """A first-order bound, by running error analysis: each operation passes on its arguments' errors and adds its own.

    Only what depends on `source` counts. The rest is the same in every sweep, so it is data.
    """
    order = toposort([output])
    moving, errors = dependants(order, [source]), {source: ops.absolute(source)}
    for node in order:
        if node not in moving or node is source or node.dtype != "float64":
            continue
        # Loops and calls to Python count as one operation. Rearranging elements rounds nothing.
        error = zeros(node.shape) if isinstance(node.op, Structural) else ops.absolute(node)
        if isinstance(node.op, Elementwise | Structural):
            for position, arg in enumerate(node.args):
                error = error + _passed_on(node, position, errors[arg]) if arg in errors else error
        errors[node] = error
    return _finite(_EPSILON * errors.get(output, zeros(output.shape)))


def _passed_on(node: Node, position: int, error: Node) -> Node:
    arg = node.args[position]
    alone = placeholder(object(), arg.shape)
    (change,) = jvp([rebuilt(node, [*node.args[:position], alone, *node.args[position + 1 :]])], {alone: error})
    return _finite(substitute([ops.absolute(change)], {alone: arg})[0])


def _finite(error: Node) -> Node:
    return ops.where(error < np.inf, error, 0.0)
