"""Densities with a peak."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph.model.pdf.arguments import is_endless
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import erf, erfc, exprel, voigt_profile


def gaussian_area(low: Any, high: Any) -> Any:
    """∫ exp(-t²/2) dt, from whichever of erf and erfc does not cancel."""
    a, b = low * math.sqrt(0.5), high * math.sqrt(0.5)
    left = a + b < 0
    a, b = np.where(left, -b, a), np.where(left, -a, b)
    return math.sqrt(math.pi / 2) * np.where(np.minimum(a, b) > 0.5, erfc(a) - erfc(b), erf(b) - erf(a))


def _log_core_or_tail(t: Any, distance: Any, alpha: Any, n: Any) -> Any:
    """A Gaussian that turns into a power law where `distance`, which is ±t, passes alpha."""
    beyond = distance - alpha
    return np.where(beyond > 0, -0.5 * alpha * alpha - n * np.log1p(alpha / n * beyond), -0.5 * t * t)


def _tail_area(near: Any, far: Any, alpha: Any, n: Any, endless: bool) -> Any:
    """The power law's integral between two distances beyond its start. It is smooth through n = 1."""
    rate = alpha / n
    first = np.log1p(rate * near)
    span = np.log1p(rate * far) - first
    height = np.exp((1 - n) * first - 0.5 * alpha * alpha)
    area = height * span * exprel((1 - n) * span) / rate
    return np.where(far < np.inf, area, np.where(n > 1, height / ((n - 1) * rate), np.inf)) if endless else area


def past(t: Any, start: Any) -> Any:
    """Not t - min(t, start), whose two derivatives would cancel and take those of a far smaller core with them."""
    return np.where(t > start, t - start, 0.0)


def _in_order(a: Any, b: Any) -> tuple[Any, Any]:
    return np.where(a < b, a, b), np.where(a < b, b, a)


class Gaussian(Pdf):
    """exp(-(x - mean)² / 2σ²)."""

    x: Observable
    mean: Value
    sigma: Value

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mean) * (1 / self.sigma)
        return -0.5 * t * t

    def integral(self, low: Value, high: Value) -> Any:
        return self.sigma * gaussian_area((low - self.mean) / self.sigma, (high - self.mean) / self.sigma)


class Voigtian(Pdf):
    """A Breit-Wigner of full width `width`, convolved with a Gaussian."""

    x: Observable
    mean: Value
    width: Value
    sigma: Value

    def shape(self, x: Array) -> Any:
        # Not abs(), whose derivative at a bound of 0 would hold a width there.
        sigma, width = (np.where(value < 0, -value, value) for value in (self.sigma, self.width))
        return voigt_profile(x - self.mean, sigma, 0.5 * width)

    def integral(self, low: Value, high: Value) -> Any:
        return 1.0 if is_endless(low) and is_endless(high) else None


class CrystalBall(Pdf):
    """A Gaussian with a power-law tail from |alpha| σ out: on the low side, or the high one if alpha < 0."""

    x: Observable
    mean: Value
    sigma: Value
    alpha: Value
    n: Value

    def _towards_tail(self, x: Value) -> Any:
        return (x - self.mean) * (np.where(self.alpha < 0, 1, -1) / self.sigma)

    def log_shape(self, x: Array) -> Any:
        t = self._towards_tail(x)
        return _log_core_or_tail(t, t, np.abs(self.alpha), self.n)

    def integral(self, low: Value, high: Value) -> Any:
        alpha = np.abs(self.alpha)
        a, b = _in_order(self._towards_tail(low), self._towards_tail(high))
        core = gaussian_area(np.minimum(a, alpha), np.minimum(b, alpha))
        tail = _tail_area(past(a, alpha), past(b, alpha), alpha, self.n, is_endless(low, high))
        return np.abs(self.sigma) * (core + tail)


class DoubleCrystalBall(Pdf):
    """A Gaussian with a power-law tail on each side."""

    x: Observable
    mean: Value
    sigma: Value
    alpha_low: Value
    n_low: Value
    alpha_high: Value
    n_high: Value

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mean) * (1 / np.abs(self.sigma))
        low = t < 0
        alpha = np.where(low, np.abs(self.alpha_low), np.abs(self.alpha_high))
        return _log_core_or_tail(t, np.where(low, -t, t), alpha, np.where(low, self.n_low, self.n_high))

    def integral(self, low: Value, high: Value) -> Any:
        sigma, left, right = np.abs(self.sigma), np.abs(self.alpha_low), np.abs(self.alpha_high)
        a, b = (low - self.mean) / sigma, (high - self.mean) / sigma
        return sigma * (
            _tail_area(past(-b, left), past(-a, left), left, self.n_low, is_endless(low))
            + gaussian_area(np.clip(a, -left, right), np.clip(b, -left, right))
            + _tail_area(past(a, right), past(b, right), right, self.n_high, is_endless(high))
        )
