"""Breit-Wigner line shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph.model.pdf.arguments import is_endless, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import horner
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array


def _lorentzian_area(low: Any, high: Any, centre: Any, half_width: Any) -> Any:
    """∫ dx / ((x - centre)² + half_width²). As one angle, since two arctangents cancel in the tails."""
    if is_endless(low) and is_endless(high):
        return np.pi / np.abs(half_width)
    if is_endless(low, high):
        # Only the ratio of the two matters.
        span, product = 1.0, low - centre if is_endless(high) else centre - high
    else:
        span, product = high - low, (low - centre) * (high - centre) + half_width * half_width
    rise = half_width * span
    # The series holds through a width of 0.
    series = span / product * horner(-((rise / product) ** 2), [1 / (2 * k + 1) for k in range(5)])
    return np.where(abs(rise) < 0.01 * product, series, np.arctan2(rise, product) / half_width)


class BreitWigner(Pdf):
    """1 / ((x - mean)² + width²/4), where `width` is the full width at half maximum."""

    x: Observable
    mean: Value
    width: Value

    def shape(self, x: Array) -> Any:
        return 1 / ((x - self.mean) ** 2 + 0.25 * self.width**2)

    def integral(self, low: Value, high: Value) -> Any:
        return _lorentzian_area(low, high, self.mean, 0.5 * self.width)


class RelativisticBreitWigner(Pdf):
    """1 / ((x² - mean²)² + mean²·width²), with a constant width."""

    x: Observable
    mean: Value
    width: Value

    def __post_init__(self) -> None:
        require_positive(self, "mean")
        super().__post_init__()

    def shape(self, x: Array) -> Any:
        return 1 / (((x - self.mean) * (x + self.mean)) ** 2 + (self.mean * self.width) ** 2)

    def integral(self, low: Value, high: Value) -> Any:
        # By partial fractions. The poles are at ±r ± is, where (r + is)² = mean² + i·mean·width.
        size = np.sqrt(self.mean**2 * (self.mean**2 + self.width**2))
        r = np.sqrt(0.5 * (size + self.mean**2))
        s = self.mean * self.width / (2 * r)
        if is_endless(low, high):
            # The shape is even, and over the whole line the logarithm is 0, as it is from 0 on.
            end = -high if not is_endless(high) else 0.0 if is_endless(low) else low
            above, below = (end + r) ** 2 + s * s, (end - r) ** 2 + s * s
            excess = 4 * r * end / below
        else:
            above = ((high - r) ** 2 + s * s) * ((low + r) ** 2 + s * s)
            below = ((high + r) ** 2 + s * s) * ((low - r) ** 2 + s * s)
            excess = 4 * r * (high - low) * (low * high - size) / below
        logarithm = np.where(excess > -0.5, np.log1p(excess), np.log(above / below))
        angles = _lorentzian_area(low, high, r, s) + _lorentzian_area(low, high, -r, s)
        return (angles - logarithm / (2 * r)) / (4 * size)
