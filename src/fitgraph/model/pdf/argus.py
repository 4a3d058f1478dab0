"""The ARGUS background, which ends at a kinematic limit."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from fitgraph.model.pdf.arguments import is_number, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import horner
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import dawsn, erfc

_SERIES = [1 / (math.factorial(k) * (k + 1.5)) for k in range(20)]


def _area_above(u: Any, slope: Any) -> Any:
    """∫ √v exp(slope·v) dv from u on, for a negative slope."""
    root = np.sqrt(-slope * u)
    return (root * np.exp(slope * u) + math.sqrt(math.pi) / 2 * erfc(root)) / (-slope * np.sqrt(-slope))


def _area_below(u: Any, slope: Any) -> Any:
    """The same from 0 to u, for any slope. The closed forms cancel near a slope of 0, so there it is a series."""
    y = slope * u
    falling = math.sqrt(math.pi) / 2 / (-slope * np.sqrt(-slope)) - _area_above(u, slope)
    rising = np.exp(y) * (np.sqrt(u) - dawsn(np.sqrt(y)) / np.sqrt(slope)) / slope
    return np.where(u > 0, np.where(y < -1, falling, np.where(y > 1, rising, u * np.sqrt(u) * horner(y, _SERIES))), 0.0)


class Argus(Pdf):
    """x·u^power·exp(slope·u) for u = 1 - (x/endpoint)², and 0 beyond the endpoint."""

    x: Observable
    endpoint: Value
    slope: Value
    power: Value = 0.5

    _advice_when_negative: ClassVar[str] = "Its observable cannot go below 0."
    _has_end_point: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive(self, "endpoint")
        self._is_root = is_number(self.power, 0.5)
        super().__post_init__()

    def _u(self, x: Value) -> Any:
        return (self.endpoint - x) * (self.endpoint + x) * (1 / self.endpoint**2)

    def shape(self, x: Array) -> Any:
        u = self._u(x)
        return x * np.exp(np.where(u > 0, self.power * np.log(u) + self.slope * u, -np.inf))

    def integral(self, low: Value, high: Value) -> Any:
        if not self._is_root:
            return None  # It is an incomplete gamma function, whose derivative in the power would be numerical.
        near, far, slope = self._u(high), self._u(low), self.slope
        in_tail = (near > 0) & (slope * near < -1)
        from_above = _area_above(near, slope) - _area_above(far, slope)
        from_below = _area_below(far, slope) - _area_below(near, slope)
        return 0.5 * self.endpoint**2 * np.where(in_tail, from_above, from_below)
