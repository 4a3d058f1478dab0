"""The largest exponent of a shape in a box, which a quadrature takes out so that nothing underflows or overflows."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.structural import broadcast_to
from fitgraph.model.density.log_scale import FAR
from fitgraph.model.integration.adaptive import GridConstant
from fitgraph.model.integration.infinite import scan
from fitgraph.model.observable_leaves import POINTS, column
from fitgraph.model.ranges import Side, is_infinite

_PROBES_BY_AXES = {1: 129, 2: 33, 3: 9, 4: 7}
_MAX_ZOOMS = 12


class LargestExponent(GridConstant):
    """Of `factor` × exp(`exponent`), or 0 if that is of ordinary size."""

    def __init__(self, factor: Node, exponent: Node, sides: Sequence[Side], name: str) -> None:
        super().__init__(broadcast_to(ops.where(factor > 0, exponent, -math.inf), POINTS.shape), name)
        self._arguments, self._sides = (factor, exponent, sides, name), sides
        columns = [column(side.observable) for side in sides]
        self._evaluate = Evaluator(strip_markers([self.shape]), [*columns, *self._leaves])

    def __reduce__(self) -> tuple[Any, ...]:
        return LargestExponent, self._arguments

    def _value(self, values: Mapping[str, float], level: int) -> float:
        """A narrow peak lies between the first probes, so they close in on the highest."""
        count, numbers = _PROBES_BY_AXES.get(len(self._sides), 3), self._numbers(values)
        sides = [self._near_area(side, numbers) if is_infinite(side.low, side.high) else side for side in self._sides]
        axes = [np.linspace(low, high, count) if listed is None else listed for _, low, high, listed in sides]
        largest = -math.inf
        for _ in range(_MAX_ZOOMS):
            mesh = np.meshgrid(*axes, indexing="ij")
            (exponents,) = self._evaluate([*(each.ravel() for each in mesh), *numbers])
            exponents = np.where(exponents < math.inf, exponents, -math.inf)
            before, largest = largest, float(exponents.max(initial=-math.inf))
            if abs(largest) < FAR or not largest > before + 1:
                break
            place = np.unravel_index(exponents.argmax(), mesh[0].shape)
            axes = [
                np.linspace(axis[max(i - 1, 0)], axis[min(i + 1, count - 1)], count) if side.values is None else axis
                for axis, i, side in zip(axes, map(int, place), self._sides, strict=True)
            ]
        return largest if FAR <= abs(largest) < math.inf else 0.0

    def _near_area(self, side: Side, numbers: list[Any]) -> Side:
        """The part of an infinite line that has most area. Elsewhere the factor may cancel a far larger exponent."""
        points = scan(side.low, side.high, 8)
        with np.errstate(all="ignore"):
            sizes = self._logarithm([points[1:-1], *numbers])[0] + np.log(points[2:] - points[:-2])
        best = int(np.where(sizes < math.inf, sizes, -math.inf).argmax())
        return side._replace(low=points[best], high=points[best + 2])

    @functools.cached_property
    def _logarithm(self) -> Evaluator:
        (side,), factor = self._sides, self._arguments[0]
        return Evaluator(strip_markers([self.shape + ops.log(factor)]), [column(side.observable), *self._leaves])
