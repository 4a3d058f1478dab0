"""A density from heights at knots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.pdf.arguments import contents, increasing
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import Blend, Pieces
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array

# With more knots than this, a spline looks up its coefficients in place of adding a term for each height.
_MAX_BLENDED = 12


def _vector(values: Floats | list[Array]) -> Any:
    return np.stack(values) if isinstance(values, list) else values


class Spline(Pdf):
    """A smooth curve through given points, for a shape or an efficiency that has no formula.

    Parameters
    ----------
    x : Observable
        The observable.
    knots : array_like
        The positions of the points: at least two plain numbers, in increasing order.
    heights : list of Value
        The height at each knot, 0 or more. They can be parameters. A common factor has no effect, so make one of them a
        plain number.
    name : str, optional
        The name in plots and messages.
    order : {3, 1}, default 3
        3 for a cubic spline, or 1 for straight lines. A cubic can dip below 0 between positive heights.

    Notes
    -----
    The curve is constant beyond the first and the last knot, and is normalised in closed form. The cubic has not-a-knot
    ends, as RooSpline and SciPy's `CubicSpline` have.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 4)
    >>> fg.pdf.Spline(x, knots=[0, 1, 4], heights=[0, 1, 0], order=1).pdf([0.5, 1, 3]).round(3)
    array([0.25 , 0.5  , 0.167])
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
        self._pieces = self._tabulate()

    def shape(self, x: Array) -> Any:
        return self._pieces.at(x)

    def integral(self, low: Value, high: Value) -> Any:
        return self._pieces.integral(low, high)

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
