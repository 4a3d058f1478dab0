"""A table over several observables as a shape, whose integrals, marginals and upper bounds need no quadrature."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, added
from fitgraph.model.density.density import Density
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.integration.cells import Edges, bin_indices
from fitgraph.model.observable_leaves import column
from fitgraph.model.pdf.tensor_spline import TensorSpline
from fitgraph.model.ranges import Region, intervals_of, is_within
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array, lift


class Motion(NamedTuple):
    """What the table has at u appears at about + scale·(u - about) + shift."""

    shift: Any = None
    scale: Any = None
    about: Any = None

    def in_table(self, x: Any) -> Any:
        x = x if self.shift is None else x - self.shift
        if self.scale is None:
            return x
        return self.about + (x - self.about) * np.where(self.scale > 0, 1 / self.scale, math.nan)

    def from_table(self, u: Any) -> Any:
        x = u if self.scale is None else self.about + (u - self.about) * self.scale
        return x if self.shift is None else x + self.shift

    def stretched(self, area: Any) -> Any:
        return area if self.scale is None else area * self.scale

    def then(self, other: Motion) -> Motion:
        """This motion followed by another, which has a scale."""
        fixed = self.in_table(other.about)
        return Motion(other.from_table(other.about) - fixed, self.stretched(other.scale), fixed)


@dataclass(frozen=True, eq=False)
class BoxTable:
    """A discrete observable has one step of the spline for each of its values."""

    observables: tuple[Observable, ...]
    spline: TensorSpline
    motions: Sequence[Motion]

    def heights(self) -> Node:
        pairs = zip(self.observables, self.motions, strict=True)
        return lift(self.spline.at(*(motion.in_table(Array(column(x))) for x, motion in pairs)))

    def integral(self, region: Region) -> Node:
        return lift(np.sum(self.spline.contracted([self._row(axis, region) for axis in range(len(self.motions))])))

    def marginal(self, x: Observable, region: Region) -> Node:
        """A function of the column of `x`, integrated over the other observables."""
        own = [each.name for each in self.observables].index(x.name)
        rows = [None if axis == own else self._row(axis, region) for axis in range(len(self.motions))]
        line = TensorSpline([self.spline.bases[own]], np.ravel(self.spline.contracted(rows)))
        return lift(line.at(self.motions[own].in_table(Array(column(x)))))

    def bin_areas(self, edges: Edges) -> Node:
        """Flat, with the last of `edges` running fastest."""
        matrices, names = [], [x.name for x in self.observables]
        for axis, x in enumerate(self.observables):
            if x.values:
                bins = bin_indices({x.name: np.array(x.values)}, {x.name: edges[x.name]})
                matrices.append(1.0 * (bins == np.arange(len(edges[x.name]) - 1)[:, None]))
            else:
                matrices.append(self._areas(axis, edges[x.name]))
        return lift(np.ravel(np.transpose(self.spline.contracted(matrices), list(map(names.index, edges)))))

    def _areas(self, axis: int, edges: Floats) -> Any:
        motion = self.motions[axis]
        return motion.stretched(self.spline.bases[axis].areas(motion.in_table(edges)))

    def _row(self, axis: int, region: Region) -> Any:
        x = self.observables[axis]
        if x.values:
            return 1.0 * is_within(np.array(x.values), intervals_of(x, region))[None]
        return sum(self._areas(axis, np.array(interval, float)) for interval in intervals_of(x, region))

    def staircase(self, values: Mapping[str, float]) -> tuple[list[Floats], Floats]:
        """The edges or the discrete values along each axis, and a height that the shape stays under in each cell."""

        def number(value: Any) -> Any:
            return evaluate(with_values([value.node], values), {})[0] if isinstance(value, Array) else value

        roof, points = np.maximum(number(self.spline.coefficients), 0), []
        for axis, (x, basis) in enumerate(zip(self.observables, self.spline.bases, strict=True)):
            if x.values:
                points.append(np.array(x.values))
                continue
            motion, breaks = Motion(*map(number, self.motions[axis])), basis.breaks
            edges = np.unique(
                np.clip([x.low, *motion.from_table(np.append(breaks, basis.support)), x.high], x.low, x.high)
            )
            middles = motion.in_table((edges[:-1] + edges[1:]) / 2)
            # The functions that overlap in a cell add up to 1, so the shape is at most their largest coefficient.
            first, overlap = np.searchsorted(breaks[1:-1], middles), roof.shape[axis] - len(breaks) + 2
            highest = roof.take(first, axis)
            for offset in range(1, overlap):
                highest = np.maximum(highest, roof.take(first + offset, axis))
            roof = highest * is_within(middles, [basis.support]).reshape(-1, *[1] * (roof.ndim - axis - 1))
            points.append(edges)
        return points, roof


def tabulated_marginal(density: Density, x: Observable, region: Region) -> Node | None:
    """None unless each part of the density is such a table."""
    terms = []
    for weight, shape in density.parts:
        if not isinstance(shape, Shape) or not shape.box_table:
            return None
        terms.append(weight * shape.box_table.marginal(x, region) / shape.norm)
    return added(terms)
