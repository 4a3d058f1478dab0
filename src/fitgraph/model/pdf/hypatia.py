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
    r"""A peak with a generalised hyperbolic core and two power-law tails, for a resolution that varies by event.

    A Crystal Ball has a Gaussian core, as if all events had one resolution. This core is a mixture of Gaussians of many
    widths, so it describes a mass peak in a large sample without the need for each event's error.

    Parameters
    ----------
    x : Observable
        The observable.
    lambda_ : Value
        The order λ of the core. It must be negative if `zeta` is 0.
    zeta : Value
        The shape ζ of the core, 0 or more. A large one makes it Gaussian. The usual choice is a plain 0.
    beta : Value
        The asymmetry, in the inverse units of `x`.
    sigma : Value
        The width. For a positive `zeta` and a `beta` of 0 it is the standard deviation of the core. For a `zeta` of 0
        it is only a scale.
    mean : Value
        The position of the peak if `beta` is 0.
    alpha_low : Value
        How many `sigma` below `mean` the low tail starts.
    n_low : Value
        The power of the low tail, which is flat for 0.
    alpha_high : Value
        How many `sigma` above `mean` the high tail starts.
    n_high : Value
        The power of the high tail.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / sigma and the modified Bessel function K, the core is

    .. math::

        f(x) \propto z^{\lambda - 1/2} K_{\lambda - 1/2}(z) \, e^{\beta \sigma t}, \qquad
        z^2 = \zeta^2 + \zeta \frac{K_{\lambda + 1}(\zeta)}{K_\lambda(\zeta)} t^2

    and for ζ = 0 it is

    .. math:: f(x) \propto (1 + t^2)^{\lambda - 1/2} \, e^{\beta \sigma t}

    Each tail is a power law that joins the core with the same height and slope. The density is normalised by numerical
    integration. RooFit calls it RooHypatia2.

    As in RooFit, `sigma` changes its meaning at ζ = 0, so the shape jumps there. Either hold `zeta` at 0, or give it a
    positive lower bound. Write a plain 0 if you can. Anything else, even a parameter fixed at 0, needs the Bessel
    function, which takes about 50 times as long for each event. The arguments then cannot depend on another continuous
    observable, such as each event's error.

    References
    ----------
    D. Martínez Santos and F. Dupertuis, Nucl. Instrum. Meth. A 764 (2014) 150, arXiv:1312.5000.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> tails = dict(alpha_low=1, n_low=2, alpha_high=1.5, n_high=3)
    >>> fg.pdf.Hypatia(x, lambda_=-2.5, zeta=0, beta=0, sigma=2, mean=0, **tails).pdf([-3, 0, 3]).round(3)
    array([0.017, 0.42 , 0.012])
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
