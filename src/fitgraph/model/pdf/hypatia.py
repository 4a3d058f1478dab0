"""The Hypatia distribution of Martínez Santos and Dupertuis, arXiv:1312.5000."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.pdf.arguments import is_number, require_finite, require_not_negative, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.bessel import k_ratio, log_scaled_k, size
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array


class _Core(NamedTuple):
    """The logarithm of the core for beta = 0, and its derivative, as functions of t = (x - mean) / sigma."""

    log: Callable[[Any], Any]
    slope: Callable[[Any], Any]


def _student(power: Any, scale: Any = 1.0) -> _Core:
    """(1 + scale·t²)^power."""
    return _Core(lambda t: power * np.log1p(scale * t * t), lambda t: 2 * power * scale * t / (1 + scale * t * t))


def _hyperbolic(lambda_: Any, zeta: Any) -> _Core:
    """z^(lambda_ - ½)·K(lambda_ - ½, z) relative to its peak, with z² = zeta² + rate·t²."""
    # This rate gives t a variance of 1.
    rate, order = k_ratio(lambda_, zeta, 1), size(lambda_ - 0.5)
    pole = _student(np.where(lambda_ - 0.5 < 0, lambda_ - 0.5, 0.0), k_ratio(lambda_, zeta, -1))

    def z(t: Any) -> Any:
        return np.sqrt(zeta * zeta + rate * t * t)

    return _Core(
        lambda t: pole.log(t) + log_scaled_k(order, z(t)) - log_scaled_k(order, zeta),
        lambda t: pole.slope(t) - rate * t * k_ratio(-order, z(t), -1),
    )


def _either_core(lambda_: Any, zeta: Any) -> _Core:
    """For a zeta that may be 0. A negative one gives NaN."""
    student, hyperbolic = _student(lambda_ - 0.5), _hyperbolic(lambda_, np.where(zeta == 0, 1.0, zeta))
    return _Core(
        lambda t: np.where(zeta == 0, student.log(t), hyperbolic.log(t)),
        lambda t: np.where(zeta == 0, student.slope(t), hyperbolic.slope(t)),
    )


def _power_law(beyond: Any, rate: Any, n: Any) -> Any:
    """The logarithm of a tail that starts at 1 and falls at `rate` there."""
    return np.where(n == 0, 0.0, -n * np.log1p(rate / n * beyond))


class Hypatia(Pdf):
    """A generalised hyperbolic peak with a power-law tail on each side, as RooHypatia2.

    As in RooFit, `sigma` changes its meaning at zeta = 0, so the shape jumps there. Either hold `zeta` at 0, or give it
    a positive lower bound. A plain 0 is much faster than a fixed parameter, since it needs no Bessel function.

    Args:
        x: The observable.
        lambda_: The order of the core. It must be negative if `zeta` is 0.
        zeta: 0 or more. At 0 the core is (1 + t²)^(lambda_ - ½)·exp(beta·(x - mean)), with t = (x - mean) / sigma.
        beta: The asymmetry, in the inverse units of `x`.
        sigma: The width. For zeta > 0 and beta = 0 it is the standard deviation of the core.
        mean: The position of the peak for beta = 0.
        alpha_low: The low tail starts at t = -alpha_low.
        n_low: The power of the low tail, which is flat for 0.
        alpha_high: The high tail starts at t = alpha_high.
        n_high: The power of the high tail.

    Example:
        >>> signal = fg.pdf.Hypatia(mass, lambda_, 0, 0, sigma, mean, 2.0, 1.5, 2.5, 3.0)
    """

    x: Observable
    lambda_: Value
    zeta: Value
    beta: Value
    sigma: Value
    mean: Value
    alpha_low: Value
    n_low: Value
    alpha_high: Value
    n_high: Value

    def __post_init__(self) -> None:
        require_positive(self, "sigma")
        require_finite(self, "lambda_", "beta", "mean")
        require_not_negative(self, "zeta", "alpha_low", "n_low", "alpha_high", "n_high")
        self._is_student = is_number(self.zeta, 0)
        if self._is_student and isinstance(self.lambda_, numbers.Real) and float(self.lambda_) >= 0:
            raise InputError(f"The 'lambda_' of Hypatia must be negative where 'zeta' is 0, not {self.lambda_}.")
        super().__post_init__()
        if not self._is_student:
            self._refuse_continuous_conditions()

    def _refuse_continuous_conditions(self) -> None:
        """A quadrature of Bessel functions for each event would take minutes and gigabytes."""
        nodes = [each.node for each in self._arguments() if isinstance(each, Array)]
        if (other := first_of(y for y in observables_in(nodes) if not y.values and y.name != self.x.name)) is not None:
            raise InputError(f"Hypatia can depend on each event's '{other.name}' only if 'zeta' is a plain 0.")

    def log_shape(self, x: Array) -> Any:
        core = _student(self.lambda_ - 0.5) if self._is_student else _either_core(self.lambda_, self.zeta)
        t, skew = (x - self.mean) * (1 / self.sigma), self.beta * self.sigma
        low, high = -self.alpha_low, self.alpha_high
        below = _power_law(low - t, core.slope(low) + skew, self.n_low)
        above = _power_law(t - high, -core.slope(high) - skew, self.n_high)
        in_core = np.where(t < low, low, np.where(t > high, high, t))
        return core.log(in_core) + skew * in_core + np.where(t < low, below, np.where(t > high, above, 0.0))
