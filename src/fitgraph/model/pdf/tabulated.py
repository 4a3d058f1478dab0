"""Densities given by a table: histograms, splines and kernel estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.polynomial import hermite_e

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.model.data.histogram import axis_edges, refuse_profile
from fitgraph.model.data.unbinned import events_from
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.pdf.arguments import contents, increasing
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import Blend, EvenPieces, Pieces
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable, Value, number
from fitgraph.tracing.array import Array

# A kernel estimate is tabulated in cells of this many to a bandwidth, as polynomials of this degree.
_CELLS_PER_BANDWIDTH = 8
_DEGREE = 8
_MAX_BANDWIDTHS = 50_000
# In bandwidths. Further out a Gaussian underflows.
_REACH = 37
# With more knots than this, a spline looks up its coefficients in place of adding a term for each height.
_MAX_BLENDED = 12


class _Tabulated(Pdf):
    def _tabulate(self) -> Pieces:
        raise NotImplementedError

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pieces = self._tabulate()

    def shape(self, x: Array) -> Any:
        return self._pieces.at(x)

    def integral(self, low: Value, high: Value) -> Any:
        return self._pieces.integral(low, high)


def _vector(values: Floats | list[Array]) -> Any:
    return np.stack(values) if isinstance(values, list) else values


class Histogram(_Tabulated):
    """Each count spread evenly over its bin, and 0 outside the edges.

    Without `edges`, `counts` is the pair that np.histogram returns, or a histogram of hist, boost-histogram or uproot.
    """

    x: Observable
    counts: Any
    edges: Any = None

    _advice_when_negative: ClassVar[str] = "Give the counts a lower bound of 0."

    def __post_init__(self) -> None:
        counts, edges = _counts_and_edges(self.counts) if self.edges is None else (self.counts, self.edges)
        self.counts = contents(counts, "The counts of Histogram")
        self.edges = increasing(edges, "The edges of Histogram")
        if len(self.edges) != len(self.counts) + 1:
            raise InputError(
                f"Histogram needs one more edge than counts, but has {len(self.edges)} edges and "
                f"{len(self.counts)} counts."
            )
        super().__post_init__()

    def _tabulate(self) -> Pieces:
        return Pieces(self.edges, [_vector(self.counts) / np.diff(self.edges)])


def _counts_and_edges(histogram: Any) -> tuple[Any, Any]:
    if isinstance(histogram, tuple) and len(histogram) == 2 and all(hasattr(each, "__iter__") for each in histogram):
        return histogram
    if not (hasattr(histogram, "axes") and callable(getattr(histogram, "values", None))):
        raise InputError("Histogram needs edges, unless it is given the result of np.histogram or a histogram object.")
    refuse_profile(histogram, "The histogram")
    axis, *others = histogram.axes
    if others:
        raise InputError(f"Histogram needs a histogram with one axis, not {len(others) + 1}.")
    if (edges := axis_edges(axis)) is None:
        raise InputError("Histogram needs an axis with edges, not one of categories.")
    return histogram.values(), edges


class Spline(_Tabulated):
    """The curve through `heights` at `knots`, which is constant beyond the first and the last.

    It is a cubic with not-a-knot ends, as in RooSpline, or straight lines if `order` is 1.
    """

    x: Observable
    knots: Any
    heights: Any
    _: KW_ONLY
    order: int = 3

    _advice_when_negative: ClassVar[str] = (
        "Give the heights a lower bound of 0. A cubic can still dip below them: add knots there, or use order=1."
    )

    def __post_init__(self) -> None:
        self.knots = increasing(self.knots, "The knots of Spline")
        self.heights = contents(self.heights, "The heights of Spline")
        if len(self.knots) != len(self.heights):
            raise InputError(
                f"Spline needs a height for each knot, but has {len(self.knots)} knots and {len(self.heights)} heights."
            )
        if not isinstance(self.order, int | np.integer) or self.order not in (1, 3):
            raise InputError(f"The order of Spline must be 1 or 3, not {self.order!r}.")
        super().__post_init__()

    def _tabulate(self) -> Pieces:
        knots, heights = self.knots, self.heights
        if not isinstance(heights, list):
            return Pieces(knots, list(self._rows(heights)), (heights[0], heights[-1]))
        # The coefficients are linear in the heights.
        matrices = self._rows(np.eye(len(knots)))
        if len(knots) <= _MAX_BLENDED:
            return Blend(knots, matrices, heights)
        return Pieces(knots, [matrix @ _vector(heights) for matrix in matrices], (heights[0], heights[-1]))

    def _closed_forms(self, heights: Node) -> Sequence[ClosedForm]:
        return [ClosedForm(self.x.name, (heights,), self.integral, self._pieces)]

    def _rows(self, heights: Floats) -> Any:
        from scipy.interpolate import CubicSpline

        if self.order == 3:
            return CubicSpline(self.knots, heights).c[::-1]
        return np.array([heights[:-1], (np.diff(heights.T) / np.diff(self.knots)).T])


class KernelDensity(_Tabulated):
    """A Gaussian of standard deviation `bandwidth` at each event in the range. It is tabulated once.

    The default bandwidth is Silverman's. `mirror` reflects the events in the "low" end of the range, the "high" end
    or "both", for a density that does not fall to 0 there.
    """

    _advice_when_negative: ClassVar[str] = "Negative weights outweigh the others there. Use a larger bandwidth."

    def __init__(
        self,
        x: Observable,
        data: Any,
        bandwidth: float | None = None,
        *,
        weights: Any = None,
        mirror: Literal["low", "high", "both"] | None = None,
        name: str = "",
    ) -> None:
        if not isinstance(x, Observable):
            raise InputError(f"The 'x' of KernelDensity must be an Observable, not {x!r}.")
        require_finite(x, "The table of KernelDensity")
        ends = {None: [], "low": [x.low], "high": [x.high], "both": [x.low, x.high]}
        if not isinstance(mirror, str | None) or mirror not in ends:
            raise InputError(f"The 'mirror' of KernelDensity must be 'low', 'high', 'both' or None, not {mirror!r}.")
        events = events_from(data, [x], weights)
        points = events.columns[x.name]
        shares = (np.ones(len(points)) if events.weights is None else events.weights) / events.total
        self.name, self.x = name, x
        self.bandwidth = _checked_bandwidth(_silverman(points, shares) if bandwidth is None else bandwidth, x)
        images = [points, *(2 * end - points for end in ends[mirror])]
        self._pieces = _sum_of_kernels(x, np.concatenate(images), np.tile(shares, len(images)), self.bandwidth)
        self.__post_init__()

    def _tabulate(self) -> Pieces:
        return self._pieces


def _silverman(points: Floats, shares: Floats) -> float:
    """σ·(4 / 3n)^(1/5), for the effective number of events."""
    inverse_count, spread = shares @ shares, shares @ (points - shares @ points) ** 2
    if not (spread > 0 and inverse_count < 1 and np.ptp(points) > 0):
        raise InputError("The events of KernelDensity have no spread to choose a bandwidth from. Give bandwidth=.")
    return float(math.sqrt(spread / (1 - inverse_count)) * (4 / 3 * inverse_count) ** 0.2)


def _checked_bandwidth(given: Any, x: Observable) -> float:
    bandwidth = number(given, "The bandwidth of KernelDensity")
    if not 0 < bandwidth < math.inf:
        raise InputError(f"The bandwidth of KernelDensity must be positive and finite, not {bandwidth:g}.")
    if x.high - x.low > _MAX_BANDWIDTHS * bandwidth:
        raise InputError(
            f"The bandwidth of KernelDensity ({bandwidth:g}) is too small to tabulate: the range of '{x.name}' is more "
            f"than {_MAX_BANDWIDTHS:,} times as wide. Narrow the range, or give a larger bandwidth."
        )
    return bandwidth


def _sum_of_kernels(x: Observable, points: Floats, shares: Floats, bandwidth: float) -> Pieces:
    """A fast Gauss transform: moments of the events in each cell, convolved with the derivatives of the kernel.

    The convolutions are direct, since a Fourier transform would leave noise of either sign in the tails.
    """
    count = math.ceil((x.high - x.low) / bandwidth * _CELLS_PER_BANDWIDTH)
    width = (x.high - x.low) / count
    step = width / bandwidth
    # Mirror images lie at most one range outside.
    reach = min(math.ceil(_REACH / step), 2 * count + 1)
    places = (points - x.low) / width + reach
    kept = (places >= 0) & (places < count + 2 * reach)
    cells, terms = places[kept].astype(np.intp), shares[kept]
    offsets, moments = (places[kept] - cells - 0.5) * step, []
    for m in range(_DEGREE + 1):
        moments.append(np.bincount(cells, terms, count + 2 * reach))
        terms = terms * offsets / (m + 1)
    # Derivative number n of exp(-t²/2) is (-1)ⁿ·Heₙ(t)·exp(-t²/2).
    t = np.arange(-reach, reach + 1) * step
    kernels = hermite_e.hermevander(t, 2 * _DEGREE).T * np.exp(-0.5 * t * t)
    rows = np.zeros((_DEGREE + 1, count))
    for k in range(_DEGREE + 1):
        derivative = (-1) ** k * sum(np.convolve(each, kernels[k + m], "valid") for m, each in enumerate(moments))
        # A term of Taylor's series about the middle of each cell, in powers of the distance from its low edge.
        for j in range(k + 1):
            rows[j] += derivative * ((-step / 2) ** (k - j) / bandwidth**j / math.factorial(j) / math.factorial(k - j))
    return EvenPieces(np.linspace(x.low, x.high, count + 1), list(rows))
