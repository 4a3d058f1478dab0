"""Quasi-Monte Carlo points, and the map that puts them where an integrand is large."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.model.integration.gauss_legendre import gauss_legendre
from fitgraph.model.ranges import Interval

# A rank-1 lattice, chosen component by component to have a small worst-case error at each of 2**8 to 2**18 points.
_GENERATOR = (1, 315159, 1740225, 545875, 800723, 1579569, 2009931, 1407495, 1181569, 2088507)
_GOLDEN = 0.6180339887498949
_CELLS = 32
# An integrand whose peak is within this factor of its mean gains less from a map than it loses in smoothness.
_NEARLY_FLAT = 3.0


def lattice(count: int, dimension: int, seed: int) -> Floats:
    """One coordinate of `count` points, a power of 2. It has one in each of as many equal parts of (0, 1)."""
    step = _GENERATOR[dimension] if dimension < len(_GENERATOR) else pow(_GENERATOR[2], dimension, 1 << 32)
    # The shift differs with the size of the seed, so that two levels make independent errors.
    shift = int(count * ((dimension * _GOLDEN * seed.bit_length()) % 1))
    return (((np.arange(count) * step + shift) & (count - 1)) + 0.5) / count


class Proposal:
    """A smooth map from (0, 1) to some intervals, which gives each of its cells the same share of the points.

    `knots` are the edges of the cells, as distances along the intervals laid end to end.
    """

    def __init__(self, intervals: Sequence[Interval], knots: Floats | None = None) -> None:
        self.intervals = intervals
        self._lows, highs = np.transpose(intervals)
        self._starts = np.append(0, np.cumsum(highs - self._lows))
        self._knots = np.linspace(0, self._starts[-1], _CELLS + 1) if knots is None else knots

    def following(self, places: Floats, masses: Floats) -> Proposal:
        """One that follows these weighted points. Every stretch keeps a share, in case they have missed something."""
        index = np.clip(np.searchsorted(self._lows, places, "right") - 1, 0, None)
        distances, length = places - self._lows[index] + self._starts[index], self._starts[-1]
        order = np.argsort(distances)
        shares = np.cumsum(masses[order])
        if not len(places) or not 0 < shares[-1] < np.inf:
            return self
        distances = np.concatenate([[0], distances[order], [length]])
        shares = np.concatenate([[0], (shares - masses[order] / 2) / shares[-1], [1]])
        knots = np.interp(np.linspace(0, 1, _CELLS + 1), 0.8 * shares + 0.2 * distances / length, distances)
        return Proposal(self.intervals, knots if np.diff(knots).min() * _CELLS * _NEARLY_FLAT < length else None)

    def __call__(self, uniform: Floats) -> tuple[Floats, Floats]:
        """The points, and the width that each stands for if their shares add up to 1."""
        # The tent makes the integrand periodic, which a lattice needs. The offset keeps its two halves apart.
        place = _CELLS * (1 - abs(2 * (uniform + 0.25 / len(uniform)) - 1))
        cell = np.minimum(place.astype(np.intp), _CELLS - 1)
        # A monotone cubic, since a width that jumps between cells would spoil the lattice's convergence.
        widths, t = np.diff(self._knots), place - cell
        sums = widths[1:] + widths[:-1]
        slopes = np.concatenate([widths[:1], 2 * widths[1:] * widths[:-1] / np.where(sums > 0, sums, 1), widths[-1:]])
        a, b = slopes[:-1][cell], (3 * widths - 2 * slopes[:-1] - slopes[1:])[cell]
        c = (slopes[:-1] + slopes[1:] - 2 * widths)[cell]
        return self._placed(self._knots[cell] + t * (a + t * (b + t * c))), _CELLS * (a + t * (2 * b + 3 * t * c))

    def marks(self, step: int = 1) -> Floats:
        """Every so many edges of the cells."""
        return self._placed(self._knots[::step])

    def quadrature(self, panels: int) -> tuple[Floats, Floats]:
        """Gauss-Legendre points and weights, for an integral over this observable alone."""
        edges = np.interp(np.linspace(0, _CELLS, panels + 1), np.arange(_CELLS + 1), self._knots)
        points, weights = gauss_legendre(np.union1d(edges, self._starts))
        return self._placed(points), weights

    def _placed(self, distances: Floats) -> Floats:
        index = np.searchsorted(self._starts[1:-1], distances, "right")
        return self._lows[index] + (distances - self._starts[index])  # type: ignore[no-any-return]
