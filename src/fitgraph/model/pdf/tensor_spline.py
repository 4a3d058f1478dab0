"""A table over several observables: coefficients times a basis function along each axis, with exact integrals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import gather
from fitgraph.model.pdf.pieces import horner
from fitgraph.tracing.array import Array, lift


def _clipped(x: Any, low: Any, high: Any) -> Any:
    """On an end it has the derivative from above, so that neighbouring pieces never both count."""
    return np.where(x < low, low, np.where(x >= high, high, x))


def _entry(row: Any, index: Array) -> Array:
    return Array(gather(lift(row) if isinstance(row, Array) else table(row, (Dim(object()),)), index.node))


class Basis:
    """Functions that vary from `knots[0]` to `knots[-1]`, are constant from there to `support`, and 0 beyond that."""

    def __init__(self, knots: Floats, support: tuple[float, float] = (-math.inf, math.inf)) -> None:
        self.knots, self.support = knots, support

    @property
    def breaks(self) -> Floats:
        """The edges of the cells, in each of which the functions are polynomials."""
        return self.knots

    def local(self, x: Array) -> tuple[Array, list[Any]]:
        """The number of the first function that is not 0 at x, and the heights of it and of the next ones."""
        raise NotImplementedError

    def _areas_up_to(self, x: Any) -> Any:
        """For a column of points between the knots, a row with the integral of each function, up to a constant."""
        raise NotImplementedError

    def _at_ends(self) -> Floats:
        raise NotImplementedError

    def areas(self, edges: Any) -> Any:
        """The integral of each function (columns) over each bin (rows)."""
        x, (low, high), (below, above) = _clipped(edges, *self.support)[:, None], self.knots[[0, -1]], self._at_ends()
        inner = self._areas_up_to(_clipped(x, low, high))
        outer = np.where(x < low, x - low, 0.0) * below + np.where(x >= high, x - high, 0.0) * above
        return (inner[1:] - inner[:-1]) + (outer[1:] - outer[:-1])

    def _interval(self, x: Array) -> Array:
        if len(self.knots) == 2:
            return np.zeros_like(x, int)  # type: ignore[return-value]
        return np.searchsorted(Array(lift(self.knots[1:-1])), x, "right")  # type: ignore[return-value]


def _first_and_last(size: int) -> Floats:
    return np.array([np.arange(size) == end for end in (0, size - 1)], float)


class Steps(Basis):
    """Each is 1 in one bin."""

    def local(self, x: Array) -> tuple[Array, list[Any]]:
        return self._interval(x), [1.0]

    def _areas_up_to(self, x: Any) -> Any:
        return _clipped(x, self.knots[:-1], self.knots[1:]) - self.knots[:-1]

    def _at_ends(self) -> Floats:
        return _first_and_last(len(self.knots) - 1)


class Hats(Basis):
    """Each is 1 at one knot, and falls in a straight line to 0 at those beside it."""

    def local(self, x: Array) -> tuple[Array, list[Any]]:
        index = self._interval(x)
        t = _clipped((x - _entry(self.knots, index)) * _entry(1 / np.diff(self.knots), index), 0.0, 1.0)
        return index, [1 - t, t]

    def _areas_up_to(self, x: Any) -> Any:
        knots = self.knots
        before, after = np.append(knots[0], knots[:-1]), np.append(knots[1:], knots[-1])
        rise, fall = _clipped(x, before, knots) - before, after - _clipped(x, knots, after)
        widths = np.diff(knots)
        return rise * rise * (0.5 / np.append(1, widths)) - fall * fall * (0.5 / np.append(widths, 1))

    def _at_ends(self) -> Floats:
        return _first_and_last(len(self.knots))


class BSplines(Basis):
    """Of an odd `degree`, on `cells` cells of one width. Number i peaks at `centres[i]`."""

    def __init__(self, low: float, high: float, cells: int, degree: int) -> None:
        super().__init__(np.array([low, high], float))
        self.cells, self.degree, self.step = cells, degree, float(high - low) / cells
        self.centres = float(low) + self.step * (np.arange(cells + degree) - degree // 2)
        # Row j has the powers of the place within a cell, for the function that is number j in that cell.
        self.polynomials = np.array(
            [[_power_in_piece(degree, degree - j, k) for k in range(degree + 1)] for j in range(degree + 1)]
        )

    @property
    def breaks(self) -> Floats:
        return np.linspace(self.knots[0], self.knots[1], self.cells + 1)

    def local(self, x: Array) -> tuple[Array, list[Any]]:
        place = _clipped((x - self.knots[0]) * (1 / self.step), 0.0, float(self.cells))
        index: Any = np.where(place > 0, place, 0.0).astype(int)
        index = np.minimum(index, self.cells - 1)
        t = place - index
        # The first function is a mirror image of the last, and written so it cannot round to below 0.
        first = math.prod([1 - t] * self.degree) * self.polynomials[-1, -1]
        return index, [first, *(horner(t, row) for row in self.polynomials[1:].tolist())]

    def _areas_up_to(self, x: Any) -> Any:
        order = self.degree + 1
        t = (x - self.centres) * (1 / self.step)
        # A sum of truncated powers, from the nearer end so that it does not cancel.
        inside = np.where(t < 0, t, -t) + order / 2
        terms = (
            (-1) ** k * math.comb(order, k) * np.where(inside > k, inside - k, 0.0) ** order for k in range(order // 2)
        )
        tail = sum(terms) / math.factorial(order)
        return self.step * np.where(t < 0, tail, 1 - tail)

    def _at_ends(self) -> Floats:
        heights, rest = self.polynomials[:-1, 0], np.zeros(self.cells)
        return np.array([np.append(heights, rest), np.append(rest, heights)])


def _power_in_piece(degree: int, piece: int, power: int) -> float:
    terms = ((-1) ** i * math.comb(degree + 1, i) * (piece - i) ** (degree - power) for i in range(piece + 1))
    return math.comb(degree, power) * sum(terms) / math.factorial(degree)


class TensorSpline:
    """`coefficients` has a dimension for each of `bases`, and may be traced."""

    def __init__(self, bases: Sequence[Basis], coefficients: Any) -> None:
        self.bases, self.coefficients = bases, coefficients

    def at(self, *xs: Array) -> Any:
        shape = self.coefficients.shape
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        indices, heights = zip(*(basis.local(x) for basis, x in zip(self.bases, xs, strict=True)), strict=True)
        first = sum(index * stride for index, stride in zip(indices, strides, strict=True))
        flat = np.ravel(self.coefficients)
        row = lift(flat) if isinstance(flat, Array) else table(flat, (Dim(object()),))

        def summed(axis: int, offset: int) -> Any:
            if axis == len(shape):
                return Array(gather(row, lift(first + offset)))
            return sum(each * summed(axis + 1, offset + k * strides[axis]) for k, each in enumerate(heights[axis]))

        total = summed(0, 0)
        for (low, high), x in zip((basis.support for basis in self.bases), xs, strict=True):
            total = total if low == -math.inf else np.where(x < low, 0.0, total)
            total = total if high == math.inf else np.where(x > high, 0.0, total)
        return total

    def contracted(self, matrices: Sequence[Any]) -> Any:
        """With each axis of the coefficients multiplied by its matrix, if it has one. Plain numbers go first."""
        result, axes = self.coefficients, [axis for axis, each in enumerate(matrices) if each is not None]
        for axis in sorted(axes, key=lambda axis: isinstance(matrices[axis], Array)):
            moved = np.moveaxis(result, axis, 0)
            product = matrices[axis] @ np.reshape(moved, (len(moved), -1))
            result = np.moveaxis(np.reshape(product, (-1, *moved.shape[1:])), 0, axis)
        return result
