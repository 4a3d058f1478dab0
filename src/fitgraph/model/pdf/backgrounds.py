"""The uniform and exponential densities."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph.model.pdf.arguments import is_endless
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import exprel


class Uniform(Pdf):
    """A flat density, for a background that is the same everywhere in the range.

    Parameters
    ----------
    x : Observable
        The observable. Its range must be finite.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    The density is 1 / (high - low), where low and high are the ends of the range. RooFit calls it RooUniform.

    Examples
    --------
    >>> fg.pdf.Uniform(fg.Observable("x", 0, 4)).pdf([1, 3, 5])
    array([0.25, 0.25, 0.  ])
    """

    x: Observable

    def log_shape(self, x: Array) -> Any:
        return 0.0

    def integral(self, low: Value, high: Value) -> Any:
        return high - low


class Exponential(Pdf):
    r"""An exponential, the usual first model of the combinatorial background under a mass peak.

    Parameters
    ----------
    x : Observable
        The observable.
    slope : Value
        The factor on x in the exponent. It is negative for a falling density: a lifetime τ is a slope of -1/τ.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto e^{\mathrm{slope} \cdot x}

    It is normalised in closed form, and is flat for a slope of 0. RooFit calls it RooExponential, and has the same
    sign.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 10)
    >>> fg.pdf.Exponential(x, fg.Parameter("slope", -0.5)).pdf([0, 2]).round(3)
    array([0.503, 0.185])
    """

    x: Observable
    slope: Value

    def log_shape(self, x: Array) -> Any:
        # Measured from the end where the shape peaks, so that it cannot overflow.
        ends = [end for end in (self.x.low, self.x.high) if not is_endless(end)] or [0.0]
        return self.slope * (x - np.where(self.slope > 0, ends[-1], ends[0]))

    def integral(self, low: Value, high: Value) -> Any:
        rising, span = self.slope > 0, high - low
        peak: Any = np.where(rising, high, low)
        if is_endless(low, high):
            is_finite = (np.abs(peak) < np.inf) & (self.slope != 0)
            return np.where(is_finite, self.shape(peak) / np.abs(self.slope), np.inf)
        return self.shape(peak) * span * exprel(np.where(rising, -self.slope, self.slope) * span)
