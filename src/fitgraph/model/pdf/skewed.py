"""Lopsided peaks, each of which is a Gaussian in some function of x."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.pdf.arguments import is_endless, is_number, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.peaks import gaussian_area, past
from fitgraph.model.variables import Observable, Value, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import exprel

# So many σ stand in for infinity, whose derivatives would be NaN.
_FAR = 1e3


class BifurcatedGaussian(Pdf):
    r"""A Gaussian with one width below its peak and another above, the simplest lopsided peak.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak, which is the mean only if the widths are equal.
    sigma_low : Value
        The width below the peak. It must be positive.
    sigma_high : Value
        The width above the peak. It must be positive.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \exp\left(-\frac{(x - \mu)^2}{2\sigma^2}\right)

    Here μ is `mean`, and σ is the width of the side that x is on, so the two halves meet at the same height. It is
    normalised in closed form. RooFit calls it RooBifurGauss.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.BifurcatedGaussian(x, mean=0, sigma_low=1, sigma_high=0.5).pdf([-1, 0, 1]).round(3)
    array([0.323, 0.532, 0.072])
    """

    x: Observable
    mean: Value
    sigma_low: Value
    sigma_high: Value

    def __post_init__(self) -> None:
        require_positive(self, "sigma_low", "sigma_high")
        super().__post_init__()

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mean) * np.where(x < self.mean, 1 / self.sigma_low, 1 / self.sigma_high)
        return -0.5 * t * t

    def integral(self, low: Value, high: Value) -> Any:
        a, b, left, right = low - self.mean, high - self.mean, self.sigma_low, self.sigma_high
        below = left * gaussian_area(np.minimum(a, 0.0) / left, np.minimum(b, 0.0) / left)
        return below + right * gaussian_area(past(a, 0.0) / right, past(b, 0.0) / right)


class JohnsonSU(Pdf):
    r"""Johnson's SU density, a smooth peak that can be lopsided and have long tails.

    It is often used for a mass peak, or for the mass difference of a D* and a D⁰.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The location. It is the mean and the position of the peak only if `gamma` is 0.
    width : Value
        The scale, which must be positive. RooFit calls it lambda.
    gamma : Value
        The asymmetry. A positive one gives a longer tail on the low side.
    delta : Value
        The shape of the tails, which must be positive. A small one makes them long, and a large one Gaussian.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / width,

    .. math:: f(x) \propto \frac{1}{\sqrt{1 + t^2}} \exp\left(-\frac{(\gamma + \delta \sinh^{-1} t)^2}{2}\right)

    It is normalised in closed form. RooFit calls it RooJohnson.

    References
    ----------
    N. L. Johnson, Biometrika 36 (1949) 149.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.JohnsonSU(x, mean=0, width=1, gamma=0.5, delta=1.5).pdf([-2, 0, 2]).round(3)
    array([0.067, 0.529, 0.008])
    """

    x: Observable
    mean: Value
    width: Value
    gamma: Value
    delta: Value

    def __post_init__(self) -> None:
        require_positive(self, "width", "delta")
        super().__post_init__()

    def _normal(self, x: Value) -> Any:
        return self.gamma + self.delta * np.arcsinh((x - self.mean) * (1 / self.width))

    def shape(self, x: Array) -> Any:
        t, z = (x - self.mean) * (1 / self.width), self._normal(x)
        return np.exp(-0.5 * z * z) / np.sqrt(1 + t * t)

    def integral(self, low: Value, high: Value) -> Any:
        return self.width / self.delta * gaussian_area(self._normal(low), self._normal(high))


class Novosibirsk(Pdf):
    r"""A peak with a tail on one side, as in the energy that a calorimeter measures when some leaks out.

    Parameters
    ----------
    x : Observable
        The observable.
    peak : Value
        The position of the maximum.
    width : Value
        The full width at half maximum, divided by 2.355. It must be positive.
    tail : Value
        The asymmetry. A positive one puts the tail on the low side, and 0 gives a Gaussian.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - peak) / width and τ for `tail`,

    .. math::

        f(x) \propto \exp\left(-\frac{\ln^2(1 - \tau t)}{2 s^2}\right), \qquad
        s = \frac{\sinh^{-1}(\tau \sqrt{\ln 4})}{\sqrt{\ln 4}}

    It is 0 where τt ≥ 1, and is smooth through τ = 0. It is normalised in closed form. RooFit calls it RooNovosibirsk.

    References
    ----------
    H. Ikeda et al., Nucl. Instrum. Meth. A 441 (2000) 401.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.Novosibirsk(x, peak=0, width=1, tail=0.2).pdf([-2, 0, 2]).round(3)
    array([0.093, 0.395, 0.014])
    """

    x: Observable
    peak: Value
    width: Value
    tail: Value

    def __post_init__(self) -> None:
        require_positive(self, "width")
        super().__post_init__()

    def _tail_over_s(self) -> Any:
        angle = np.arcsinh(self.tail * math.sqrt(math.log(4)))
        return 0.5 * (exprel(angle) + exprel(-angle))

    def _normal(self, x: Value) -> tuple[Any, Any]:
        """Whether x is on this side of the shape's end, and the variable in which the shape is a Gaussian."""
        t = (x - self.peak) * (1 / self.width)
        inside = self.tail * t < 1
        # log(1 + y) / y is 1 / exprel(log(1 + y)), also at 0.
        return inside, np.where(inside, self._tail_over_s() * t / exprel(np.log1p(-self.tail * t)), _FAR * np.sign(t))

    def log_shape(self, x: Array) -> Any:
        inside, z = self._normal(x)
        return np.where(inside, -0.5 * z * z, -np.inf)

    def integral(self, low: Value, high: Value) -> Any:
        s = self.tail / self._tail_over_s()
        a, b = (end if is_endless(end) else self._normal(end)[1] for end in (low, high))
        area = gaussian_area(a + s, b + s)
        return self.width / self._tail_over_s() * np.exp(0.5 * s * s) * area


class LogNormal(Pdf):
    r"""The log-normal density, for a positive quantity whose logarithm is Gaussian.

    Parameters
    ----------
    x : Observable
        The observable.
    median : Value
        The median, before the range cuts anything off. It must be positive.
    k : Value
        The spread as a factor: 68% of the events lie between median / k and median·k. It must be positive, and not 1.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \frac{1}{x} \exp\left(-\frac{\ln^2(x / \mathrm{median})}{2 \ln^2 k}\right)

    It is 0 for x ≤ 0, and is normalised in closed form. RooFit calls it RooLognormal. If you have the mean μ and the
    standard deviation σ of ln x, as zfit takes them, then `median` is exp(μ) and `k` is exp(σ).

    Examples
    --------
    >>> x = fg.Observable("x", 0, 10)
    >>> fg.pdf.LogNormal(x, median=2, k=1.5).pdf([1, 2, 4]).round(3)
    array([0.228, 0.492, 0.057])
    """

    x: Observable
    median: Value
    k: Value

    def __post_init__(self) -> None:
        require_positive(self, "median", "k")
        if is_number(self.k, 1):
            raise InputError("The 'k' of LogNormal cannot be 1: it is exp(σ), so that leaves no width.")
        super().__post_init__()

    def _normal(self, x: Any) -> Any:
        return np.where(x > 0, (np.log(x) - np.log(self.median)) * (1 / np.abs(np.log(self.k))), -_FAR)

    def log_shape(self, x: Array) -> Any:
        z = self._normal(x)
        return np.where(x > 0, -0.5 * z * z - np.log(x), -np.inf)

    def integral(self, low: Value, high: Value) -> Any:
        a, b = (self._normal(as_value(end, "The end of an integral")) for end in (low, high))
        return np.abs(np.log(self.k)) * gaussian_area(a, b)
