"""Quadrature over several observables, on a product of panels that is adapted axis by axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to, sum_along
from fitgraph.model.integration import gauss_legendre
from fitgraph.model.integration.adaptive import TOLERANCE, Exact, Quadrature, breakpoints_on_slice, in_tolerances
from fitgraph.model.integration.gauss_legendre import check_weights, first_edges, panel_points, panel_weights
from fitgraph.model.integration.moments import QuadraticForm
from fitgraph.model.observable_leaves import POINTS, along, column
from fitgraph.model.ranges import Side, is_infinite, require_finite

# By the number of continuous axes.
_FIRST_PANELS = {0: 0, 1: 16, 2: 4, 3: 1, 4: 1}
_MAX_EDGES = {0: 0, 1: 1000, 2: 64, 3: 16, 4: 16}
_MAX_POINTS = 2_000_000
_PANEL_TOLERANCE = 1e-11


class Axis(NamedTuple):
    """A discrete one has no edges."""

    edges: Floats | None
    points: Floats
    weights: Floats

    @classmethod
    def between(cls, edges: Floats) -> Axis:
        return cls(
            edges,
            panel_points(edges[:-1], edges[1:]).ravel(),
            panel_weights(edges).ravel(),
        )


@dataclass(frozen=True)
class BoxGrid:
    axes: list[Axis]
    heights: Floats
    integral: float
    relative_error: float
    # The integral of the absolute value.
    size: float


@dataclass(frozen=True)
class MomentGrid(BoxGrid):
    """`moments` has a matrix for the integral, and one for its error."""

    moments: Floats


def _outer(vectors: Sequence[Floats]) -> Floats:
    return functools.reduce(np.multiply.outer, vectors, np.array(1.0))


class BoxIntegral(Quadrature):
    """The integral of `shape`, a function of the columns of the sides' observables.

    An infinite side needs its first panel `edges`, by name, and nothing beyond those is counted.
    For `signed`, see `Integral`.
    """

    advice = "The shape may diverge, or have a curved edge. Normalise it on a sample=."

    def __init__(
        self, shape: Node, sides: Sequence[Side], name: str, edges: Mapping[str, Floats] = {}, signed: bool = False
    ) -> None:
        super().__init__(broadcast_to(shape, POINTS.shape), name)
        self.sides, self._edges, self._signed = sides, edges, signed
        for x, low, high, _ in sides:
            if is_infinite(low, high) and x.name not in edges:
                require_finite(x, f"'{name}' is integrated numerically in several observables, which")
        continuous = sum(side.values is None for side in sides)
        if continuous not in _FIRST_PANELS:
            raise InputError(f"'{name}' has {continuous} observables, and quadrature takes 4. Give it a sample=.")
        self._first_panels, self._most_edges = _FIRST_PANELS[continuous], _MAX_EDGES[continuous]
        self._columns = [column(side.observable) for side in sides]
        self._evaluate = Evaluator(strip_markers([self.shape]), [*self._columns, *self._leaves])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shape, self.sides, self.name, self._edges, self._signed)

    def at(self, columns: Sequence[Floats], values: Mapping[str, float]) -> Floats:
        return self._evaluate([*columns, *self._numbers(values)])[0]

    def mesh(self, points: Sequence[Floats], values: Mapping[str, float]) -> Floats:
        """The heights at every combination of points."""
        flat = [each.ravel() for each in np.meshgrid(*points, indexing="ij")]
        return self.at(flat, values).reshape([len(each) for each in points])

    def adapt(self, values: Mapping[str, float], level: int = 0) -> BoxGrid:
        axes = [self._first_axis(side, values, level) for side in self.sides]
        with np.errstate(all="ignore"):
            while True:
                heights = self.mesh([axis.points for axis in axes], values)
                weights = _outer([axis.weights for axis in axes])
                areas = np.where(weights > 0, weights * heights, 0)
                size, finer, error = abs(areas).sum(), list(axes), 0.0
                for i, axis in enumerate(axes):
                    if axis.edges is not None:
                        others = _outer([each.weights for each in axes if each is not axis]).ravel()
                        lines = np.moveaxis(heights, i, -1).reshape(len(others), -1)[others > 0]
                        errors = others[others > 0] @ gauss_legendre.panel_errors(axis.edges, lines)
                        finer[i] = Axis.between(gauss_legendre.halved(axis.edges, ~(errors <= _PANEL_TOLERANCE * size)))
                        error += errors.sum() / size if size else 0.0
                count = math.prod(len(axis.points) for axis in finer)
                if not np.isfinite(size) or not heights.size < count <= _MAX_POINTS:
                    return BoxGrid(axes, heights, float(areas.sum()), float(error), float(size))
                axes = finer

    def _first_axis(self, side: Side, values: Mapping[str, float], level: int) -> Axis:
        if side.values is not None:
            return Axis(None, side.values, np.ones(len(side.values)))
        if side.observable.name in self._edges:
            return Axis.between(self._edges[side.observable.name])
        held: dict[Node, Any] = {each.observable.node: (each.low + each.high) / 2 for each in self.sides}
        held.update(zip(self._leaves, self._numbers(values), strict=True))
        marks = breakpoints_on_slice(along(self.shape, side.observable), side.low, side.high, held)
        # In three dimensions or more there is room only for the edges that must be there.
        positions = [mark.position for mark in marks if mark.is_sharp or self._first_panels > 1]
        positions = positions[: self._most_edges]
        if level:
            # There may be no room for a finer grid, so a level starts from other panels.
            positions.append(side.low + (side.high - side.low) * (0.382 * level % 1))
        return Axis.between(first_edges(side.low, side.high, self._first_panels, positions))

    def on(self, grid: BoxGrid) -> tuple[Node, Node]:
        (points, weights, checks), dims = mesh_of_box(grid.axes), (Dim(object()),)
        columns = {leaf: table(each, dims) for leaf, each in zip(self._columns, points, strict=True)}
        (heights,), shares = substitute([self.shape], columns, {POINTS.shape[0]: dims[0]}), table(weights, dims)
        areas = ops.where(shares > 0, shares * heights, 0)
        integral, error = sum_along(areas, per_term=True), ops.absolute(sum_along(table(checks, dims) * heights))
        if self._signed:
            return integral, in_tolerances(error, sum_along(ops.absolute(areas)), Exact(grid.size, grid.relative_error))
        return integral, in_tolerances(error, integral, grid)

    def _size(self, grid: BoxGrid) -> Any:
        return grid.size if self._signed else abs(grid.integral)


class MomentIntegral(BoxIntegral):
    """For a shape that is a `QuadraticForm`. Its grids are summed once, and serve for as long as they are accurate."""

    def __init__(
        self, shape: Node, sides: Sequence[Side], name: str, edges: Mapping[str, Floats] = {}, signed: bool = False
    ) -> None:
        super().__init__(shape, sides, name, edges, signed)
        form = QuadraticForm.of(self.shape)
        assert form
        self._form, self._factors = form, Evaluator(strip_markers([form.factors]), self._leaves)
        self._latest: dict[int, MomentGrid] = {}

    def adapt(self, values: Mapping[str, float], level: int = 0) -> MomentGrid:
        if known := self._latest.get(level):
            integral, error, size = self._summed(known, values)
            if abs(error) <= max(TOLERANCE / 10, 2 * known.relative_error) * size:
                return replace(known, integral=integral, size=size)
        grid = super().adapt(values, level)
        points, weights, checks = mesh_of_box(grid.axes)
        with np.errstate(all="ignore"):
            moments, _ = self._form.moments(dict(zip(self._columns, points, strict=True)), [weights, checks])
        self._latest[level] = found = MomentGrid(**vars(grid), moments=moments)
        return found

    def _summed(self, grid: MomentGrid, values: Mapping[str, float]) -> tuple[float, float, float]:
        (factors,) = self._factors(self._numbers(values))
        integral, error = grid.moments @ factors @ factors
        return integral, error, max(abs(integral), grid.size * self._signed)

    def _again(self, grid: MomentGrid, values: Mapping[str, float]) -> Any:
        return self._summed(grid, values)[0]

    def on(self, grid: MomentGrid) -> tuple[Node, Node]:  # type: ignore[override]
        integral, error = map(self._form.value, grid.moments)
        size = ops.maximum(ops.absolute(integral), table(grid.size * self._signed))
        return integral, in_tolerances(ops.absolute(error), size, Exact(grid.size, grid.relative_error))


def mesh_of_box(axes: Sequence[Axis]) -> tuple[list[Floats], Floats, Floats]:
    """The points on each axis, their weights, and weights whose sum with the heights estimates the error."""
    weights = _outer([axis.weights for axis in axes])
    checks = np.zeros(weights.shape)
    for axis in axes:
        if axis.edges is not None:
            own = check_weights(axis.edges).ravel()
            checks += _outer([own if each is axis else each.weights * _positivity(each) for each in axes])
    used = (weights != 0) | (checks != 0)
    return (
        [each[used] for each in np.meshgrid(*(axis.points for axis in axes), indexing="ij")],
        weights[used],
        checks[used],
    )


def _positivity(axis: Axis) -> Floats:
    """So that errors of opposite sign along an axis, as symmetry makes them, do not cancel."""
    return np.sign(np.sin(np.arange(1.0, len(axis.points) + 1) ** 2))
