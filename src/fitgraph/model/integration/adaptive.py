"""Differentiable quadrature, for shapes with no closed-form integral.

A grid of Gauss-Legendre panels is adapted to the shape in NumPy, and enters the graph as data. Panel
edges sit on the shape's breakpoints and move with them, so that derivatives are right across steps and
kinks. The graph also estimates its own error, which tells when the grid must be adapted again.
"""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator, evaluate
from fitgraph.graph.node import INPUT, Node, constant, placeholder, table, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim, Shape
from fitgraph.graph.structural import gather, segment_sum, sum_along
from fitgraph.model.integration import gauss_legendre, singular_ends
from fitgraph.model.integration.breakpoints import Breakpoint, Breakpoints
from fitgraph.model.integration.gauss_legendre import check_weights, first_edges, panel_points, panel_weights
from fitgraph.model.integration.infinite import survey
from fitgraph.model.integration.tails import Tail, tail_areas, with_tails
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.ranges import is_infinite
from fitgraph.model.variables import (
    Parameter,
    distinct,
    leaf_values,
    parameter_leaves,
    whole_variables_in,
)

TOLERANCE = 1e-9
FIRST_PANELS = 16
MAX_PANELS = 5000
_MAX_FOLLOWED, _MAX_SHARP = 8, 32
# Only after this many bisections can rounding or a divergence be what keeps a panel from converging.
_DEEP = 10


class Adapted(Protocol):
    """A grid, and what it gave at the values that it was made for."""

    @property
    def integral(self) -> Any: ...

    @property
    def relative_error(self) -> float: ...


class Quadrature(ABC):
    """A numerical approximation made from `shape`, most often its integral.

    In a graph it is a leaf, until `on` gives it a grid.
    """

    _result: Shape = ()
    # Whether a step or kink may move in a way that no grid follows, so that derivatives need checking.
    may_miss_slopes = False
    # What the user can do if no grid is fine enough.
    advice = "The shape may diverge or oscillate without end. Narrow the range, or give the integral in closed form."

    def __init__(self, shape: Node, name: str) -> None:
        self.shape, self.name = shape, name
        self._parameter_leaves = parameter_leaves([shape])
        self._inner = _own_integrals([shape])
        self._leaves = [*self._parameter_leaves, *(each.leaf() for each in self._inner)]
        self._last: tuple[Mapping[str, float] | None, list[Any]] = None, []

    def leaf(self) -> Node:
        return placeholder(self, self._result)

    @abstractmethod
    def adapt(self, values: Mapping[str, float], level: int = 0) -> Adapted:
        """Each `level` of refinement gives another grid, which is finer if there is room."""

    @abstractmethod
    def on(self, grid: Any) -> tuple[Node, Node]:
        """The integral as a graph, and its estimated error in units of what is allowed."""

    def agrees(self, grid: Any, values: Mapping[str, float], level: int) -> bool:
        """Whether a grid made at other values gives, to the full tolerance, what one made at these does."""
        fresh = self.adapt(values, level)
        difference = abs(self._again(grid, values) - fresh.integral)
        return bool(np.all(difference <= TOLERANCE * self._size(fresh)))

    def remark(self, values: Mapping[str, float]) -> tuple[str, bool] | None:
        """A sentence on something that no finer grid would mend, and whether it makes a fit invalid."""
        return None

    def _size(self, grid: Any) -> Any:
        """What errors are relative to."""
        return abs(grid.integral)

    def _again(self, grid: Any, values: Mapping[str, float]) -> Any:
        given = dict(zip(self._leaves, self._numbers(values), strict=True))
        return evaluate(strip_markers(self.on(grid)[:1]), given)[0]

    def _numbers(self, values: Mapping[str, float]) -> list[Any]:
        """A value for each of `_leaves`."""
        own = leaf_values(self._parameter_leaves, values)
        known, inner = self._last
        if self._inner and known != values:
            inner = [each.adapt(values).integral for each in self._inner]
            self._last = dict(values), inner
        return own + inner


class Exact(NamedTuple):
    integral: Any
    relative_error: float = 0.0


class GridConstant(Quadrature):
    """Numbers that are worked out whenever the grids are, and are plain data until the next time."""

    @abstractmethod
    def _value(self, values: Mapping[str, float], level: int) -> Any: ...

    def adapt(self, values: Mapping[str, float], level: int = 0) -> Exact:
        return Exact(self._value(values, level))

    def on(self, grid: Exact) -> tuple[Node, Node]:
        return table(grid.integral), constant(0.0)

    def agrees(self, grid: Exact, values: Mapping[str, float], level: int) -> bool:
        return True


def in_tolerances(error: Node, integral: Node, grid: Adapted) -> Node:
    """Above 1 if a new grid is needed: for its error, or since the integral has drifted towards an underflow."""
    size, before = ops.absolute(integral), table(np.sum(np.abs(grid.integral)))
    return ops.where((size < before * 1e-60) | (size * 1e-60 > before), 2.0, error / (size * allowed_error(grid)))


def allowed_error(grid: Adapted) -> Node:
    return table(np.fmax(TOLERANCE / 4, 4 * grid.relative_error))


@dataclass(frozen=True)
class Grid:
    """Panels adapted at one point in parameter space. `singular` has each one's singular end: -1, 1, or 0 for none.

    The edges are finite. On an infinite range, `tails` lie beyond them.
    """

    edges: Floats
    singular: NDArray[np.int64]
    breakpoints: list[Breakpoint]
    integral: Any
    relative_error: float
    # The integral of the absolute value.
    size: float = 0.0
    tails: tuple[Tail, ...] = ()

    @property
    def all_edges(self) -> Floats:
        """With panels in the tails too, for a use that needs points wherever there is area."""
        return with_tails(self.edges, self.tails)

    @functools.cached_property
    def points(self) -> Floats:
        """A row for each panel."""
        return panel_points(self.edges[:-1], self.edges[1:])

    @property
    def weights(self) -> Floats:
        return panel_weights(self.edges)


class Integral(Quadrature):
    """The integral of `shape`, a function of `POINTS`. Either end may be infinite.

    With `extrapolates`, the area beside a divergence comes from a power law, and the panels do not go down into it.
    The error of a `signed` one is relative to the integral of the absolute value, since its own may be 0.
    """

    def __init__(
        self, shape: Node, low: float, high: float, name: str, extrapolates: bool = False, signed: bool = False
    ) -> None:
        super().__init__(shape, name)
        self._signed = signed
        self.low, self.high, self._extrapolates = float(low), float(high), extrapolates
        self._evaluate = Evaluator(strip_markers([shape]), [POINTS, *self._leaves])
        self._breakpoints = Breakpoints(shape, POINTS, self._leaves)

    def __reduce__(self) -> tuple[Any, ...]:
        return Integral, (self.shape, self.low, self.high, self.name, self._extrapolates, self._signed)

    def at(self, points: Floats, values: Mapping[str, float]) -> Floats:
        (heights,) = self._evaluate([points.ravel(), *self._numbers(values)])
        return heights.reshape(points.shape)

    def adapt(self, values: Mapping[str, float], level: int = 0) -> Grid:
        """Split panels until each is accurate."""
        breakpoints = self._find_breakpoints(values)
        anchors = [mark.position for mark in breakpoints]
        edges, tails = self._first_edges(anchors, values, level)
        low, high = edges[0], edges[-1]
        lows, highs, most = edges[:-1], edges[1:], (MAX_PANELS << level) + len(edges)
        _, weights, checks = gauss_legendre.rule()
        heights = self.at(panel_points(lows, highs), values)
        with np.errstate(all="ignore"):
            for depth in itertools.count():
                half, singular = (highs - lows) / 2, np.zeros(len(lows), np.int64)
                areas, errors = half * (heights[:, 1:-1] @ weights[1:-1]), half * abs(heights @ checks.T).sum(axis=1)
                size = half @ (abs(heights[:, 1:-1]) @ weights[1:-1])
                allowed = gauss_legendre.PANEL_TOLERANCE * self._scales(lows, highs, areas, size)
                split = ~(errors <= allowed)
                if depth >= _DEEP and split.any():
                    noise = gauss_legendre.rounding_noise(lows, highs, heights)
                    if self._extrapolates:
                        ends = [self.low, *anchors, self.high]
                        singular = singular_ends.improve(lows, highs, heights, ends, areas, errors, noise)
                    split = ~(errors <= allowed + noise)
                split &= gauss_legendre.is_divisible(lows, highs)
                if not np.isfinite(size) or not split.any() or len(lows) + split.sum() > most:
                    break
                middles = lows[split] + half[split]
                new_lows, new_highs = np.append(lows[split], middles), np.append(middles, highs[split])
                heights = np.concatenate([heights[~split], self.at(panel_points(new_lows, new_highs), values)])
                lows, highs = np.append(lows[~split], new_lows), np.append(highs[~split], new_highs)
            integral, error = self._total(lows, areas), errors.sum() / size if size else 0.0
            if tails:
                beyond = tail_areas(tails, lambda points: table(self.at(points.attr.array, values), points.shape))
                area, own_error = evaluate(beyond, {})
                integral, error = integral + float(area), error + (own_error / (size + abs(area)) if size else 0.0)
                breakpoints = [mark for mark in breakpoints if low < mark.position < high]
        order = np.argsort(lows)
        # A smooth place matters only if the shape is narrow there. The others would just be in the way of those.
        narrow = (highs - lows) < (high - low) / (8 * FIRST_PANELS)
        beside = {*lows[narrow].tolist(), *highs[narrow].tolist()}
        breakpoints = [mark for mark in breakpoints if mark.is_sharp or mark.position in beside]
        return Grid(
            np.append(lows[order], high), singular[order], breakpoints, integral, float(error), float(size), tails
        )

    def _first_edges(
        self, anchors: list[float], values: Mapping[str, float], level: int
    ) -> tuple[Floats, tuple[Tail, ...]]:
        if is_infinite(self.low, self.high):
            edges, tails, _ = survey(lambda points: self.at(points, values), self.low, self.high, anchors, level)
            return np.union1d(edges, [each for each in anchors if edges[0] < each < edges[-1]]), tails
        return first_edges(self.low, self.high, FIRST_PANELS + 7 * level, anchors), ()

    def _find_breakpoints(self, values: Mapping[str, float]) -> list[Breakpoint]:
        return self._breakpoints.find(self.low, self.high, self._numbers(values))

    def _scales(self, lows: Floats, highs: Floats, areas: Floats, size: Any) -> Any:
        """What the error of each panel is relative to."""
        return size

    def _total(self, lows: Floats, areas: Floats) -> Any:
        return float(areas.sum())

    def on(self, grid: Grid) -> tuple[Node, Node]:
        points, weights = self._rule(grid)
        areas, error = self._areas(grid, weights, substitute([self.shape], {POINTS: points})[0])
        integral = sum_along(areas, per_term=True)
        if grid.tails:
            area, own_error = tail_areas(grid.tails, lambda points: substitute([self.shape], {POINTS: points})[0])
            integral, error = integral + area, error + own_error
        if self._signed:
            return integral, in_tolerances(error, sum_along(ops.absolute(areas)), Exact(grid.size, grid.relative_error))
        return integral, in_tolerances(error, integral, grid)

    def _size(self, grid: Grid) -> Any:
        return grid.size if self._signed else abs(grid.integral)

    def _rule(self, grid: Grid) -> tuple[Node, Node]:
        """The points and their weights, which move with the breakpoints."""
        dims = (Dim(object()),)
        points, weights = table(grid.points.ravel(), dims), table(grid.weights.ravel(), dims)
        for shift, knots, hat in self._motions(grid, grid.points.ravel(), dims):
            slope = (np.diff(hat) / np.diff(knots))[np.searchsorted(knots, grid.edges[:-1], "right") - 1]
            points += shift * table(np.interp(grid.points, knots, hat).ravel(), dims)
            weights += shift * table((slope[:, None] * grid.weights).ravel(), dims)
        return points, weights

    def _areas(self, grid: Grid, weights: Node, heights: Node) -> tuple[Node, Node]:
        """The area that each point stands for, and the estimated error of their sum."""
        is_regular, dims = (grid.singular == 0)[:, None], weights.shape
        checks = table((check_weights(grid.edges) * is_regular).ravel(), dims)
        areas = ops.where(table(((grid.weights > 0) & is_regular).ravel(), dims), weights * heights, 0)
        if is_regular.all():
            return areas, ops.absolute(sum_along(checks * heights))
        rows, own = np.flatnonzero(grid.singular), (Dim(object()),)
        nodes = rows[:, None] * grid.points.shape[1] + singular_ends.nodes_from(grid.singular[rows])
        places = [table(each, own) for each in nodes.T]
        _, mean, other = singular_ends.mean_heights([gather(heights, each) for each in places], ops.log, ops.exp)
        widths = gather(weights, places[0]) * table(np.diff(grid.edges)[rows] / grid.weights.flat[nodes[:, 0]], own)
        # A power of -1 or less has no finite area.
        areas += segment_sum(widths * mean + ops.where(mean * other > 0, 0, math.nan), places[0], dims[0])
        error = ops.absolute(sum_along(ops.where(ops.equal(checks, 0), 0, checks * heights)))
        return areas, error + sum_along(ops.absolute(widths * (mean - other)))

    def _again(self, grid: Grid, values: Mapping[str, float]) -> Any:
        if self._result or grid.tails or grid.singular.any() or any(mark.switch for mark in grid.breakpoints):
            return super()._again(grid, values)
        return np.sum(self.at(grid.points[:, 1:-1], values) * grid.weights[:, 1:-1])

    def _motions(self, grid: Grid, points: Floats, dims: Shape) -> list[tuple[Node, Floats, Floats]]:
        """For each breakpoint that is followed: its shift, some knots, and the share of the shift that each takes.

        Every other knot of a table shares one motion, whose shift at each of `points` is that of the knot beside it.
        """
        knots = np.array([grid.edges[0], *(mark.position for mark in grid.breakpoints), grid.edges[-1]])
        # Each switch has a place even while it has no zero in the range, so that a new grid compiles nothing.
        numbers: dict[Node, list[int]] = {switch: [] for switch in self._breakpoints.followed}
        for number, mark in enumerate(grid.breakpoints, 1):
            if isinstance(mark.switch, Node) and mark.switch in numbers:
                numbers[mark.switch].append(number)
        places, motions = [(s, n) for s, own in numbers.items() for n in own or [-1]], []
        if len(places) > _MAX_FOLLOWED:
            # Derivatives need the sharp ones to be followed. The others only spare new grids.
            sharp = [(s, n) for s, n in places if n > 0 and grid.breakpoints[n - 1].is_sharp][:_MAX_SHARP]
            others = sorted((each for each in places if each not in sharp), key=lambda each: each[1] < 0)
            places = sharp + others[: max(_MAX_FOLLOWED - len(sharp), 2)]
        for switch, number in places:
            near = table(knots[number])
            shift = self._shift(self._breakpoints.followed[switch].root(near), near, grid)
            motions.append((shift, knots, 1.0 * (np.arange(len(knots)) == number)))
        for searched in self._breakpoints.followed_tables:
            own = [number for number, mark in enumerate(grid.breakpoints, 1) if mark.switch is searched]
            indices = np.array([0, *(mark.knot for mark in grid.breakpoints), 0])
            for alternate in own[::2], own[1::2]:
                beside = np.array([*alternate, -1])[
                    np.searchsorted(alternate, np.searchsorted(knots, points, "right") - 1)
                ]
                near = table(knots[beside], dims)
                shift = self._shift(searched.positions(near, table(indices[beside], dims)), near, grid)
                motions.append((shift, knots, 1.0 * np.isin(np.arange(len(knots)), alternate)))
        return motions

    def _shift(self, position: Node, near: Node, grid: Grid) -> Node:
        """A breakpoint that leaves the grid is not followed, and the error estimate notices."""
        return ops.where((table(grid.edges[0]) < position) & (position < table(grid.edges[-1])), position - near, 0)


def _own_integrals(nodes: Sequence[Node]) -> list[Quadrature]:
    return [node.attr for node in toposort(nodes) if node.op is INPUT and isinstance(node.attr, Quadrature)]


def integrals_in(nodes: Sequence[Node]) -> list[Quadrature]:
    """Each comes after those that are in its own shape."""
    return list(dict.fromkeys(each for own in _own_integrals(nodes) for each in (*integrals_in([own.shape]), own)))


def parameters_in(nodes: Sequence[Node]) -> tuple[Parameter, ...]:
    """The parameters of the nodes, and of the integrals in them."""
    return distinct(whole_parameters_in(nodes))


def whole_parameters_in(nodes: Sequence[Node]) -> list[Parameter]:
    return whole_variables_in(Parameter, [*nodes, *(integral.shape for integral in integrals_in(nodes))])


def with_values(nodes: Sequence[Node], values: Mapping[str, float]) -> list[Node]:
    """The nodes with a number in place of each parameter and integral."""
    tables = {each.leaf(): table(each.adapt(values).integral, each.leaf().shape) for each in _own_integrals(nodes)}
    leaves = parameter_leaves(nodes)
    tables |= {leaf: table(each, leaf.shape) for leaf, each in zip(leaves, leaf_values(leaves, values), strict=True)}
    return substitute(nodes, tables)


class AtValues:
    """As `with_values` and `evaluate`, for a node that is needed at many values. `columns` are its other leaves."""

    def __init__(self, node: Node, columns: Mapping[str, Node]) -> None:
        self._columns, self._parameters, self._integrals = columns, parameter_leaves([node]), _own_integrals([node])
        leaves = [*columns.values(), *self._parameters, *(each.leaf() for each in self._integrals)]
        self._evaluate = Evaluator(strip_markers([node]), leaves)

    def __call__(self, values: Mapping[str, float], columns: Mapping[str, Floats]) -> Floats:
        given = [*map(columns.__getitem__, self._columns), *leaf_values(self._parameters, values)]
        return self._evaluate([*given, *(each.adapt(values).integral for each in self._integrals)])[0]


def breakpoints_on_slice(shape: Node, low: float, high: float, given: Mapping[Node, Any]) -> list[Breakpoint]:
    """Those of a function of `POINTS` whose other leaves are held at `given`."""
    return Breakpoints(shape, POINTS, list(given)).find(low, high, list(given.values()))
