"""Bukin's lopsided peak."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph.model.pdf.arguments import require_finite, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import exprel

_LOG_2 = math.log(2)


class Bukin(Pdf):
    """A Novosibirsk peak above half its height, with a tail exp(rho·w² - slope·w) on each side, as RooBukinPdf.

    It is smooth through xi = 0. RooFit approximates the core by a Gaussian for |xi| < 0.0025, and differs there.

    Args:
        x: The observable.
        peak: The position of the maximum.
        width: The full width at half maximum, divided by 2.355.
        xi: The asymmetry. A positive one widens the high side.
        rho_low: The curvature of the low tail. It is Gaussian if negative, and rises again far out if positive.
        rho_high: The same for the high tail.

    Example:
        >>> signal = fg.pdf.Bukin(mass, peak, width, xi, rho_low=-0.1, rho_high=-0.05)
    """

    x: Observable
    peak: Value
    width: Value
    xi: Value
    rho_low: Value
    rho_high: Value

    def __post_init__(self) -> None:
        require_positive(self, "width")
        require_finite(self, "peak", "xi", "rho_low", "rho_high")
        super().__post_init__()

    def log_shape(self, x: Array) -> Any:
        angle = np.arcsinh(self.xi)
        xi_over_angle = 0.5 * (exprel(angle) + exprel(-angle))
        t = (x - self.peak) * (np.sqrt(1 + self.xi**2) / (self.width * math.sqrt(2 * _LOG_2)))
        # This is log(1 + 2·xi·t) / (2·angle), also at xi = 0.
        core = xi_over_angle * t / exprel(np.log1p(2 * self.xi * t))

        def tail(rho: Value, half_maximum: Any) -> Any:
            w = t * (1 / half_maximum) - 1
            return (rho * w - 2 * _LOG_2 * xi_over_angle / np.abs(half_maximum)) * w - _LOG_2

        low, high = -np.exp(-angle), np.exp(angle)
        return np.where(
            t < low, tail(self.rho_low, low), np.where(t > high, tail(self.rho_high, high), -_LOG_2 * core * core)
        )
