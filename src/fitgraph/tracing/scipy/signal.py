"""Convolutions and transforms from `scipy.signal`, `scipy.ndimage` and `scipy.fft`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import cannot, holds_traced, lift
from fitgraph.tracing.numpy.spectra import convolved
from fitgraph.tracing.python.replacements import as_traced
from fitgraph.tracing.solving.bodies import fail_if, real

_PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}


def _convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolved(in1, in2, mode, known(*real(in1).node.shape)[0])


def gaussian_filter1d(input: Any, sigma: Any, *, mode: str = "reflect", truncate: float = 4.0) -> Any:
    """A traced width can reach as far as the array is long, and no further."""
    values, radius = real(input), np.floor(truncate * sigma + 0.5)
    most = known(*values.node.shape)[0] if holds_traced([sigma]) else int(radius)
    offsets = np.arange(-most, most + 1)
    weights = np.where(abs(offsets) <= real(radius), np.exp(-0.5 * (offsets / real(sigma)) ** 2), 0.0)
    weights = weights / np.sum(weights)
    if lift(input).dtype != "float64":
        raise cannot("scipy.ndimage.gaussian_filter1d of integers, which it would round", "Convert them to floats.")
    if holds_traced([sigma]):
        fail_if(
            radius > most, "A Gaussian filter of the traced width ", sigma, " reaches further than its array is long."
        )
    return np.convolve(np.pad(values, most, _PADDING[mode]), weights, "valid")  # type: ignore[call-overload]


def _transform(name: str, x: Any, *rest: Any, **options: Any) -> Any:
    return getattr(np.fft, name)(as_traced(x), *rest, **options)


STAND_INS = {
    **dict.fromkeys(["convolve", "fftconvolve", "oaconvolve"], _convolve),
    **dict.fromkeys(["gaussian_filter1d", "gaussian_filter"], gaussian_filter1d),
    **{name: functools.partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
}
