"""Piecewise polynomials, looked up in tables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import gather
from fitgraph.model.pdf.arguments import is_endless
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.captured import Datum


def horner(x: Any, coefficients: Sequence[Any]) -> Any:
    """The polynomial with these coefficients, the lowest power first."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


class Ends(NamedTuple):
    """Both ends of each piece, within [low, high], as arrays. `signs` is -1 at a lower end and 1 at an upper one."""

    low: Any
    high: Any
    places: Any
    signs: Any
    middles: Any
    origins: Any
    rows: list[Any]


class Pieces:
    """`rows[k][i]` multiplies (x - edges[i])ᵏ up to the next edge. Beyond the edges it has the two values `outside`.

    The rows may be traced. In the tables, the stretches below and above the edges count as pieces too.
    """

    def __init__(self, edges: Floats, rows: Sequence[Any], outside: tuple[Any, Any] = (0.0, 0.0)) -> None:
        # The last edge belongs to the last piece, as in np.histogram.
        self._breaks = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
        self._origins = np.append(edges[0], edges)
        below, above, zero = (np.reshape(each, 1) for each in (*outside, 0.0))
        self._rows = [np.concatenate([zero, row, zero] if k else [below, row, above]) for k, row in enumerate(rows)]
        areas = self._area(np.diff(edges), rows)
        self._before = np.concatenate([zero, zero, np.cumsum(areas)])
        after = np.cumsum(areas[::-1])[::-1]
        self._after = np.concatenate([after[:1], after, zero])

    @staticmethod
    def _area(offset: Any, coefficients: Sequence[Any]) -> Any:
        return offset * horner(offset, [each / (k + 1) for k, each in enumerate(coefficients)])

    def _index(self, x: Any) -> Any:
        return np.searchsorted(Array(lift(self._breaks)), x, "right")

    def _entry(self, row: Any, index: Array) -> Any:
        return Array(gather(lift(row), index.node))

    def _local(self, x: Any, index: Array) -> tuple[Any, list[Any]]:
        return x - self._entry(self._origins, index), [self._entry(row, index) for row in self._rows]

    def at(self, x: Any) -> Any:
        return horner(*self._local(x, self._index(x)))

    def integral(self, low: Any, high: Any) -> Any:
        first, last = self._index(low), self._index(high)
        before, after = ([self._entry(sums, i) for i in (first, last)] for sums in (self._before, self._after))
        # From the end with less area, so that a far tail does not cancel.
        whole = np.where(before[1] < after[0], before[1] - before[0], after[0] - after[1])
        return whole + (self._area_to(high, last) - self._area_to(low, first))

    def _area_to(self, x: Any, index: Array) -> Any:
        """From the start of its piece."""
        offset, coefficients = self._local(x, index)
        return np.where(coefficients[0] == 0, 0.0, x) if is_endless(x) else self._area(offset, coefficients)

    @property
    def least_width(self) -> float:
        """Infinite for steps, which have no slopes to lose digits in."""
        return float(np.diff(self._origins[1:]).min()) if len(self._rows) > 1 else np.inf

    def ends(self, low: Any, high: Any, x: Observable) -> Ends:
        """Of the pieces that reach into the range of `x`."""
        edges = np.array([-np.inf, *self._origins[1:], np.inf])
        kept = np.flatnonzero((edges[:-1] < x.high) & (edges[1:] > x.low))
        index, starts, stops = Array(lift(np.tile(kept, 2))), edges[kept], edges[kept + 1]
        places, others = (
            np.clip(Array(lift(np.append(*each))), low, high) for each in ((starts, stops), (stops, starts))
        )
        signs, rows = Array(lift(np.repeat([-1.0, 1.0], len(kept)))), [self._entry(row, index) for row in self._rows]
        return Ends(low, high, places, signs, (places + others) / 2, self._entry(self._origins, index), rows)


class Blend(Pieces):
    """`matrices[k] @ weights` are the rows, and the first and last weights are the values outside.

    Each event looks up plain numbers only. With few weights, that makes a Hessian several times as fast.
    """

    def __init__(self, edges: Floats, matrices: Floats, weights: list[Array]) -> None:
        vector: Any = np.stack(weights)
        super().__init__(edges, [matrix @ vector for matrix in matrices], (weights[0], weights[-1]))
        units = np.eye(len(weights))
        self._weights = weights
        self._bases = [Pieces(edges, list(matrices @ unit), (unit[0], unit[-1]))._rows for unit in units]

    def at(self, x: Any) -> Any:
        index = self._index(x)
        offset = x - self._entry(self._origins, index)
        bases = (horner(offset, [self._entry(row, index) for row in rows]) for rows in self._bases)
        return sum(map(operator.mul, self._weights, bases))


class EvenPieces(Pieces):
    """Pieces of one width, with plain numbers. They need no search, and another number of them compiles nothing."""

    def _index(self, x: Any) -> Any:
        low, high, count = (Datum(each) for each in (self._origins[0], self._origins[-1], len(self._origins) - 2))
        place = (x - low) * (count / (high - low))
        return np.where(x >= low, np.where(x <= high, np.minimum(place + 1, count), count + 1), 0.0).astype(int)

    def _entry(self, row: Any, index: Array) -> Any:
        return Array(gather(table(row, (Dim(object()),)), index.node))
