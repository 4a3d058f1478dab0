"""A costly smooth function as polynomials on panels, which are halved until they follow it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fitgraph._typing import Floats

_NODES = chebyshev.chebpts2(13)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_MAX_DEPTH = 24
# Below this share of the mean height, errors count as if the function were that large.
_FLOOR = 1e-3


def nodes_of(lows: Floats, highs: Floats) -> Floats:
    """A row for each panel. The outer ones lie just inside, since a shape may jump or diverge at an edge."""
    return lows[:, None] + (highs - lows)[:, None] * (1 + _NODES * (1 - 1e-9)) / 2


class Interpolant:
    """`heights` are those at `nodes_of` the panels, and may have further axes."""

    def __init__(self, edges: Floats, heights: Floats) -> None:
        self.edges, self._coefficients = edges, np.tensordot(_TO_COEFFICIENTS, heights, (1, 1))

    @classmethod
    def adapted(cls, function: Callable[[Floats], Floats], edges: Floats, tolerance: float, most: int) -> Interpolant:
        """With at most `most` panels, of which the worst are halved first."""
        heights: Floats = np.empty((0, len(_NODES)))
        lows, highs = edges[:0], edges[:0]
        new_lows, new_highs = edges[:-1], edges[1:]
        for _ in range(_MAX_DEPTH):
            new = function(nodes_of(new_lows, new_highs).ravel()).reshape(len(new_lows), -1)
            lows, highs, heights = np.append(lows, new_lows), np.append(highs, new_highs), np.vstack([heights, new])
            order, widths = np.argsort(lows), highs - lows
            found = cls(np.append(lows[order], edges[-1]), heights[order])
            errors, sizes = abs(heights @ _TO_COEFFICIENTS[-2:].T).sum(axis=1), np.median(abs(heights), axis=1)
            allowed = tolerance * (sizes + _FLOOR * (sizes @ widths) / widths.sum())
            # A step is followed only until its panel holds nothing that matters.
            split = np.flatnonzero((errors > allowed) & (errors * widths > _FLOOR * tolerance * (sizes @ widths)))
            split = split[np.argsort(-(errors * widths)[split])][: max(most - len(lows), 0)]
            if not len(split):
                break
            middles = (lows + highs)[split] / 2
            new_lows, new_highs = np.append(lows[split], middles), np.append(middles, highs[split])
            lows, highs, heights = (np.delete(each, split, axis=0) for each in (lows, highs, heights))
        return found

    def nodes(self) -> Floats:
        return nodes_of(self.edges[:-1], self.edges[1:])

    def _located(self, points: Floats) -> tuple[NDArray[np.intp], Floats]:
        panel = np.searchsorted(self.edges[1:-1], points, "right")
        return panel, 2 * (points - self.edges[panel]) / np.diff(self.edges)[panel] - 1

    def at(self, points: Floats) -> Floats:
        panel, place = self._located(points)
        basis = chebyshev.chebvander(place, len(_NODES) - 1).astype(float)
        return np.einsum("pk,kp...->p...", basis, self._coefficients[:, panel])  # type: ignore[no-any-return]

    def between(self, lows: Floats, highs: Floats) -> Floats:
        """The integrals, summed piece by piece so that a far tail is not lost in rounding."""
        points = np.union1d(self.edges, np.append(lows, highs))
        (panel, start), primitive = self._located(points[:-1]), chebyshev.chebint(self._coefficients)
        halves = np.diff(self.edges)[panel] / 2
        ends = chebyshev.chebval(np.array([start, start + np.diff(points) / halves]), primitive[:, panel], tensor=False)
        areas = halves * (ends[1] - ends[0])
        return np.array([areas[i:j].sum() for i, j in zip(*points.searchsorted([lows, highs]), strict=True)])
