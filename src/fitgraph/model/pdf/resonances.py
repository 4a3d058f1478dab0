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
    r"""The non-relativistic Breit-Wigner (Cauchy) line shape, for a resonance much narrower than its mass.

    It has no detector resolution in it. For that, use `Voigtian`.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    width : Value
        The full width at half maximum.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \frac{1}{(x - \mu)^2 + \Gamma^2/4}

    Here μ is `mean` and Γ is `width`. It is normalised in closed form. RooFit calls it RooBreitWigner. SciPy's `cauchy`
    and zfit's `Cauchy` take half of `width`.

    Examples
    --------
    >>> mass = fg.Observable("mass", 70, 110)
    >>> fg.pdf.BreitWigner(mass, mean=91, width=2.5).pdf([91, 92.25]).round(3)
    array([0.265, 0.133])
    """

    x: Observable
    mean: Value
    width: Value

    def shape(self, x: Array) -> Any:
        return 1 / ((x - self.mean) ** 2 + 0.25 * self.width**2)

    def integral(self, low: Value, high: Value) -> Any:
        return _lorentzian_area(low, high, self.mean, 0.5 * self.width)


class RelativisticBreitWigner(Pdf):
    r"""The relativistic Breit-Wigner line shape with a constant width, for a broad resonance such as the Z.

    It has no detector resolution in it. For that, put it in a `Convolution`.

    Parameters
    ----------
    x : Observable
        The observable: the mass, not its square.
    mean : Value
        The mass of the resonance. It must be positive.
    width : Value
        Its decay width.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \frac{1}{(x^2 - M^2)^2 + M^2 \Gamma^2}

    Here M is `mean` and Γ is `width`. There is no running width, and no phase-space or barrier factor. It is normalised
    in closed form. It is SciPy's `rel_breitwigner` with rho = M/Γ and scale = Γ.

    Examples
    --------
    >>> mass = fg.Observable("mass", 70, 110)
    >>> fg.pdf.RelativisticBreitWigner(mass, mean=91.19, width=2.5).pdf([88, 91.19]).round(3)
    array([0.036, 0.265])
    """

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
