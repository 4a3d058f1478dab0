"""Finds where a shape may have a step, a kink or a narrow peak, by reading its graph.

A step or kink lies where a comparison changes. A peak lies where a difference such as x - mean is zero.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fitgraph.autodiff.derive import jvp
from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import TABLE, Node, constant, dependants, ordered, placeholder, table
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import bypassing, substitute, without_models
from fitgraph.graph.structural import BROADCAST, GATHER

_COMPARING = (ops.less, ops.less_equal, ops.maximum, ops.minimum)
_PROBES = 513
_MOST_ROOTS = 200
_POSITION = placeholder("position")
# At an end point the shape, or a term of it, falls to 0 more sharply than a parabola.
CornerKind = Literal["step", "kink", "end point"]


class Landmark(NamedTuple):
    """A zero of `switch`, which is None if the place does not move with the parameters."""

    position: float
    switch: Node | None
    is_sharp: bool


class Landmarks:
    """`shape` is a function of the vector `points` and of the scalars `parameters`."""

    def __init__(self, shape: Node, points: Node, parameters: Sequence[Node]) -> None:
        order = ordered([shape])
        varying = dependants(order, [points])
        sharp, smooth, searched = [], [], {}
        for node in order:
            if node.op is HOST and node in varying:
                # Nothing is known of code that is called back, but a peak is often at one of its arguments.
                arrays = [arg for arg in node.args[3:] if arg.shape == points.shape]
                smooth += [a - b for a in arrays[:1] for b in node.args[3:] if not b.shape and b.dtype == "float64"]
            if node not in varying or node.shape != points.shape or any(arg.dtype != "float64" for arg in node.args):
                continue
            if node.op in _COMPARING and (edges := _searched_table(node, points)):
                searched[edges] = edges.attr.array
            elif node.op in _COMPARING:
                sharp.append(node.args[0] - node.args[1])
            elif node.op in (ops.absolute, ops.sign):
                sharp.append(node.args[0])
            elif node.op in (ops.add, ops.subtract) and not varying.issuperset(node.args):
                smooth.append(node)
            elif node.op is ops.log:
                smooth.append(node.args[0] - 1)
        self._switches = list(dict.fromkeys(sharp + smooth))
        self._sharp, self._table_edges = set(sharp), np.unique(np.concatenate([[], *searched.values()]))
        self._shape = Evaluator(bypassing(without_models([shape]), [ops.after]), [points, *parameters])
        self._movable = dependants(ordered(self._switches), parameters)
        self.may_have_corners = bool(self._sharp & self._movable)
        self._points, self._given = points, [points, *parameters]
        self._evaluate = Evaluator(self._switches, self._given)

    def find(self, low: float, high: float, values: Sequence[float]) -> list[Landmark]:
        """The landmarks strictly inside the range, in order."""
        probes = np.linspace(low, high, _PROBES)
        apart = 1e-13 * max(abs(low), abs(high))
        found: list[Landmark] = []
        for switch, heights in zip(self._switches, self._evaluate([probes, *values]), strict=True):
            valid = ~np.isnan(heights)
            changes = np.flatnonzero((np.diff(heights > 0) | np.diff(heights < 0)) & valid[1:] & valid[:-1])
            if not len(changes) or len(found) + len(changes) > _MOST_ROOTS:
                continue
            height = functools.partial(_height, Evaluator([switch], self._given), values)
            for i in changes:
                root, smooth = _root(height, *probes[i : i + 2], *heights[i : i + 2])
                if all(abs(root - other) > apart for other in (low, high, *(mark.position for mark in found))):
                    found.append(
                        Landmark(root, switch if smooth and switch in self._movable else None, switch in self._sharp)
                    )
        if len(edges := self._table_edges[(low < self._table_edges) & (self._table_edges < high)]):
            taken = np.array([low, high, *(mark.position for mark in found)])
            is_new = (abs(edges[:, None] - taken).min(axis=1) > apart) & (np.diff(edges, prepend=low) > apart)
            found += [Landmark(edge, None, True) for edge in edges[is_new].tolist()]
        return sorted(found, key=lambda landmark: landmark.position)

    def corners(self, low: float, high: float, values: Sequence[float]) -> Iterator[tuple[Node, CornerKind]]:
        """The switch of each corner that moves with the parameters."""
        for position, switch, _ in self.find(low, high, values):
            if switch is not None and (kind := self.corner_at(position, high - low, values)):
                yield switch, kind

    def corner_at(self, position: float, span: float, values: Sequence[Any]) -> CornerKind | None:
        """None where the shape is smooth, as where a formula switches between two forms of one function."""
        # A jump in the value or the slope stays as the stencil shrinks. A smooth change shrinks with it.
        steps = span * np.array([[1e-6], [1e-7]])
        (heights,) = self._shape([(position + steps * [-2, -1, 1, 2]).ravel(), *values])
        heights, noise = heights.reshape(2, 4), 1e-12 * abs(heights).max()
        jump, bend = abs(heights @ [1, -2, 2, -1]), abs(heights @ [1, -1, -1, 1])
        if jump[1] > max(0.9 * jump[0], noise):
            return "step"
        if 0.2 * bend[0] > bend[1] > max(0.05 * bend[0], noise) and (heights > 0).all():
            return "kink"
        return "end point" if bend[1] > max(0.02 * bend[0], noise) else None

    @functools.cached_property
    def followed(self) -> dict[Node, tuple[Node, bool]]:
        """The switches whose zeros can be followed: Newton's step from `_POSITION`, and whether one is exact."""
        steps = {switch: _newton_step(switch, self._points) for switch in self._switches if switch in self._movable}
        # Following a curved peak would only spare new grids, which is not worth much code.
        return {switch: step for switch, step in steps.items() if step and (step[1] or switch in self._sharp)}

    def straight_zeros(self) -> list[tuple[Node, bool]]:
        """The place of each zero that has a closed form, and whether it is sharp. |u| - w has those of u ± w."""
        found: dict[Node, bool] = {}
        for switch in self._switches:
            for branch in _without_absolute(switch):
                step, is_straight = _newton_step(branch, self._points) or (None, False)
                if step and is_straight:
                    found.setdefault(substitute([step], {_POSITION: constant(0.0)})[0], switch in self._sharp)
        return list(found.items())

    def position(self, switch: Node, near: float) -> Node:
        """The switch's zero as a function of the parameters."""
        (step, is_exact), position = self.followed[switch], table(near)
        # Two more steps give the exact second derivative.
        for _ in range(1 if is_exact else 3):
            (position,) = substitute([step], {_POSITION: position})
        return position


def _searched_table(comparison: Node, points: Node) -> Node | None:
    """The edges of a histogram or the knots of a spline, if the points are compared with entries of those."""
    others = [arg for arg in comparison.args if arg is not points]
    is_search = len(others) == 1 and others[0].op is GATHER and others[0].args[0].op is TABLE
    return others[0].args[0] if is_search and others[0].args[0].ndim == 1 else None


def _newton_step(switch: Node, points: Node) -> tuple[Node, bool] | None:
    """From `_POSITION` towards a zero, and whether that one step is exact."""
    if (height := _at_one_point(switch, points, _POSITION)) is None:
        return None
    (slope,) = jvp([height], {_POSITION: constant(1.0)})
    return _POSITION - height / slope, _POSITION not in ordered([slope])


def _without_absolute(switch: Node) -> list[Node]:
    size = next((arg for arg in switch.args if arg.op is ops.absolute), None)
    if size is None or switch.op not in (ops.add, ops.subtract):
        return [switch]
    return [substitute([switch], {size: signed})[0] for signed in (size.args[0], -size.args[0])]


def _height(switch: Evaluator, values: Sequence[float], x: float) -> Any:
    return switch([[x], *values])[0][0]


def _at_one_point(node: Node, points: Node, x: Node) -> Node | None:
    scalar = {points: x}
    order = ordered([node])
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


def _root(function: Callable[[float], Any], a: float, b: float, at_a: float, at_b: float) -> tuple[float, bool]:
    """Where the sign changes, by secants and bisection in turn; and whether it passes through zero there."""
    rise = abs(at_b - at_a)
    for turn in range(120):
        if at_a == 0 or at_b == 0 or np.nextafter(a, b) == b:
            break
        middle = (a + b) / 2
        if turn % 3 < 2:
            with np.errstate(all="ignore"):
                secant = a - at_a * (b - a) / (at_b - at_a)
            middle = min(max(secant, np.nextafter(a, b)), np.nextafter(b, a)) if np.isfinite(secant) else middle
        height = function(middle)
        if (height > 0) == (at_a > 0):
            a, at_a = middle, height
        else:
            b, at_b = middle, height
    position, height = (a, at_a) if abs(at_a) < abs(at_b) else (b, at_b)
    return float(position), bool(abs(height) <= 1e-6 * rise < np.inf)
