"""The distribution of a variable within one group of factors, by the cheapest way that suits it.

Each has `contents` for the bins, `at` for the density, `slopes_at` for its derivatives, and `marks`, the places that a
drawing must not skip. `pieces` are the bin edges of each stretch of the axis. Each `level` takes 4 times the points.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node
from fitgraph.likelihood.marginals.bins import Binned, sides_of
from fitgraph.likelihood.marginals.evaluation import ColumnFunction
from fitgraph.likelihood.marginals.integrand import Integrand
from fitgraph.likelihood.marginals.interpolation import Interpolant
from fitgraph.likelihood.marginals.smoothing import CELLS, Smoother, lattice_gain

LINE_POINTS = 601
_GRID_POINTS = 256
_SAMPLE_POINTS = 1 << 15


class LineCurve:
    """A factor of this observable alone, which is evaluated wherever it is asked for."""

    is_exact = True

    def __init__(self, integrand: Integrand, name: str, pieces: Sequence[Floats]) -> None:
        self._integrand, self._name, self._pieces = integrand, name, pieces

    @functools.cached_property
    def marks(self) -> Floats:
        """They follow a peak however narrow it is."""
        (density,), low, high = self._integrand.group.densities, self._pieces[0][0], self._pieces[-1][-1]
        return density.as_integral(self._integrand.fitted.values, (low, high)).adapt({}).points.ravel()

    def contents(self) -> Floats:
        """By two-point Gauss-Legendre between the marks."""
        lows, highs = sides_of(self._pieces)
        grid = np.unique(np.concatenate([lows, highs, np.linspace(lows[0], highs[-1], LINE_POINTS), self.marks]))
        middles, halves = (grid[:-1] + grid[1:]) / 2, np.diff(grid) / 2
        nodes = np.concatenate([middles - halves / math.sqrt(3), middles + halves / math.sqrt(3)])
        areas = self.at(nodes).reshape(2, -1).sum(axis=0) * halves
        return np.array([areas[i:j].sum() for i, j in zip(*grid.searchsorted([lows, highs]), strict=True)])

    def at(self, points: Floats) -> Floats:
        return self._integrand.along(self._name, points, 1)

    def slopes_at(self, points: Floats) -> Floats:
        return self._integrand.slopes_along(self._name, points, 1)


class GridCurve:
    """An observable on a grid, with the same points in the others at each value, which makes the curve smooth."""

    def __init__(self, integrand: Integrand, name: str, pieces: Sequence[Floats], level: int) -> None:
        self._integrand, self._name, self._pieces = integrand, name, pieces
        self.is_exact, self._count = integrand.is_exact(name), _GRID_POINTS * 4**level

    @functools.cached_property
    def _curve(self) -> Interpolant:
        low, high = self._pieces[0][0], self._pieces[-1][-1]
        inner = self._integrand.proposals[self._name].marks(1 if self.is_exact else 8)[1:-1]
        edges = np.union1d([low, high], inner[(low < inner) & (inner < high)])
        return Interpolant.adapted(self._direct, edges, *((1e-7, 1000) if self.is_exact else (3e-4, 128)))

    def _direct(self, points: Floats) -> Floats:
        return self._integrand.along(self._name, points, self._count)

    @property
    def marks(self) -> Floats:
        return self._curve.nodes().ravel()

    def contents(self) -> Floats:
        return self._curve.between(*sides_of(self._pieces))

    def at(self, points: Floats) -> Floats:
        return self._direct(points) if len(points) <= len(self.marks) else self._curve.at(points)

    def slopes_at(self, points: Floats) -> Floats:
        """An error needs fewer digits than its curve, and so fewer points."""
        if len(points) <= len(self.marks):
            return self._integrand.slopes_along(self._name, points, _GRID_POINTS)
        slopes = self.slopes_at(self.marks).reshape(*self._curve.nodes().shape, -1)
        return Interpolant(self._curve.edges, slopes).at(points)


class SampleCurve:
    """The histogram of a weighted sample, for any function of the columns. Its curve is smoothed, or else steps."""

    def __init__(self, integrand: Integrand, axis: Node, pieces: Sequence[Floats], level: int, steps: bool) -> None:
        self._integrand, self._axis, self._pieces, self._steps = integrand, axis, pieces, steps
        self.is_exact, self._count = integrand.is_exact(), _SAMPLE_POINTS * 4**level
        columns, masses = integrand.sample(self._count)
        x = np.broadcast_to(ColumnFunction(integrand.fitted, axis)(columns), masses.shape)
        self._x, self._masses = x.astype(float, copy=False).ravel(), masses.ravel()
        self._binned = Binned(self._x, pieces)
        self._cells = pieces if steps else [np.linspace(edges[0], edges[-1], CELLS + 1) for edges in pieces]

    @property
    def marks(self) -> Floats:
        """Steps are upright."""
        edges = np.concatenate(self._cells)
        return np.nextafter(edges, -np.inf) if self._steps else edges

    def contents(self) -> Floats:
        return self._binned.sums(self._masses)

    def variances(self) -> Floats | float:
        """Those of the contents that a normalising sample's own statistics cause, which no further points reduce."""
        return (
            self._binned.sums(self._masses**2) if self.is_exact and self._integrand.sampled and not self._steps else 0.0
        )

    @functools.cached_property
    def _in_cells(self) -> Binned:
        return Binned(self._x, self._cells)

    @functools.cached_property
    def _fine(self) -> Floats:
        return self._in_cells.sums(self._masses)

    def in_cells(self) -> Floats | None:
        """The contents of the cells that it is smoothed over, and their variances."""
        if self._steps:
            return None
        variances = self._in_cells.sums(self._masses**2)
        gain = 1.0 if self._integrand.sampled else lattice_gain(self._fine, variances)
        return np.array([self._fine, gain * variances])

    @functools.cached_property
    def _smoothers(self) -> list[Smoother]:
        squares, cells = self._masses**2, self.in_cells()
        assert cells is not None
        some = squares[:: len(squares) // 10_000 + 1]
        entry = float(np.median(some[some > 0])) if (some > 0).any() else float(squares.max() or 1)
        return [
            Smoother(contents, variances, entry)
            for contents, variances in zip(*cells.reshape(2, -1, CELLS), strict=True)
        ]

    def _density(self, contents: Floats, points: Floats) -> Floats:
        """From a row for each cell. It is 0 between the pieces."""
        found, start = np.zeros((len(points), contents.shape[1])), 0
        for number, edges in enumerate(self._cells):
            own, start = contents[start : start + len(edges) - 1] / np.diff(edges)[:, None], start + len(edges) - 1
            inside = (edges[0] <= points) & (points <= edges[-1])
            if self._steps:
                found[inside] = own[np.searchsorted(edges[1:-1], points[inside], "right")]
            else:
                found[inside] = self._smoothers[number](own, (points[inside] - edges[0]) / (edges[-1] - edges[0]))
        return found

    def at(self, points: Floats) -> Floats:
        heights = self._density(self._fine[:, None], points)[:, 0]
        # A spline may dip below zero beside an edge.
        return heights if (self._fine < 0).any() else np.maximum(heights, 0)

    def slopes_at(self, points: Floats) -> Floats:
        sums = []
        for columns, slopes in self._integrand.sample_slopes(4 * _SAMPLE_POINTS):
            binned = Binned(self._integrand.fitted.at(self._axis, columns).astype(float), self._cells)
            sums.append([binned.sums(each) for each in slopes.T])
        return self._density(np.sum(sums, axis=0).T, points)


Curve = LineCurve | GridCurve | SampleCurve
