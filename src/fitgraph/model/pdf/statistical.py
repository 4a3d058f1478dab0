"""The gamma, Student and Poisson distributions.

Their integrals are incomplete gamma and beta functions, whose derivatives in the shape would be numerical. Quadrature
and summation give exact ones.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.pdf.arguments import require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy.special import gammaln, xlogy

_MAX_COUNTS = 10_000_000


class Gamma(Pdf):
    """(x - mu)^(gamma - 1)·exp(-(x - mu) / beta), and 0 below `mu`."""

    x: Observable
    gamma: Value
    beta: Value
    mu: Value = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "gamma", "beta")
        super().__post_init__()

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mu) * (1 / self.beta)
        # The last term keeps a large gamma from overflowing.
        return np.where(x < self.mu, -np.inf, xlogy(self.gamma - 1, t) - t - gammaln(self.gamma))


class StudentT(Pdf):
    """(1 + t²/ndf)^(-(ndf + 1)/2) for t = (x - mean) / sigma."""

    x: Observable
    mean: Value
    sigma: Value
    ndf: Value

    def __post_init__(self) -> None:
        require_positive(self, "sigma", "ndf")
        super().__post_init__()

    def log_shape(self, x: Array) -> Any:
        t = (x - self.mean) * (1 / self.sigma)
        return -0.5 * (self.ndf + 1) * np.log1p(t * t * (1 / self.ndf))


class Poisson(Pdf):
    """meanˣ·exp(-mean) / x!, on the whole numbers in the observable's range."""

    x: Observable
    mean: Value

    def __post_init__(self) -> None:
        if isinstance(self.mean, numbers.Real) and not 0 <= float(self.mean) < math.inf:
            raise InputError(f"The 'mean' of Poisson must be 0 or more, and finite, not {self.mean}.")
        super().__post_init__()
        x = self.x
        require_finite(x, "Poisson is summed over its counts, so it", "End it well above the largest count.")
        if (value := first_of(value for value in x.values or () if value < 0 or value % 1)) is not None:
            raise InputError(f"Poisson takes whole numbers from 0 up, but '{x.name}' can be {value:g}.")
        if not x.values and not 0 < len(self._counts()) <= _MAX_COUNTS:
            raise InputError(
                f"Poisson needs between 1 and {_MAX_COUNTS:,} whole numbers from 0 up in the range of '{x.name}', "
                f"which is [{x.low:g}, {x.high:g}]."
            )

    def _counts(self) -> range:
        first = max(math.ceil(self.x.low), 0)
        return range(first, min(math.floor(self.x.high), first + _MAX_COUNTS) + 1)

    def _discrete(self) -> dict[str, Floats]:
        counts = self._counts()
        return super()._discrete() or {self.x.name: np.arange(counts.start, counts.stop, dtype=float)}

    def log_shape(self, x: Array) -> Any:
        return xlogy(x, self.mean) - self.mean - gammaln(x + 1)
