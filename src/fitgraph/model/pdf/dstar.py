"""The background to the mass difference of a D* and a D⁰, which rises from a threshold."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.pdf.arguments import is_number, require_finite, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array


class DstarBackground(Pdf):
    r"""A background that rises from a threshold, as in the mass difference of a D* and a D⁰.

    Parameters
    ----------
    x : Observable
        The observable, a mass difference.
    threshold : Value
        Where the shape starts, usually the mass of the pion. It must be positive.
    c : Value
        The length over which it rises, in the units of `x`. It cannot be 0.
    a : Value
        The power of x / threshold.
    b : Value
        The coefficient of the linear term. Data seldom determine both `a` and `b`.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With x₀ for `threshold`,

    .. math:: f(x) \propto \left(1 - e^{-(x - x_0)/c}\right) (x / x_0)^a + b \, (x / x_0 - 1)

    It is 0 below the threshold, and wherever the formula is negative. It is normalised by numerical integration.
    RooFit calls it RooDstD0BG.

    Examples
    --------
    >>> delta_m = fg.Observable("delta_m", 139, 160)
    >>> fg.pdf.DstarBackground(delta_m, threshold=139.57, c=4, a=1, b=0).pdf([139.5, 142, 155]).round(3)
    array([0.   , 0.026, 0.061])
    """

    x: Observable
    threshold: Value
    c: Value
    a: Value
    b: Value

    def __post_init__(self) -> None:
        require_positive(self, "threshold")
        require_finite(self, "c", "a", "b")
        if is_number(self.c, 0):
            raise InputError("The 'c' of DstarBackground cannot be 0: it is the length over which the shape rises.")
        super().__post_init__()

    def shape(self, x: Array) -> Any:
        above = x - self.threshold
        excess = above * (1 / self.threshold)
        height = -np.expm1(above * (-1 / self.c)) * np.exp(self.a * np.log1p(excess)) + self.b * excess
        return np.where(above > 0, np.where(height < 0, 0.0, height), 0.0)
