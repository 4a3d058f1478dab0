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
    r"""The Gaussian (normal) density, the usual first model of a peak whose width comes from the resolution.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    sigma : Value
        The standard deviation, before the range cuts anything off.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \exp\left(-\frac{(x - \mu)^2}{2\sigma^2}\right)

    Here μ is `mean`. It is normalised over the range of `x` in closed form. RooFit calls it RooGaussian.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> peak = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> peak.pdf([0, 1]).round(3)
    array([0.399, 0.242])
    >>> peak.pdf([0, 1], {"sigma": 0.5}).round(3)
    array([0.798, 0.108])
    """

    x: Observable
    mean: Value
    sigma: Value

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mean) * (1 / self.sigma)
        return -0.5 * t * t

    def integral(self, low: Value, high: Value) -> Any:
        return self.sigma * gaussian_area((low - self.mean) / self.sigma, (high - self.mean) / self.sigma)


class Voigtian(Pdf):
    r"""A Breit-Wigner convolved with a Gaussian, for a resonance whose natural width is like the resolution.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    width : Value
        The full width at half maximum of the Breit-Wigner.
    sigma : Value
        The standard deviation of the Gaussian.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \int \frac{e^{-(x - u)^2 / 2\sigma^2}}{(u - \mu)^2 + \Gamma^2/4} \, du

    Here μ is `mean` and Γ is `width`. The signs of `width` and `sigma` are ignored. Unless both ends of the range are
    infinite, it is normalised by numerical integration.

    RooFit calls it RooVoigtian. SciPy's `voigt_profile` and zfit's `Voigt` take half of `width`, after `sigma`.

    Examples
    --------
    >>> mass = fg.Observable("mass", 70, 110)
    >>> fg.pdf.Voigtian(mass, mean=91.2, width=2.5, sigma=1.5).pdf([91.2, 95]).round(3)
    array([0.159, 0.04 ])
    """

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
    r"""A Gaussian with a power-law tail on one side, for a mass peak whose particles can lose energy.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    sigma : Value
        The width of the Gaussian core.
    alpha : Value
        How many `sigma` from the peak the tail starts. It is on the low side if `alpha` is positive, and on the high
        side if it is negative.
    n : Value
        The power of the tail. A smaller one gives a longer tail. If the tail's side of the range is infinite, it must
        be above 1.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / sigma and a positive α,

    .. math::

        f(x) \propto \begin{cases}
        e^{-t^2/2} & t \ge -\alpha \\
        e^{-\alpha^2/2} \left(1 - \frac{\alpha}{n}(t + \alpha)\right)^{-n} & t < -\alpha
        \end{cases}

    A negative α gives the mirror image. It is normalised in closed form. RooFit calls it RooCBShape.

    References
    ----------
    T. Skwarnicki, PhD thesis, DESY F31-86-02 (1986).

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.CrystalBall(x, mean=0, sigma=1, alpha=1.5, n=3).pdf([-3, 0, 3]).round(3)
    array([0.023, 0.382, 0.004])
    """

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
    r"""A Gaussian with a power-law tail on each side, a common model of a reconstructed mass peak.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    sigma : Value
        The width of the Gaussian core.
    alpha_low : Value
        How many `sigma` below the peak the low tail starts.
    n_low : Value
        The power of the low tail. A smaller one gives a longer tail.
    alpha_high : Value
        How many `sigma` above the peak the high tail starts.
    n_high : Value
        The power of the high tail.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / sigma, and the α and n of the side that x is on,

    .. math::

        f(x) \propto \begin{cases}
        e^{-t^2/2} & |t| \le \alpha \\
        e^{-\alpha^2/2} \left(1 + \frac{\alpha}{n}(|t| - \alpha)\right)^{-n} & |t| > \alpha
        \end{cases}

    The signs of `sigma` and of both alphas are ignored. It is normalised in closed form. It is RooFit's RooCrystalBall
    with one width and two tails.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> peak = fg.pdf.DoubleCrystalBall(x, 0, 1, alpha_low=1.5, n_low=3, alpha_high=2, n_high=5)
    >>> peak.pdf([-3, 0, 3]).round(3)
    array([0.023, 0.378, 0.01 ])
    """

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
