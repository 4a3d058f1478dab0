"""Polynomials in the power, Chebyshev, Legendre and Bernstein bases."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

from fitgraph.errors import InputError
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable, Value, as_values
from fitgraph.tracing.array import Array


def _powers(x: Any, degree: int) -> list[Any]:
    return [1.0, *itertools.accumulate([x] * degree, operator.mul)]


class _Series(Pdf):
    x: Observable
    coefficients: Sequence[Value]

    _advice_when_negative: ClassVar[str] = "Bound the coefficients, or use Bernstein, which cannot go negative."

    def __post_init__(self) -> None:
        self.coefficients = as_values(self.coefficients, f"The coefficients of {type(self).__name__}")
        super().__post_init__()


class Polynomial(_Series):
    r"""A polynomial in powers of the observable, for a smooth background.

    Its coefficients are strongly correlated unless the range is centred on 0, so `Chebyshev` is usually easier to fit.

    Parameters
    ----------
    x : Observable
        The observable.
    coefficients : list of Value
        c₁, c₂ and so on. The constant term is always 1, since the normalisation fixes the overall size.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto 1 + c_1 x + c_2 x^2 + \dots

    It is normalised in closed form. It can go negative, which `Bernstein` avoids. RooFit calls it RooPolynomial.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 2)
    >>> fg.pdf.Polynomial(x, [fg.Parameter("c1", 1)]).pdf([0, 1, 2]).round(3)
    array([0.25, 0.5 , 0.75])
    """

    def shape(self, x: Array) -> Any:
        return sum(map(operator.mul, self.coefficients, _powers(x, len(self.coefficients))[1:]), 1.0)

    def integral(self, low: Value, high: Value) -> Any:
        # With high - low taken out of each highᵏ⁺¹ - lowᵏ⁺¹, so that a narrow range far from 0 does not cancel.
        lows = _powers(low, len(self.coefficients))
        quotients = list(itertools.accumulate(lows, lambda before, power: before * high + power))
        return (high - low) * sum((c * quotients[k] / (k + 1) for k, c in enumerate(self.coefficients, 1)), 1.0)


class _Orthogonal(_Series):
    """1 + Σ cₖ·pₖ(z), with the observable's range mapped to z in [-1, 1]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finite(self.x, f"The polynomial '{self.label}'")

    def _following(self, k: int, z: Any, last: Any, before: Any) -> Any:
        """pₖ from the two before it."""
        raise NotImplementedError

    def _area(self, k: int, p: Sequence[Any]) -> Any:
        """An antiderivative of pₖ in z."""
        raise NotImplementedError

    def _polynomials(self, x: Value, degree: int) -> list[Any]:
        z = (x - (self.x.low + self.x.high) / 2) * (2 / (self.x.high - self.x.low))
        found: list[Any] = [1.0, z]
        for k in range(2, degree + 1):
            found.append(self._following(k, z, found[-1], found[-2]))
        return found

    def shape(self, x: Array) -> Any:
        p = self._polynomials(x, len(self.coefficients))
        return sum((c * p[k] for k, c in enumerate(self.coefficients, 1)), 1.0)

    def integral(self, low: Value, high: Value) -> Any:
        return (self._antiderivative(high) - self._antiderivative(low)) * ((self.x.high - self.x.low) / 2)

    def _antiderivative(self, x: Value) -> Any:
        p = self._polynomials(x, len(self.coefficients) + 1)
        return sum((c * self._area(k, p) for k, c in enumerate(self.coefficients, 1)), p[1])


class Chebyshev(_Orthogonal):
    r"""A sum of Chebyshev polynomials, for a smooth background with weakly correlated coefficients.

    Parameters
    ----------
    x : Observable
        The observable. Its range must be finite.
    coefficients : list of Value
        c₁, c₂ and so on. The constant term is always 1.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto 1 + c_1 T_1(z) + c_2 T_2(z) + \dots

    Here z runs from -1 to 1 over the range of `x`, and T₁ = z, T₂ = 2z² - 1, ... are the polynomials of the first kind.
    It is normalised in closed form. It can go negative, which `Bernstein` avoids. RooFit calls it RooChebychev.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 10)
    >>> fg.pdf.Chebyshev(x, [fg.Parameter("c1", -0.5), fg.Parameter("c2", 0.1)]).pdf([0, 5, 10]).round(3)
    array([0.166, 0.093, 0.062])
    """

    def _following(self, k: int, z: Any, last: Any, before: Any) -> Any:
        return 2 * z * last - before

    def _area(self, k: int, p: Sequence[Any]) -> Any:
        return p[2] / 4 if k == 1 else p[k + 1] / (2 * k + 2) - p[k - 1] / (2 * k - 2)


class Legendre(_Orthogonal):
    r"""A sum of Legendre polynomials, for the distribution of the cosine of an angle.

    Parameters
    ----------
    x : Observable
        The observable. Its range must be finite.
    coefficients : list of Value
        c₁, c₂ and so on. The constant term is always 1.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto 1 + c_1 P_1(z) + c_2 P_2(z) + \dots

    Here P₁ = z, P₂ = (3z² - 1)/2, ..., and z runs from -1 to 1 over the range of `x`. So z is the cosine itself only if
    the range is [-1, 1]. It is normalised in closed form, and can go negative. RooFit's RooLegendre is a single one of
    these polynomials, not their sum.

    Examples
    --------
    The distribution 1 + cos²θ is proportional to 1 + P₂/2.

    >>> cosine = fg.Observable("cosine", -1, 1)
    >>> fg.pdf.Legendre(cosine, [0, 0.5]).pdf([0, 1]).round(3)
    array([0.375, 0.75 ])
    """

    def _following(self, k: int, z: Any, last: Any, before: Any) -> Any:
        return (2 * k - 1) / k * z * last - (k - 1) / k * before

    def _area(self, k: int, p: Sequence[Any]) -> Any:
        return (p[k + 1] - p[k - 1]) / (2 * k + 1)


class Bernstein(_Series):
    r"""A sum of Bernstein polynomials, for a smooth background that must not go negative.

    Parameters
    ----------
    x : Observable
        The observable. Its range must be finite.
    coefficients : list of Value
        c₀ to cₙ for a polynomial of degree n, and at most 1,000 of them. The density is positive if they are, so give
        them a lower bound of 0. A common factor has no effect, so make one of them a plain number.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \sum_{k=0}^n c_k \binom{n}{k} z^k (1 - z)^{n - k}

    Here z runs from 0 to 1 over the range of `x`. It is normalised in closed form. RooFit calls it RooBernstein.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 10)
    >>> fg.pdf.Bernstein(x, [1, fg.Parameter("c1", 0.3, 0), fg.Parameter("c2", 0.2, 0)]).pdf([0, 5, 10]).round(3)
    array([0.2 , 0.09, 0.04])
    """

    _advice_when_negative: ClassVar[str] = "Give the coefficients a lower bound of 0."

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finite(self.x, f"The polynomial '{self.label}'")
        # Soon after that, the binomial coefficients overflow.
        if not 0 < len(self.coefficients) <= 1000:
            raise InputError("Bernstein needs at least one coefficient, and at most 1,000.")

    def _series(self, x: Value, coefficients: Sequence[Any]) -> Any:
        n, scale = len(coefficients) - 1, 1 / (self.x.high - self.x.low)
        rising, falling = _powers((x - self.x.low) * scale, n), _powers((self.x.high - x) * scale, n)
        return sum(c * (float(math.comb(n, k)) * rising[k] * falling[n - k]) for k, c in enumerate(coefficients))

    def shape(self, x: Array) -> Any:
        return self._series(x, self.coefficients)

    def integral(self, low: Value, high: Value) -> Any:
        # The antiderivative is such a series too, of the running sums of the coefficients.
        sums = [0.0, *itertools.accumulate(self.coefficients)]
        width = (self.x.high - self.x.low) / len(self.coefficients)
        return (self._series(high, sums) - self._series(low, sums)) * width
