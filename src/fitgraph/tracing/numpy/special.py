"""Functions of `scipy.special` for traced values, without the time that importing it takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fitgraph.graph import ops
from fitgraph.tracing.array import UFUNCS, Array, lift


def _traced(name: str) -> Callable[..., Array]:
    def apply(*args: Any) -> Array:
        return Array(UFUNCS[name](*map(lift, args)))

    return apply


erf, erfc, exprel, voigt_profile = map(_traced, ("erf", "erfc", "exprel", "voigt_profile"))
dawsn, erfcx, expit, gammaln, xlogy = map(_traced, ("dawsn", "erfcx", "expit", "gammaln", "xlogy"))


def wofz(real: Any, imag: Any) -> tuple[Array, Array]:
    """The real and imaginary parts of the Faddeeva function of real + i·imag."""
    x, y = lift(real), lift(imag)
    return Array(ops.faddeeva_real(x, y)), Array(ops.faddeeva_imag(x, y))
