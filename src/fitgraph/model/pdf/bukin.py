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
    r"""Bukin's lopsided peak, whose core and two tails can each be adjusted.

    Use it for a mass or energy peak that is asymmetric even near its top, where a Crystal Ball is not.

    Parameters
    ----------
    x : Observable
        The observable.
    peak : Value
        The position of the maximum.
    width : Value
        The full width at half maximum, divided by 2.355. It must be positive.
    xi : Value
        The asymmetry. A positive one widens the high side.
    rho_low : Value
        The curvature of the low tail. The tail is Gaussian if this is negative, and rises again far out if it is
        positive.
    rho_high : Value
        The same for the high tail.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    Let a = asinh ξ and t = (x - peak)·√(1 + ξ²) / (width·√(2 ln 2)). The height is half of the peak's at
    t = -exp(-a) and at t = exp(a). Between those points the shape is a `Novosibirsk` peak,

    .. math:: f(x) \propto \exp\left(-\ln 2 \, \frac{\ln^2(1 + 2\xi t)}{4a^2}\right)

    Beyond either point, which is at t = h, it goes on with w = t/h - 1 and the ρ of that side as

    .. math:: f(x) \propto \frac{1}{2} \exp\left(\rho w^2 - \frac{2 \xi \ln 2}{a |h|} w\right)

    It is smooth through ξ = 0, and is normalised by numerical integration. RooFit calls it RooBukinPdf. That takes a
    Gaussian core for `|xi| < 0.0025`, and differs there by up to 0.2%.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.Bukin(x, peak=0, width=1, xi=0.2, rho_low=-0.1, rho_high=-0.05).pdf([-2, 0, 2]).round(3)
    array([0.024, 0.368, 0.113])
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
