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
    """(1 - exp(-(x - threshold)/c))·(x/threshold)^a + b·(x/threshold - 1), as RooDstD0BG.

    It is 0 below the threshold, and wherever the formula is negative.

    Args:
        x: The observable, a mass difference.
        threshold: Where the shape starts, usually the mass of the pion.
        c: The length over which it rises, in the units of `x`.
        a: The power of x/threshold.
        b: The coefficient of the linear term. Data seldom determine both `a` and `b`.

    Example:
        >>> background = fg.pdf.DstarBackground(delta_m, 139.57, c, a, 0)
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
