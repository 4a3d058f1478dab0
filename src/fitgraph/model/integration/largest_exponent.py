"""The largest exponent of a shape in a box, which a quadrature takes out so that nothing underflows or overflows."""

from __future__ import annotations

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
from fitgraph.model.observable_leaves import POINTS, column
from fitgraph.model.ranges import Side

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
        axes = [np.linspace(low, high, count) if listed is None else listed for _, low, high, listed in self._sides]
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
