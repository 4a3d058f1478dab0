"""The convolution of two shapes at the edges of equal cells, by FFT.

Each shape is projected onto a cubic in each cell. The integral of a product over a cell is then exact if either factor
is a cubic there, so the other may be anything: a line far narrower than the cell, or an edge that moves through it.
A cell that lies inside one of the shape's quadrature panels needs just the shape at its four Gauss nodes. The other
cells are integrated piece by piece, between the panels' edges, which move with the parameters.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.fourier import summed_convolutions
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import cumsum_along, gather, reshape, segment_sum, sum_along
from fitgraph.model.integration import gauss_legendre
from fitgraph.model.integration.adaptive import Grid, GridConstant, Integral, Quadrature
from fitgraph.model.integration.breakpoints import Breakpoints
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.ranges import Interval

MAX_POINTS = 2**18
# The share of the probability that interpolation between the edges may misplace.
_TOLERANCE = 2e-6
# Shares of a kernel beyond a window that the user did not choose.
_NOTED_LOSS, _MAX_LOSS = 0.002, 0.04
_NODES, _WEIGHTS = (legendre.leggauss(4)[0] + 1) / 2, legendre.leggauss(4)[1] / 2
# Row k: in rising powers of the place within a cell, the cubic that is 1 at node k and 0 at the others.
_LAGRANGE = np.linalg.inv(np.vander(_NODES, increasing=True)).T
# A panel that ends this near to a cell's edge, in cells, is taken to end on it. A sliver would be lost to rounding.
_SLIVER = 1e-4


class CellMoments(Integral):
    """`formula` between `low` and `high`. Outside `valid`, it counts as 0 wherever it is negative or not finite."""

    def __init__(self, formula: Node, low: float, high: float, name: str, valid: Interval) -> None:
        is_valid = (table(valid[0]) <= POINTS) & (table(valid[1]) >= POINTS)
        super().__init__(ops.where(is_valid | ((formula > 0) & (formula < math.inf)), formula, 0), low, high, name)
        self.formula, self._valid, self._breakpoints = formula, valid, Breakpoints(formula, POINTS, self._leaves)

    def __reduce__(self) -> tuple[Any, ...]:
        return CellMoments, (self.formula, self.low, self.high, self.name, self._valid)

    def in_cells(self, grid: Grid, start: float, step: float, count: int) -> Node:
        """Of shape (4, count): the shape's projection, at the nodes of the cells that run from `start`."""
        edges, dims = _finer_than_cells(grid.edges, step), (Dim(object()),)
        # Each panel has a head in its first cell and a tail in its last, with a quadrature rule for each.
        rule = [np.tile(each, 2) for each in gauss_legendre.gauss_legendre(np.array([0.0, 1.0]))]
        number = np.arange(len(rule[0]))
        places, weights, is_tail, is_first = (
            table(np.tile(each, len(edges) - 1), dims) for each in (*rule, 2 * number >= len(number), number == 0)
        )
        low, high = (self._moved(grid, np.repeat(each, len(number)), dims) for each in (edges[:-1], edges[1:]))
        origin, width = table(start), table(step)

        def cell_of(x: Node, nudge: Node) -> Node:
            cell = ops.floor((x - origin) / width + nudge)
            return ops.stop_gradient(ops.where(cell > 0, ops.minimum(cell, count - 1), 0))

        # Only a breakpoint on a cell's edge is kept to its own side. Elsewhere that would spoil the derivatives.
        knots = [self.low, *(mark.position for mark in grid.breakpoints), self.high]
        slivers = _SLIVER * np.isin(edges, knots)
        up, down = (table(np.repeat(each, len(number)), dims) for each in (slivers[:-1], -slivers[1:]))
        first, last = cell_of(low, up), cell_of(high, down)
        is_long, cell = first < last, ops.where(is_tail, last, first)
        begin = ops.where(is_tail, origin + last * width, low)
        length = ops.where(is_long & ~is_tail, origin + (first + 1) * width, high) - begin
        x = begin + length * places
        areas = ops.where(is_long | ~is_tail, self._at(x) * (length * weights) / width, 0)
        within = (x - origin) / width - cell
        basis = table(_LAGRANGE[:, 3:] / _WEIGHTS[:, None])
        for power in 2, 1, 0:
            basis = basis * within + table(_LAGRANGE[:, power, None] / _WEIGHTS[:, None])
        pieces = segment_sum(basis * areas, cast(cell, "int64"), count)
        spans = ops.where(is_long & is_first, 1.0, 0.0)
        entered, left = (segment_sum(spans, cast(each, "int64"), count) for each in (first, last))
        is_whole = cumsum_along(entered - left) - entered > 0
        nodes = np.clip(start + step * (np.arange(count) + _NODES[:, None]), self.low, self.high)
        return pieces + ops.where(is_whole, reshape(self._at(table(nodes.ravel())), (4, count)), 0)

    def _moved(self, grid: Grid, points: Floats, dims: tuple[Dim]) -> Node:
        motions = self._motions(grid, points, dims)
        moves = (shift * table(np.interp(points, knots, hat), dims) for shift, knots, hat in motions)
        return sum(moves, table(points, dims))

    def _at(self, x: Node) -> Node:
        return substitute([self.shape], {POINTS: x})[0]


def _finer_than_cells(edges: Floats, step: float) -> Floats:
    """Four nodes resolve a cell only in a panel that is several cells wide. A narrower one must hold no whole cell."""
    widths = np.diff(edges) / step
    parts = np.where(widths < 4, np.floor(2 * widths) + 1, 1).astype(int)
    return np.interp(np.arange(parts.sum() + 1), np.append(0, np.cumsum(parts)), edges)


@dataclasses.dataclass(frozen=True)
class Cells:
    """`points` cells of width `step`. At odd levels their edges lie halfway between the multiples of that."""

    points: int
    step: float
    level: int
    signal: Grid
    kernel: Grid
    integral: Any = None
    relative_error: float = 0.0


class Convolved(Quadrature):
    """The leaf holds the convolution at edges that run from two cells below `interval` to two above it."""

    advice = (
        "Narrow the range of its observable or its kernel's, add a background under events in its far tails, "
        "or use a density with a closed form."
    )

    def __init__(
        self,
        signal: CellMoments,
        kernel: CellMoments,
        interval: Interval,
        points: int,
        name: str,
        may_miss_slopes: bool,
        cuts_kernel: bool,
    ) -> None:
        super().__init__(signal.shape + kernel.shape, name)
        self.may_miss_slopes, self._cuts_kernel = may_miss_slopes, cuts_kernel
        self._signal, self._kernel, self._interval, self._points = signal, kernel, interval, points
        self._result = (Dim(object()),)
        self._latest: tuple[Any, Cells] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        flags = self.may_miss_slopes, self._cuts_kernel
        return Convolved, (self._signal, self._kernel, self._interval, self._points, self.name, *flags)

    def adapt(self, values: Mapping[str, float], level: int = 0) -> Cells:
        """Odd levels move the cells by half their width, which needs no new code. Even ones make them narrower."""
        if (latest := self._latest) and latest[0] == (values, level):
            return latest[1]
        grids, points = (self._signal.adapt(values, level), self._kernel.adapt(values, level)), self._points
        while (cells := self._cells(points, level, grids, values)).relative_error > _TOLERANCE and points < MAX_POINTS:
            points = min(4 * points, MAX_POINTS)
        if level > 1 and points < MAX_POINTS:
            cells = self._cells(min(points * 4 ** (level // 2), MAX_POINTS), level, grids, values)
        error = max(cells.relative_error, *(grid.relative_error for grid in grids))
        self._latest = (dict(values), level), (cells := dataclasses.replace(cells, relative_error=error))
        return cells

    def _cells(self, points: int, level: int, grids: tuple[Grid, Grid], values: Mapping[str, float]) -> Cells:
        """A round width puts a step at a round number on an edge, where the kink that it leaves is exact."""
        (low, high), kernel = self._interval, self._kernel
        least = (high - low + kernel.high - kernel.low) / (points - 16)
        decade = 10.0 ** math.floor(math.log10(least))
        step = decade * next(each for each in (1, 1.25, 2, 2.5, 4, 5, 10) if each * decade >= least)
        heights = self._again(cells := Cells(points, step, level, *grids), values)
        inside = heights[: int(self.layout(cells)[2]) + 1]
        with np.errstate(all="ignore"):
            error = np.nan_to_num(abs(np.diff(inside, 4)).sum() / abs(inside).sum() / 64)
        return dataclasses.replace(cells, integral=heights, relative_error=float(error))

    def layout(self, cells: Cells) -> Floats:
        """The width of a cell; and in cells, the place of the first edge and the distance to the last."""
        offset = cells.level % 2 / 2
        low, high = (end / cells.step - offset for end in self._interval)
        return np.array([cells.step, math.floor(low) - 2 + offset, math.ceil(high) - math.floor(low) + 4])

    def on(self, grid: Cells) -> tuple[Node, Node]:
        (step, start, _), points = self.layout(grid), grid.points
        first = math.floor(self._kernel.low / step)
        shifts = math.ceil(self._kernel.high / step) - first
        signal = self._signal.in_cells(grid.signal, (start - first - shifts) * step, step, points)
        # Node k of one cell meets node 3 - k of the other.
        kernel = gather(self._kernel.in_cells(grid.kernel, first * step, step, points), table([3, 2, 1, 0]), -2)
        kernel *= table(_WEIGHTS[:, None] * step)
        whole = summed_convolutions(signal, kernel)
        heights = gather(whole, table(np.minimum(np.arange(points) + shifts - 1, points - 1)))
        # Rounding leaves noise of either sign where the result should be 0, and the floor covers that.
        # It rises with the level, so that a fit which rests on the floor is seen to change.
        floor = table(1e-13 * 10.0**grid.level / (4 * points)) * _total(signal) * _total(kernel)
        errors = self._signal.on(grid.signal)[1], self._kernel.on(grid.kernel)[1]
        return heights + floor, ops.maximum(*errors)

    @functools.cached_property
    def _wider_kernel(self) -> CellMoments:
        low, high = self._kernel.low, self._kernel.high
        return CellMoments(self._kernel.formula, 3 * low, 3 * high, self.name, (low, high))

    def remark(self, values: Mapping[str, float]) -> tuple[str, bool] | None:
        if not self._cuts_kernel:
            return None
        lost = 1 - self._kernel.adapt(values).integral / self._wider_kernel.adapt(values).integral
        if not lost > _NOTED_LOSS:
            return None
        return (
            f"The kernel of '{self.name}' is cut off at shifts of ±{self._kernel.high:g}, half of the range, which "
            f"loses {lost:.1%} of it. Give the wider density first, or give the kernel an Observable of its own.",
            lost > _MAX_LOSS,
        )

    def agrees(self, grid: Cells, values: Mapping[str, float], level: int) -> bool:
        """Only the events can tell whether they lie where the convolution is accurate."""
        return False


def _total(matrix: Node) -> Node:
    return ops.stop_gradient(sum_along(sum_along(ops.absolute(matrix))))


class CellLayout(GridConstant):
    """A convolution's `layout`. As a leaf of its own it is plain data, so each event's cell is found only once."""

    _result = (3,)

    def __init__(self, convolved: Convolved) -> None:
        super().__init__(convolved.shape, convolved.name)
        self._convolved = convolved

    def __reduce__(self) -> tuple[Any, ...]:
        return CellLayout, (self._convolved,)

    def _value(self, values: Mapping[str, float], level: int) -> Floats:
        return self._convolved.layout(self._convolved.adapt(values, level))
