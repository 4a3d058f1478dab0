"""Finds where a shape may have a step, a kink or a narrow peak, by reading its graph.

A step or kink lies where a comparison changes. A peak lies where a difference such as x - mean is zero.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node, constant, dependants, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import bypassing, strip_markers, substitute
from fitgraph.model.integration.infinite import scan, survey
from fitgraph.model.integration.knots import Knots, search_in
from fitgraph.model.integration.roots import NewtonStep, bracketed_roots, newton_step
from fitgraph.model.ranges import is_infinite

_COMPARING = (ops.less, ops.less_equal, ops.maximum, ops.minimum)
_PROBES = 513
_MAX_ROOTS = 200
_MAX_CENTRES = 16
# At an end point the shape, or a term of it, falls to 0 more sharply than a parabola.
CornerKind = Literal["step", "kink", "end point"]


class Breakpoint(NamedTuple):
    """A zero of `switch`, or its knot number `knot`. It is None if the place does not move with the parameters."""

    position: float
    switch: Node | Knots | None
    is_sharp: bool
    knot: int = 0


class Breakpoints:
    """`shape` is a function of the vector `points` and of the scalars `parameters`."""

    def __init__(self, shape: Node, points: Node, parameters: Sequence[Node]) -> None:
        order = toposort([shape])
        varying = dependants(order, [points])
        sharp, smooth = [], []
        searches = {node: found for node in order if node.shape == points.shape and (found := search_in(node, varying))}
        # A comparison with one fixed entry is an ordinary switch, unless the whole table is searched too.
        tables = dict.fromkeys(found for node, found in searches.items() if all(arg.shape for arg in node.args))
        self._single_knots = []
        for node in order:
            if node.op is HOST and node in varying:
                # Nothing is known of code that is called back, but a peak is often at one of its arguments.
                arrays = [arg for arg in node.args[3:] if arg.shape == points.shape]
                smooth += [a - b for a in arrays[:1] for b in node.args[3:] if not b.shape and b.dtype == "float64"]
            if node not in varying or node.shape != points.shape or any(arg.dtype != "float64" for arg in node.args):
                continue
            if searches.get(node) in tables:
                self._single_knots += [] if all(arg.shape for arg in node.args) else [node.args[0] - node.args[1]]
            elif node.op in _COMPARING:
                sharp.append(node.args[0] - node.args[1])
            elif node.op in (ops.absolute, ops.sign):
                sharp.append(node.args[0])
            elif node.op in (ops.add, ops.subtract) and not varying.issuperset(node.args):
                smooth.append(node)
            elif node.op is ops.log:
                smooth.append(node.args[0] - 1)
        self._switches = list(dict.fromkeys(sharp + smooth))
        self._sharp = {*sharp, *self._single_knots}
        self._tables = [Knots(key, entries, points, parameters) for key, entries in tables]
        self._shape = Evaluator(bypassing(strip_markers([shape]), [ops.after]), [points, *parameters])
        self._movable = dependants(toposort([shape, *self._switches, *self._single_knots]), parameters)
        self._moving_tables = [each for each in self._tables if {each.key, each.entries} & self._movable]
        self.may_have_corners = bool(self._sharp & self._movable or self._moving_tables)
        self._points, self._given = points, [points, *parameters]
        self._evaluate = Evaluator(self._switches, self._given)

    def find(self, low: float, high: float, values: Sequence[float]) -> list[Breakpoint]:
        """The breakpoints strictly inside the range, in order."""
        if not is_infinite(low, high):
            return self._between(np.linspace(low, high, _PROBES), low, high, 1e-13 * max(abs(low), abs(high)), values)
        first = self._between(scan(low, high, 8), low, high, 0.0, values)
        # Zeros that are close together, as those of |x - mean| - width are, show on a scan from the one between them.
        centres = [mark.position for mark in first if not isinstance(mark.switch, Knots)][:_MAX_CENTRES]
        found = self._between(scan(low, high, 2, centres), low, high, 0.0, values) if centres else []
        distinct: list[Breakpoint] = []
        for mark in sorted([*first, *found], key=lambda mark: mark.position):
            before = distinct[-1].position if distinct else low
            if min(mark.position - before, high - mark.position) > 1e-13 * abs(mark.position):
                distinct.append(mark)
            elif distinct and mark.position - before < high - mark.position and mark.is_sharp > distinct[-1].is_sharp:
                distinct[-1] = mark
        return distinct

    def _between(
        self, probes: Floats, low: float, high: float, apart: float, values: Sequence[float]
    ) -> list[Breakpoint]:
        """Those that lie between two probes. Places closer than `apart` are one."""
        found: list[Breakpoint] = []
        for switch, heights in zip(self._switches, self._evaluate([probes, *values]), strict=True):
            valid = ~np.isnan(heights)
            if is_infinite(low, high) and switch not in self._sharp:
                # A stretch of zeros comes from rounding, as in exp(x) - 1 below 1e-16.
                valid &= np.convolve(heights == 0, [1, 1, 1], "same") < 2
            changes = np.flatnonzero((np.diff(heights > 0) | np.diff(heights < 0)) & valid[1:] & valid[:-1])
            if not len(changes) or len(found) + len(changes) > _MAX_ROOTS:
                continue
            height = functools.partial(_height, Evaluator([switch], self._given), values)
            brackets = probes[changes], probes[changes + 1], heights[changes], heights[changes + 1]
            roots, is_continuous = bracketed_roots(height, *brackets)
            for root, smooth in zip(roots.tolist(), is_continuous, strict=True):
                if all(abs(root - other) > apart for other in (low, high, *(mark.position for mark in found))):
                    found.append(
                        Breakpoint(root, switch if smooth and switch in self._movable else None, switch in self._sharp)
                    )
        for knots in self._tables:
            # A knot takes the place of a smooth breakpoint, which need not be followed.
            taken = np.sort([low, high, *(mark.position for mark in found if mark.is_sharp)])
            # A key such as |x - mean| turns round at a breakpoint.
            places, indices, is_continuous = knots.find(np.union1d(probes, [mark.position for mark in found]), values)
            order = np.flatnonzero((low < places) & (places < high))
            order = order[np.argsort(places[order])]
            new = order[(_distances(places[order], taken) > apart) & (np.diff(places[order], prepend=low) > apart)]
            edges, moves = np.concatenate([[low], places[new], [high]]), knots in self._moving_tables
            found = [mark for mark in found if mark.is_sharp or _distances(np.array(mark.position), edges) > apart]
            found += [
                Breakpoint(place, knots if moves and smooth else None, True, index)
                for place, index, smooth in zip(
                    *(x[new].tolist() for x in (places, indices, is_continuous)), strict=True
                )
            ]
        return sorted(found, key=lambda mark: mark.position)

    def corners(self, low: float, high: float, values: Sequence[float]) -> Iterator[tuple[list[Node], CornerKind]]:
        """Each kind of corner that moves with the parameters, and the nodes that decide its place."""
        moving = [(mark.position, mark.switch) for mark in self.find(low, high, values) if mark.switch is not None]
        positions, span = [position for position, _ in moving], high - low
        if moving and is_infinite(low, high):
            span = 8 * survey(lambda points: self._shape([points, *values])[0], low, high, positions).width
        kinds = self.corners_at(np.array(positions), span, values)
        for switch, kind in dict.fromkeys(zip((switch for _, switch in moving), kinds, strict=True)):
            if kind:
                yield [switch.key, switch.entries] if isinstance(switch, Knots) else [switch], kind

    def corners_at(self, positions: Floats, span: float, values: Sequence[Any]) -> list[CornerKind | None]:
        """None where the shape is smooth, as where a formula switches between two forms of one function."""
        if not len(positions):
            return []
        steps = span * np.array([[1e-6], [1e-7]])
        (heights,) = self._shape([(positions[:, None, None] + steps * [-2, -1, 1, 2]).ravel(), *values])
        heights = heights.reshape(-1, 2, 4)
        # Rounding of the points matters where the shape is steep and small, as where a table reaches 0.
        with np.errstate(invalid="ignore"):
            slopes = abs(np.diff(heights[:, 0])).max(axis=1) / steps[0]
        noises = 1e-12 * abs(heights).max(axis=(1, 2)) + 16 * np.spacing(np.maximum(abs(positions), span)) * slopes
        return list(map(_kind_of_corner, heights, noises))

    @functools.cached_property
    def followed(self) -> dict[Node, NewtonStep]:
        """The switches whose zeros can be followed."""
        steps = {switch: newton_step(switch, self._points) for switch in self._switches if switch in self._movable}
        # Following a curved peak would only spare new grids, which is not worth much code.
        return {switch: step for switch, step in steps.items() if step and (step.is_exact or switch in self._sharp)}

    @property
    def followed_tables(self) -> list[Knots]:
        return [knots for knots in self._moving_tables if knots.step]

    def straight_zeros(self) -> list[tuple[Node, bool]]:
        """The place of each zero that has a closed form, and whether it is sharp. |u| - w has those of u ± w."""
        found: dict[Node, bool] = {}
        for switch in (*(each for each in self._single_knots if each in self._movable), *self._switches):
            for branch in _without_absolute(switch):
                if (step := newton_step(branch, self._points)) and step.is_exact:
                    found.setdefault(step.root(constant(0.0)), switch in self._sharp)
        return list(found.items())


def _kind_of_corner(heights: Floats, noise: float) -> CornerKind | None:
    """From a wide stencil and a narrow one. A jump in the value or the slope stays, and a smooth change shrinks."""
    jump, bend = abs(heights @ [1, -2, 2, -1]), abs(heights @ [1, -1, -1, 1])
    if jump[1] > max(0.9 * jump[0], noise):
        return "step"
    if 0.2 * bend[0] > bend[1] > max(0.05 * bend[0], noise) and (heights > 0).all():
        return "kink"
    return "end point" if bend[1] > max(0.02 * bend[0], noise) else None


def _distances(places: Floats, edges: Floats) -> Any:
    """To the nearest of the sorted edges, for places between the first and the last."""
    above = np.searchsorted(edges, places)
    return np.minimum(edges[above] - places, places - edges[above - 1])


def _without_absolute(switch: Node) -> list[Node]:
    size = next((arg for arg in switch.args if arg.op is ops.absolute), None)
    if size is None or switch.op not in (ops.add, ops.subtract):
        return [switch]
    return [substitute([switch], {size: signed})[0] for signed in (size.args[0], -size.args[0])]


def _height(switch: Evaluator, values: Sequence[float], x: Floats) -> Any:
    return switch([x, *values])[0]
