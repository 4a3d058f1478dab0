"""exp(-rate·s) for s > 0, convolved with a Gaussian. The rate is complex if it oscillates.

With u = s/σ and z = (rate·σ - u)/√2, the convolution is

    B(s) = ½ exp(rate·σ (rate·σ/2 - u)) erfc(z) = ½ exp(-u²/2) w(iz),

where w is the Faddeeva function. With G the Gaussian, B' = G - rate·B. So for a polynomial P, and the polynomial Q with
rate·Q - Q' = P, an antiderivative of P·B is ∫ Q·G - Q·B.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph.graph import ops
from fitgraph.model.pdf.pieces import Ends, horner
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import erfc, exprel, wofz

_ROOT_HALF = math.sqrt(0.5)
# From z = 10 on, exp(z²)·erfc(z) is 1/z times this series in 1/z², to 1e-15.
_FAR = 10.0
_SERIES = [math.prod(range(1, 2 * k, 2)) * (-0.5) ** k / math.sqrt(math.pi) for k in range(11)]
# A term that is smaller than the whole by this many powers of e is held there. To underflow would take far longer.
NEGLIGIBLE = 150.0


def _envelope(u: Any, rate: Any) -> Any:
    """Roughly log B. It only sets a scale, so it needs no derivative."""
    turn = np.minimum(u, rate)
    return (turn * (0.5 * turn - u))._without_derivative()


def _smeared(u: Any, rate: Any) -> tuple[Any, Any]:
    """B for a real rate in units of 1/σ, as an exponent and a factor that does not underflow.

    erfc and the series together cost a third of a Faddeeva function.
    """
    z = (rate - u) * _ROOT_HALF
    far, inverse = z > _FAR, 1 / z
    exponent = np.where(far, -0.5 * u * u, rate * (0.5 * rate - u))
    near = erfc(np.where(far, _FAR, np.maximum(z, -_FAR)))
    return exponent, 0.5 * np.where(far, inverse * horner(inverse * inverse, _SERIES), near)


def _smeared_wave(u: Any, rate: Any, frequency: Any, shift: Any) -> tuple[Any, Any]:
    """The real and imaginary parts of B / exp(shift) for rate - i·frequency, both in units of 1/σ."""
    # Late on, w(iz) overflows. There it is 2 exp(z²) - w(-iz), whose first term is the decay without its edge.
    late, since = u > rate, u - rate
    real, imaginary = wofz(frequency * _ROOT_HALF, np.where(late, since, -since) * _ROOT_HALF)
    edge = 0.5 * np.exp(np.maximum(-0.5 * u * u - shift, -NEGLIGIBLE))
    size = np.where(late, np.exp(rate * (0.5 * rate - u) - 0.5 * frequency * frequency - shift), 0.0)
    phase = frequency * since
    parts = edge * np.where(late, -real, real) + size * np.cos(phase), edge * imaginary + size * np.sin(phase)
    (a, b), given = (ops.stop_gradient(each.node) for each in parts), [each.node for each in (u, rate, frequency)]
    given.append(ops.stop_gradient(shift.node))
    return Array(ops.given_wave_real(a, b, *given)), Array(ops.given_wave_imag(b, a, *given))


class SmearedExponential(NamedTuple):
    """In s = side × (t - bias), where `side` is 1 or -1. With no `sigma` it is not smeared.

    A `frequency` ω makes the rate complex, so that the real and imaginary parts go with cos ωs and sin ωs.
    """

    side: int
    bias: Any
    sigma: Any
    # Without smearing, s = 0 must count on one side only.
    has_origin: bool = True

    def _since(self, t: Any) -> Any:
        return t - self.bias if self.side > 0 else -(t - self.bias)

    def _is_before(self, s: Any) -> Any:
        return s < 0 if self.has_origin else s <= 0

    def envelope(self, t: Any, rate: Any) -> Any:
        """Roughly the logarithm, with no derivative."""
        s = self._since(t)
        if self.sigma is None:
            return self.split(t, rate)[0]._without_derivative()
        return _envelope(s * (1 / self.sigma), rate * self.sigma)

    def split(self, t: Any, rate: Any) -> tuple[Any, Any]:
        """An exponent, and a factor that does not underflow."""
        s = self._since(t)
        if self.sigma is None:
            return np.where(self._is_before(s), -np.inf, -rate * s), np.where(self._is_before(s), 0.0, 1.0)
        return _smeared(s * (1 / self.sigma), rate * self.sigma)

    def relative(self, t: Any, rate: Any, shift: Any) -> Any:
        """The value over exp(shift)."""
        if self.sigma is None:
            return np.where(self._is_before(s := self._since(t)), 0.0, np.exp(-rate * s - shift))
        exponent, factor = self.split(t, rate)
        return factor * np.exp(np.maximum(exponent - shift, -NEGLIGIBLE))

    def wave(self, t: Any, rate: Any, frequency: Any, shift: Any) -> tuple[Any, Any]:
        """The real and imaginary parts, over exp(shift)."""
        s, sigma = self._since(t), self.sigma
        if sigma is None:
            size = self.relative(t, rate, shift)
            return size * np.cos(frequency * s), size * np.sin(frequency * s)
        return _smeared_wave(s * (1 / sigma), rate * sigma, frequency * sigma, shift)

    def integral(self, low: Any, high: Any, rate: Any, frequency: Any = None) -> Any:
        """Complex if it has a frequency."""
        a, b = map(self._since, (low, high)[:: self.side])
        if self.sigma is None and frequency is None:
            a, b = np.maximum(a, 0.0), np.maximum(b, 0.0)
            return np.exp(-rate * a) * (b - a) * exprel(rate * (a - b))
        floor = self._floor(a, b, rate)
        first, last = (self._antiderivative(s, a + b > 0, [1.0], 0.0, rate, frequency, floor) for s in (a, b))
        return last - first

    def integral_times(self, ends: Ends, rate: Any, frequency: Any = None) -> Any:
        """Of its product with a piecewise polynomial."""
        polynomial = [each if self.side**k > 0 else -each for k, each in enumerate(ends.rows)]
        a, b = map(self._since, (ends.low, ends.high)[:: self.side])
        s, is_late, origin = self._since(ends.places), self._since(ends.middles) > 0, self._since(ends.origins)
        terms = self._antiderivative(s, is_late, polynomial, origin, rate, frequency, self._floor(a, b, rate))
        return np.sum(terms * (self.side * ends.signs))

    def _floor(self, a: Any, b: Any, rate: Any) -> Any:
        """The logarithm of what is negligible between a and b."""
        if self.sigma is None:
            return None
        return _envelope(np.clip(0.0, a, b) * (1 / self.sigma), rate * self.sigma) - NEGLIGIBLE

    def _antiderivative(
        self, s: Any, is_late: Any, polynomial: Sequence[Any], origin: Any, rate: Any, frequency: Any, floor: Any
    ) -> Any:
        """For a polynomial in s - origin. Where `is_late`, the Gaussian is integrated from above, for accuracy."""
        inverse = 1 / rate if frequency is None else (rate + 1j * frequency) * (1 / (rate**2 + frequency**2))
        solved = [polynomial[-1] * inverse]
        for k in reversed(range(1, len(polynomial))):
            solved.insert(0, (polynomial[k - 1] + k * solved[0]) * inverse)
        if (sigma := self.sigma) is None:
            s = np.maximum(s, 0.0)
            turn = 1.0 if frequency is None else np.cos(frequency * s) + 1j * np.sin(frequency * s)
            return -horner(s - origin, solved) * (np.exp(-rate * s) * turn)
        u, offset = s * (1 / sigma), s - origin
        if frequency is None:
            exponent, factor = _smeared(u, rate * sigma)
            value = np.exp(np.maximum(exponent, floor)) * factor
        else:
            real, imaginary = _smeared_wave(u, rate * sigma, frequency * sigma, floor + NEGLIGIBLE)
            value = (real + 1j * imaginary) * np.exp(floor + NEGLIGIBLE)
        # The incomplete moments of the Gaussian about the origin.
        sign, limit = np.where(is_late, _ROOT_HALF, -_ROOT_HALF), np.sqrt(-floor)
        moments = [erfc(np.clip(sign * u, -limit, limit)) * (sign * -_ROOT_HALF)]
        edge = sigma * np.exp(np.maximum(-0.5 * u * u, floor)) * (1 / math.sqrt(2 * math.pi))
        for k in range(1, len(polynomial)):
            moments.append(-origin * moments[-1] - edge + ((k - 1) * sigma * sigma * moments[-2] if k > 1 else 0))
            edge = edge * offset
        inflow = [each * moment for each, moment in zip(solved, moments, strict=True)]
        return sum(inflow[1:], inflow[0]) - horner(offset, solved) * value
