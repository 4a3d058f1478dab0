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
    """1 + c1·x + c2·x² + ..."""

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
    """1 + c1·T1 + c2·T2 + ..., with the observable's range mapped to [-1, 1]."""

    def _following(self, k: int, z: Any, last: Any, before: Any) -> Any:
        return 2 * z * last - before

    def _area(self, k: int, p: Sequence[Any]) -> Any:
        return p[2] / 4 if k == 1 else p[k + 1] / (2 * k + 2) - p[k - 1] / (2 * k - 2)


class Legendre(_Orthogonal):
    """1 + c1·P1 + c2·P2 + ..., with the observable's range mapped to [-1, 1]."""

    def _following(self, k: int, z: Any, last: Any, before: Any) -> Any:
        return (2 * k - 1) / k * z * last - (k - 1) / k * before

    def _area(self, k: int, p: Sequence[Any]) -> Any:
        return (p[k + 1] - p[k - 1]) / (2 * k + 1)


class Bernstein(_Series):
    """Σ cₖ·C(n, k)·zᵏ(1 - z)ⁿ⁻ᵏ, with the observable's range mapped to z in [0, 1].

    It is positive if the coefficients are. Their common scale has no effect, so a fit must hold one of them.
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
