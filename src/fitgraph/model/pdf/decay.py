"""Decay times, with mixing and a Gaussian resolution.

Each term is a coefficient times exp(-rate·t) for t > 0, where the rate is complex if it oscillates. With u = t/σ and
z = (rate·σ - u)/√2, its convolution with the Gaussian is

    B(t) = ½ exp(rate·σ (rate·σ/2 - u)) erfc(z) = ½ exp(-u²/2) w(iz),

where w is the Faddeeva function. Since dB/dt is the Gaussian less rate·B, an antiderivative is (Φ(u) - B) / rate.
"""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.pdf.arguments import is_number, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import horner
from fitgraph.model.variables import Observable, Parameter, Value, as_value, variables_in
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import erfc, exprel, wofz

_ROOT_HALF = math.sqrt(0.5)
# From z = 10 on, exp(z²)·erfc(z) is 1/z times this series in 1/z², to 1e-15.
_FAR = 10.0
_SERIES = [math.prod(range(1, 2 * k, 2)) * (-0.5) ** k / math.sqrt(math.pi) for k in range(11)]
# A term that is smaller than the whole by this many powers of e is held there. To underflow would take far longer.
_NEGLIGIBLE = 150.0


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


def _smeared_wave(u: Any, rate: Any, frequency: Any, shift: Any, floor: Any) -> tuple[Any, Any]:
    """The real and imaginary parts of B / exp(shift) for rate - i·frequency, both in units of 1/σ."""
    # Late on, w(iz) overflows. There it is 2 exp(z²) - w(-iz), whose first term is the decay without its edge.
    late, since = u > rate, u - rate
    real, imaginary = wofz(frequency * _ROOT_HALF, np.where(late, since, -since) * _ROOT_HALF)
    edge = 0.5 * np.exp(np.maximum(-0.5 * u * u - shift, floor))
    size = np.where(late, np.exp(rate * (0.5 * rate - u) - 0.5 * frequency * frequency - shift), 0.0)
    phase = frequency * since
    return edge * np.where(late, -real, real) + size * np.cos(phase), edge * imaginary + size * np.sin(phase)


def _gaussian_share(low: Any, high: Any, floor: Any) -> Any:
    """Φ(high) - Φ(low), from the nearer tail."""
    sign = np.where(low + high < 0, -_ROOT_HALF, _ROOT_HALF)
    limit = np.sqrt(-floor)
    first, last = (erfc(np.clip(sign * end, -limit, limit)) for end in (low, high))
    return (first - last) * (sign * _ROOT_HALF)


class Decay(Pdf):
    """exp(-t/lifetime)·[cosh·cosh(ΔΓt/2) + sinh·sinh(ΔΓt/2) + cos·cos(Δm·t) + sin·sin(Δm·t)] for t > 0.

    It is convolved with a Gaussian of mean `bias` and width `sigma`, or only shifted by `bias` if `sigma` is None.
    Terms that a plain 0 removes cost nothing.
    """

    t: Observable
    lifetime: Value
    sigma: Value | None = None
    bias: Value = 0.0
    _: KW_ONLY
    delta_m: Value = 0.0
    delta_gamma: Value = 0.0
    cosh: Value = 1.0
    sinh: Value = 0.0
    cos: Value = 0.0
    sin: Value = 0.0

    _advice_when_negative: ClassVar[str] = "Bound the coefficients, so that the cosh term outweighs the others."

    def __post_init__(self) -> None:
        self.sigma = None if is_number(self.sigma, 0) else self.sigma
        require_positive(self, "lifetime", "sigma")
        if self.sigma is not None:
            self.sigma = as_value(self.sigma, "The 'sigma' of Decay")
        elif isinstance(self.bias, Array) and any(not p.fixed for p in variables_in(Parameter, [self.bias.node])):
            raise InputError("Without a sigma, the bias of Decay is the place of a step, which cannot be fitted.")
        optional = ("delta_m", "delta_gamma", "cosh", "sinh", "cos", "sin")
        self._has = frozenset(name for name in optional if not is_number(getattr(self, name), 0))
        super().__post_init__()
        if not self._exponentials() and not self._oscillates():
            raise InputError("Decay is 0 everywhere: give one of its terms a coefficient.")

    def _oscillates(self) -> bool:
        return "delta_m" in self._has and bool(self._has & {"cos", "sin"})

    def _exponentials(self) -> list[tuple[Any, Any]]:
        """The coefficient and the rate of each term that does not oscillate."""
        rate, half, terms = 1 / self.lifetime, 0.5 * self.delta_gamma, []
        plain = [self.cos] if "cos" in self._has and "delta_m" not in self._has else []
        if "delta_gamma" not in self._has:
            plain += [self.cosh] if "cosh" in self._has else []
        elif self._has & {"cosh", "sinh"}:
            terms = [(0.5 * (self.cosh + self.sinh), rate - half), (0.5 * (self.cosh - self.sinh), rate + half)]
        return [*terms, (sum(plain), rate)] if plain else terms

    def _wave(self, real: Any, imaginary: Any) -> Any:
        parts = {"cos": real, "sin": imaginary}
        return sum(getattr(self, name) * part for name, part in parts.items() if name in self._has)

    def _spread(self) -> Any:
        """How far the slowest and the fastest rate lie from the mean."""
        return 0.5 * np.abs(self.delta_gamma) if "delta_gamma" in self._has else 0.0

    def shape(self, t: Array) -> Any:
        # One exponential stands outside the sum, so that the logarithm stays finite far out on either side.
        if self.sigma is None:
            return self._sharp_shape(t - self.bias)
        sigma, terms = np.abs(self.sigma), self._exponentials()
        u = (t - self.bias) * (1 / sigma)
        smeared = [(coefficient, *_smeared(u, rate * sigma)) for coefficient, rate in terms]
        if len(terms) == 1:
            ((coefficient, shift, factor),) = smeared
            total = coefficient * factor
        else:
            shift = _envelope(u, (1 / self.lifetime - self._spread()) * sigma)
            total = sum(coefficient * factor * np.exp(exponent - shift) for coefficient, exponent, factor in smeared)
        if self._oscillates():
            wave = _smeared_wave(u, sigma / self.lifetime, sigma * self.delta_m, shift, -_NEGLIGIBLE)
            total = total + self._wave(*wave)
        return np.exp(shift) * total

    def _sharp_shape(self, t: Any) -> Any:
        terms, rate = self._exponentials(), 1 / self.lifetime
        if len(terms) == 1:
            slowest, total = rate, terms[0][0]
        else:
            slowest = (rate - self._spread())._without_derivative()
            total = sum(coefficient * np.exp((slowest - own) * t) for coefficient, own in terms)
        if self._oscillates():
            wave = self._wave(np.cos(self.delta_m * t), np.sin(self.delta_m * t))
            total = total + (wave if len(terms) == 1 else wave * np.exp((slowest - rate) * t))
        return np.exp(np.where(t < 0, -np.inf, -slowest * t)) * np.where(t < 0, 0.0, total)

    def integral(self, low: Value, high: Value) -> Any:
        if self.sigma is None:
            return self._sharp_integral(*(np.maximum(end - self.bias, 0.0) for end in (low, high)))
        sigma = np.abs(self.sigma)
        a, b = ((end - self.bias) * (1 / sigma) for end in (low, high))
        floor = _envelope(np.clip(0.0, a, b), (1 / self.lifetime + self._spread()) * sigma) - _NEGLIGIBLE
        inflow, total = _gaussian_share(a, b, floor), 0.0
        for coefficient, rate in self._exponentials():
            first, last = (
                np.exp(np.maximum(exponent, floor)) * factor
                for exponent, factor in (_smeared(u, rate * sigma) for u in (a, b))
            )
            total = total + coefficient * (1 / rate) * (inflow + first - last)
        if self._oscillates():
            first, last = (_smeared_wave(u, sigma / self.lifetime, sigma * self.delta_m, 0.0, floor) for u in (a, b))
            total = total + self._wave_over_rate(inflow + first[0] - last[0], first[1] - last[1])
        return total

    def _sharp_integral(self, a: Any, b: Any) -> Any:
        total = sum(c * np.exp(-rate * a) * (b - a) * exprel(rate * (a - b)) for c, rate in self._exponentials())
        if self._oscillates():
            real, imaginary = (
                np.exp(-a / self.lifetime) * part(self.delta_m * a)
                - np.exp(-b / self.lifetime) * part(self.delta_m * b)
                for part in (np.cos, np.sin)
            )
            total = total + self._wave_over_rate(real, imaginary)
        return total

    def _wave_over_rate(self, real: Any, imaginary: Any) -> Any:
        """The oscillating terms of (real + i·imaginary) / (1/lifetime - i·Δm)."""
        rate = 1 / self.lifetime
        scale = 1 / (rate * rate + self.delta_m * self.delta_m)
        c, s = rate * scale, self.delta_m * scale
        return self._wave(c * real - s * imaginary, s * real + c * imaginary)
