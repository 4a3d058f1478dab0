"""The integral of a shape over each bin of a histogram."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import (
    broadcast_to,
    element,
    gather,
    max_along,
    segment_sum,
    stack,
    sum_along,
    window,
    zeros,
)
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.log_scale import FAR, Scaled
from fitgraph.model.integration.adaptive import Grid, Integral, in_tolerances
from fitgraph.model.integration.breakpoints import Breakpoint
from fitgraph.model.integration.gauss_legendre import check_weights
from fitgraph.model.observable_leaves import POINTS

# A small bin may be less accurate than the total by this factor.
_LENIENCY = 1e4
_UNDERFLOW, _FAR_TOLERANCE = 1e-250, 1e-3


class BinIntegrals(Integral):
    """The leaf has two rows, the factors and the shifts of the areas, so that those in far tails do not underflow."""

    def __init__(self, shape: Node, edges: Floats, name: str) -> None:
        super().__init__(shape, edges[0], edges[-1], name, extrapolates=True)
        self._edges, self._result = edges, (2, len(edges) - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return BinIntegrals, (self.shape, self._edges, self.name)

    def areas(self) -> Scaled:
        return Scaled(element(self.leaf(), 0, -2), ops.stop_gradient(element(self.leaf(), 1, -2)))

    def _find_breakpoints(self, values: Mapping[str, float]) -> list[Breakpoint]:
        """A bin's edge must stay where it is, so nothing that lies on one is followed."""
        apart = 1e-13 * max(abs(self.low), abs(self.high))
        marks = [mark for mark in super()._find_breakpoints(values) if abs(self._edges - mark.position).min() > apart]
        marks += [Breakpoint(edge, None, True) for edge in self._edges[1:-1].tolist()]
        return sorted(marks, key=lambda mark: mark.position)

    def _bins_of(self, lows: Floats) -> Any:
        return np.searchsorted(self._edges[1:-1], lows, "right")

    def _total(self, lows: Floats, areas: Floats) -> Floats:
        return np.outer([1.0, 0.0], np.bincount(self._bins_of(lows), areas))

    def _scales(self, lows: Floats, highs: Floats, areas: Floats, size: Any) -> Any:
        """The logarithm of a bin's area counts, however small. Where that underflows, wide panels are always split."""
        bins = self._bins_of(lows)
        own = np.bincount(bins, abs(areas))[bins]
        is_wide = highs - lows > (self.high - self.low) / 200
        return np.where(own > _UNDERFLOW, np.minimum(size, _LENIENCY * own), np.where(is_wide, -size, size))

    def _size(self, grid: Grid) -> Any:
        return np.minimum(np.sum(abs(grid.integral)), _LENIENCY * abs(grid.integral[0]) + _UNDERFLOW)

    def _again(self, grid: Grid, values: Mapping[str, float]) -> Any:
        factors, shifts = super()._again(grid, values)
        return np.outer([1.0, 0.0], factors * np.exp(shifts))

    def on(self, grid: Grid) -> tuple[Node, Node]:
        (points, weights), count = self._rule(grid), len(self._edges) - 1
        bins = table(np.repeat(self._bins_of(grid.edges[:-1]), grid.points.shape[1]), points.shape)
        areas, error = self._areas(grid, weights, substitute([self.shape], {POINTS: points})[0])
        error, shifts = in_tolerances(error, sum_along(areas), grid), zeros((count,))
        factor, exponent = log_sum_exp.factorised(self.shape)
        if exponent:
            # A bin with next to no area is in a tail, where the exponent is largest at one of its edges.
            (at_edges,) = substitute([broadcast_to(exponent, POINTS.shape)], {POINTS: table(self._edges)})
            largest = ops.maximum(window(at_edges, 0, count), window(at_edges, 1, count + 1))
            is_far = (ops.absolute(segment_sum(areas, bins, count)) < math.exp(-FAR)) & (largest > -math.inf)
            shifts = ops.stop_gradient(ops.where(is_far & (largest < -FAR), largest, 0))
            factor, exponent = substitute([factor, exponent], {POINTS: points})
            heights = factor * ops.exp(exponent - gather(shifts, bins))
            areas = self._areas(grid, weights, heights)[0]
            # The error of the total says nothing of such a bin.
            checks = table(check_weights(grid.edges).ravel(), points.shape)
            own = ops.absolute(segment_sum(checks * heights, bins, count) / segment_sum(areas, bins, count))
            error = ops.maximum(error, max_along(ops.where(is_far & (own > 0), own, 0)) * (1 / _FAR_TOLERANCE))
        return stack([segment_sum(areas, bins, count), shifts], -2), error
