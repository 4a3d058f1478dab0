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
    """A Gaussian with one width below its mean and another above."""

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
    """The density for which gamma + delta·asinh((x - mean) / width) is a unit Gaussian."""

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
    """exp(-log²(1 - tail·(x - peak)/width) / 2s²), where s = asinh(tail·√log 4) / √log 4.

    A positive `tail` lies on the low side. With a tail of 0 it is a Gaussian, and it is smooth through there.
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
    """The density for which log x is a Gaussian with mean log(median) and σ = |log k|."""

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
