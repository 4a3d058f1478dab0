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
    r"""The ARGUS shape, for a background that ends at a kinematic limit, as in a beam-constrained B mass.

    Parameters
    ----------
    x : Observable
        The observable. Its range must not go below 0.
    endpoint : Value
        The limit, above which the density is 0. It must be positive.
    slope : Value
        The factor in the exponent. A more negative one moves the events towards the endpoint.
    power : Value, default 0.5
        The power with which the density falls to 0 at the endpoint.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With m₀ for `endpoint`, c for `slope` and p for `power`,

    .. math:: f(x) \propto x \, u^p \, e^{c u}, \qquad u = 1 - (x / m_0)^2

    It is normalised in closed form if `power` is the plain number 0.5, and otherwise by numerical integration.
    RooFit calls it RooArgusBG. The χ of SciPy's `argus` is √(-2c).

    References
    ----------
    H. Albrecht et al. (ARGUS), Phys. Lett. B 241 (1990) 278.

    Examples
    --------
    >>> mass = fg.Observable("mass", 5.2, 5.3)
    >>> fg.pdf.Argus(mass, endpoint=5.29, slope=-20).pdf([5.22, 5.28, 5.295]).round(2)
    array([12.77,  7.68,  0.  ])
    """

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
