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
    """The same everywhere in the observable's range."""

    x: Observable

    def log_shape(self, x: Array) -> Any:
        return 0.0

    def integral(self, low: Value, high: Value) -> Any:
        return high - low


class Exponential(Pdf):
    """exp(slope * x), with RooFit's sign."""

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
