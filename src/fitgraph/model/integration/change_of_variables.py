"""Changes of variable that leave an integral as it is, and let one grid serve where no single grid would."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import INPUT, Node, table, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.model.integration.breakpoints import Breakpoints
from fitgraph.model.observable_leaves import POINTS, along, in_columns
from fitgraph.model.ranges import Side, is_infinite, point_in
from fitgraph.model.variables import Observable, Parameter, variables_in

_MAX_EDGES = 4


def with_fixed_edges(shape: Node, low: float, high: float) -> Node:
    """For a function of `POINTS` with steps or kinks that move with its other leaves, such as each event's limit.

    The range is cut into equal pieces, and each is stretched onto what lies between two of those edges.
    """
    leaves = [node for node in toposort([shape]) if node.op is INPUT and node is not POINTS]
    if is_infinite(low, high) or any(leaf.shape == POINTS.shape for leaf in leaves):
        return shape
    breakpoints = Breakpoints(shape, POINTS, leaves)
    zeros = breakpoints.straight_zeros()
    samples = [{leaf: typical_value(leaf, share) for leaf in leaves} for share in (0.23, 0.51, 0.87)]

    def is_corner(place: Node) -> bool:
        with np.errstate(all="ignore"):
            places = [evaluate(strip_markers([place]), at)[0].reshape(1) for at in samples]
            return any(
                breakpoints.corners_at(position, high - low, list(at.values()))[0]
                for position, at in zip(places, samples, strict=True)
            )

    moving = [at for at, is_sharp in zeros if is_sharp and not set(leaves).isdisjoint(toposort([at])) and is_corner(at)]
    if not 0 < len(moving) <= _MAX_EDGES:
        return shape
    # Fixed edges and peaks would otherwise move in the new variable.
    others = [place for place, _ in sorted(zeros, key=lambda zero: not zero[1]) if place not in moving]
    first, last = table(low), table(high)
    edges = [ops.where(e > first, ops.where(e < last, e, last), first) for e in [*moving, *others][:_MAX_EDGES]]
    edges = [first, *_sorted(edges), last]
    step = (high - low) / (len(edges) - 1)
    origin, start, stop = first, edges[0], edges[1]
    for number in range(1, len(edges) - 1):
        is_past = table(low + number * step) <= POINTS
        origin = ops.where(is_past, table(low + number * step), origin)
        start, stop = ops.where(is_past, edges[number], start), ops.where(is_past, edges[number + 1], stop)
    # Rounding must not carry a point across an edge.
    margin = table(1e-14 * max(abs(low), abs(high)))
    x = start + margin + (stop - start - 2 * margin) * ((POINTS - origin) * table(1 / step))
    (heights,) = substitute([shape], {POINTS: x})
    return ops.where(stop - start > 2 * margin, heights * ((stop - start) * table(1 / step)), 0)


def typical_value(leaf: Node, share: float) -> Any:
    """A value of an observable, a parameter or an integral, at which to try the shape."""
    if (x := first_of(variables_in(Observable, [leaf]))) is not None:
        return x.values[int(share * len(x.values))] if x.values else point_in(x, share)
    starts = [each.start + 1e-3 * share * min(1.0, each.upper - each.start) for each in variables_in(Parameter, [leaf])]
    return np.reshape(starts, leaf.shape) if starts else 1.0


def _sorted(nodes: list[Node]) -> list[Node]:
    for end in reversed(range(len(nodes))):
        for i in range(end):
            a, b = nodes[i : i + 2]
            nodes[i : i + 2] = ops.where(b < a, b, a), ops.where(b < a, a, b)
    return nodes


def with_smooth_ends(shape: Node, low: float, high: float) -> Node:
    """For a function of `POINTS` with a root at an end, as √(1 - cos²θ) has. In the angle it is smooth."""
    if not any(_has_root_at(node, [low, high]) for node in toposort([shape])):
        return shape
    angle = (POINTS - table(low)) * table(math.pi / (high - low))
    x = table(low) + table(high - low) * (ops.sin(0.5 * angle) * ops.sin(0.5 * angle))
    return substitute([shape], {POINTS: x})[0] * (ops.sin(angle) * (math.pi / 2))


def _has_root_at(node: Node, ends: list[float]) -> bool:
    if node.op not in (ops.sqrt, ops.modulus, ops.power, ops.arccos, ops.arcsin):
        return False
    if [each for each in toposort(node.args[:1]) if each.op is INPUT] != [POINTS]:
        return False
    (values,) = evaluate(strip_markers(node.args[:1]), {POINTS: ends})
    return bool(np.any(abs(values) == (1 if node.op in (ops.arccos, ops.arcsin) else 0)))


def suited_to_a_box(heights: Node, sides: Sequence[Side]) -> Node:
    """With the same integral, but no roots at the ends, and along the first axis that has any, no moving edges."""
    has_fixed_edges = False
    for x, low, high, _ in (side for side in sides if side.values is None and not is_infinite(side.low, side.high)):
        line = along(heights, x)
        changed = line if has_fixed_edges else with_fixed_edges(line, low, high)
        has_fixed_edges |= changed is not line
        changed = with_smooth_ends(changed, low, high)
        heights = heights if changed is line else in_columns(changed, x)
    return heights
