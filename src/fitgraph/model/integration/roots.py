"""The zeros of a function of the observable: as numbers, and as a graph that moves with the parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.autodiff.derive import jvp
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, constant, dependants, placeholder, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import BROADCAST

_POSITION = placeholder("position")
_MAX_ITERATIONS = 120


class NewtonStep(NamedTuple):
    """One step towards a zero. It is exact if the function is linear."""

    following: Node
    is_exact: bool

    def root(self, near: Node, given: Mapping[Node, Node] = {}) -> Node:
        # Two more steps give the exact second derivative.
        for _ in range(1 if self.is_exact else 3):
            (near,) = substitute([self.following], {_POSITION: near, **given})
        return near


def newton_step(function: Node, points: Node) -> NewtonStep | None:
    """None unless the function is elementwise in `points`."""
    if (height := _at_one_point(function, points, _POSITION)) is None:
        return None
    (slope,) = jvp([height], {_POSITION: constant(1.0)})
    return NewtonStep(_POSITION - height / slope, _POSITION not in toposort([slope]))


def _at_one_point(node: Node, points: Node, x: Node) -> Node | None:
    scalar = {points: x}
    order = toposort([node])
    varying = dependants(order, [points])
    for step in order:
        if step.op is BROADCAST and step.shape == points.shape and not step.args[0].shape:
            scalar[step] = step.args[0]
        elif step in varying and step is not points:
            args = [scalar.get(arg, arg) for arg in step.args]
            if not isinstance(step.op, Elementwise) or any(arg.shape for arg in args):
                return None
            scalar[step] = step.op(*args)
    return scalar[node]


def bracketed_roots(
    function: Callable[[Floats], Floats], a: Floats, b: Floats, at_a: Floats, at_b: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Where the sign changes in each bracket, by secants and bisection in turn; and whether it passes through zero."""
    with np.errstate(all="ignore"):
        rise = abs(at_b - at_a)
        for iteration in range(_MAX_ITERATIONS):
            is_open = (at_a != 0) & (at_b != 0) & (np.nextafter(a, b) != b)
            if not is_open.any():
                break
            middle = (a + b) / 2
            if iteration % 3 < 2:
                secant = a - at_a * (b - a) / (at_b - at_a)
                middle = np.where(np.isfinite(secant), np.clip(secant, np.nextafter(a, b), np.nextafter(b, a)), middle)
            height = function(middle)
            moves_a = is_open & ((height > 0) == (at_a > 0))
            moves_b = is_open & ~moves_a
            a, at_a = np.where(moves_a, middle, a), np.where(moves_a, height, at_a)
            b, at_b = np.where(moves_b, middle, b), np.where(moves_b, height, at_b)
        is_a = abs(at_a) < abs(at_b)
        return np.where(is_a, a, b), (abs(np.where(is_a, at_a, at_b)) <= 1e-6 * rise) & (rise < np.inf)
