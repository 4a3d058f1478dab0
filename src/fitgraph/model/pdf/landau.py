"""Landau's distribution of energy loss: φ(λ) = 1/π ∫ exp(-t log t - λt) sin πt dt, over t > 0.

It falls as √e·exp(-e) on the left, where e = exp(-λ - 1), and as 1/λ² on the right. With those limits taken out, the
logarithms of φ and of the odds F / (1 - F) are smooth and bounded functions of v = log(1 + log(1 + 1/e)), which are
tabulated.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph.model.pdf import landau_tables
from fitgraph.model.pdf.arguments import is_endless, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import Pieces, horner
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import expit


def _pieces(rows: Any) -> Pieces:
    edges = np.array(landau_tables.EDGES, float)
    return Pieces(edges, list(np.transpose(rows)), (rows[0][0], horner(edges[-1] - edges[-2], rows[-1])))


_LOG_DENSITY, _LOG_ODDS = _pieces(landau_tables.LOG_DENSITY), _pieces(landau_tables.LOG_ODDS)


class Landau(Pdf):
    r"""Landau's distribution of the energy that a charged particle loses in a thin layer of matter.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The location. Despite RooFit's name for it, it is not the mean: the peak is at mean - 0.22278·sigma.
    sigma : Value
        The scale, which must be positive. It is not a standard deviation.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / sigma,

    .. math:: f(x) \propto \frac{1}{\pi} \int_0^\infty e^{-u \ln u - t u} \sin(\pi u) \, du

    This function is tabulated to 1e-13, and its integral to 4e-12. RooFit calls it RooLandau.

    References
    ----------
    L. Landau, J. Phys. USSR 8 (1944) 201.

    Examples
    --------
    >>> energy = fg.Observable("energy", 0, 50)
    >>> fg.pdf.Landau(energy, mean=10, sigma=1).pdf([7, 10, 13]).round(3)
    array([0.001, 0.184, 0.076])
    """

    x: Observable
    mean: Value
    sigma: Value

    def __post_init__(self) -> None:
        require_positive(self, "sigma")
        super().__post_init__()

    def _variables(self, x: Value) -> tuple[Any, Any, Any]:
        """e, log(1 + e) and v. The limit keeps e and its square finite."""
        shifted = np.maximum((x - self.mean) * (1 / self.sigma) + 1, -200.0)
        e = np.exp(-shifted)
        rise = np.log1p(e)
        return e, rise, np.log1p(shifted + rise)

    def log_shape(self, x: Array) -> Any:
        e, rise, v = self._variables(x)
        return _LOG_DENSITY.at(v) + 0.5 * rise - 2 * v - e

    def _log_odds(self, x: Value) -> Any:
        e, rise, v = self._variables(x)
        return _LOG_ODDS.at(v) - 0.5 * rise + v - e

    def integral(self, low: Value, high: Value) -> Any:
        a, b = (end if is_endless(end) else self._log_odds(end) for end in (low, high))
        # F(high) - F(low), in a form that cancels in neither tail.
        return self.sigma * (expit(b) * expit(-a) - expit(a) * expit(-b))
