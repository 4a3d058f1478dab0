"""Fourier transforms and convolutions, as products with constant matrices."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, lift
from fitgraph.tracing.numpy.array_functions import traces
from fitgraph.tracing.numpy.complex import WHOLE_FUNCTIONS, Complex

_MAX_RADIX, _MAX_PRIME = 64, 2048
# Above this many products, a convolution goes through the transform.
_MAX_DIRECT = 2**20


def _length(a: Any) -> int:
    return known(lift(a).shape[-1])[0]


def _resized(a: Any, length: int) -> Any:
    missing = length - _length(a)
    return a[..., :length] if missing <= 0 else np.concatenate([a, np.zeros_like(a[..., :1]) + np.zeros(missing)], -1)


def _transformed(real: Any, imag: Any, sign: int) -> tuple[Any, Any]:
    """Along the last axis, by Cooley and Tukey's splitting of its length."""
    length, lead = _length(real), real.shape[:-1]
    factors = [k for k in range(2, min(length, _MAX_PRIME) + 1) if not length % k]
    if length > 1 and not factors:
        raise cannot(f"a Fourier transform with a prime factor over {_MAX_PRIME} in its length", "Pad it, with n=.")
    radix = max((k for k in factors if k <= _MAX_RADIX), default=min(factors, default=1))
    rest, angles = length // radix, sign * 2 * np.pi / radix * (np.outer(*[np.arange(radix)] * 2) % radix)
    real, imag = (np.swapaxes(each.reshape(*lead, radix, rest), -1, -2) for each in (real, imag))
    real, imag = real @ np.cos(angles) - imag @ np.sin(angles), real @ np.sin(angles) + imag @ np.cos(angles)
    if rest > 1:
        turn = np.exp(sign * 2j * np.pi / length * np.outer(np.arange(rest), np.arange(radix)))
        real, imag = real * turn.real - imag * turn.imag, real * turn.imag + imag * turn.real
        real, imag = (
            np.swapaxes(each, -1, -2)
            for each in _transformed(np.swapaxes(real, -1, -2), np.swapaxes(imag, -1, -2), sign)
        )
    return real.reshape(*lead, length), imag.reshape(*lead, length)


def _fourier(kind: str, a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    z, is_inverse = Complex.of(a), kind.startswith("i")
    real, imag = (np.moveaxis(each, axis, -1) for each in np.broadcast_arrays(z.real, z.imag))
    length = n or (2 * (_length(real) - 1) if kind == "irfft" else _length(real))
    if kind == "irfft":
        places = np.arange(length)
        mirrored, signs = np.minimum(places, length - places), np.sign(length - 2 * places) * (places > 0)
        real, imag = (np.take(_resized(each, length // 2 + 1), mirrored, -1) for each in (real, imag))
        imag = imag * signs
    scale = length ** -{"ortho": 0.5, "forward": 1.0 - is_inverse, "backward": 1.0 * is_inverse}[norm or "backward"]
    parts = _transformed(_resized(real, length), _resized(imag, length), 1 if is_inverse else -1)
    real, imag = (
        np.moveaxis(each[..., : length // 2 + 1 if kind == "rfft" else length] * scale, -1, axis) for each in parts
    )
    return real if kind == "irfft" else Complex(real, imag)


def _shifted(direction: int, x: Any, axes: Any = None) -> Any:
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes).tolist():
        x = np.roll(x, direction * (known(lift(x.real).shape[axis])[0] // 2), axis)
    return x


for _kind in "fft", "ifft", "rfft", "irfft":
    WHOLE_FUNCTIONS[getattr(np.fft, _kind)] = traces(getattr(np.fft, _kind))(functools.partial(_fourier, _kind))
for _function, _direction in (np.fft.fftshift, 1), (np.fft.ifftshift, -1):
    WHOLE_FUNCTIONS[_function] = traces(_function)(functools.partial(_shifted, _direction))


def convolution(a: Any, v: Any, start: int, count: int) -> Any:
    """That many values of the full one."""
    a, v = sorted((Array(lift(each)).astype(float) for each in (a, v)), key=_length, reverse=True)
    if a.ndim != 1 or v.ndim != 1:
        raise cannot("a convolution along several axes", "Convolve one axis after the other.")
    if count * _length(v) > _MAX_DIRECT:
        length = 2 ** math.ceil(math.log2(_length(a) + _length(v)))
        return _fourier("irfft", _fourier("rfft", a, length) * _fourier("rfft", v, length), length)[
            start : start + count
        ]
    padded = np.concatenate([np.zeros(_length(v)), a, np.zeros(_length(v))])
    places = Array(lift(np.arange(start, start + count) + _length(v)))[:, None] - np.arange(_length(v))
    return np.sum(np.take(padded, places) * v, axis=-1)


def convolved(a: Any, v: Any, mode: str, same: int) -> Any:
    """`same` is the length in that mode."""
    shorter, longer = sorted([_length(a), _length(v)])
    count = {"full": longer + shorter - 1, "same": same, "valid": longer - shorter + 1}[mode]
    return convolution(a, v, (longer + shorter - 1 - count) // 2, count)


@traces(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return convolved(a, v, mode, max(_length(a), _length(v)))


@traces(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _convolve(a, Array(lift(v))[::-1], mode) if _length(a) >= _length(v) else _correlate(v, a, mode)[::-1]
