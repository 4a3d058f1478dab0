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
    r"""The gamma density, which rises from a threshold as a power and then falls exponentially.

    It describes a sum of exponential waiting times. With gamma = ndf / 2 and beta = 2 it is the χ² distribution.

    Parameters
    ----------
    x : Observable
        The observable.
    gamma : Value
        The shape, which must be positive. For 1 the density is an exponential.
    beta : Value
        The scale, in the units of `x`. It must be positive, and is not a rate.
    mu : Value, default 0
        The threshold, below which the density is 0.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto (x - \mu)^{\gamma - 1} \, e^{-(x - \mu)/\beta}

    It is normalised by numerical integration. RooFit calls it RooGamma.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 20)
    >>> fg.pdf.Gamma(x, gamma=3, beta=1).pdf([1, 2, 5]).round(3)
    array([0.184, 0.271, 0.084])
    """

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
    r"""Student's t density, a symmetric peak with longer tails than a Gaussian's, for data with outliers.

    Parameters
    ----------
    x : Observable
        The observable.
    mean : Value
        The position of the peak.
    sigma : Value
        The scale, which must be positive. It approaches the standard deviation as `ndf` grows.
    ndf : Value
        The number of degrees of freedom, which must be positive but need not be whole. For 1 the density is a
        Breit-Wigner, and for a large number a Gaussian.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    With t = (x - mean) / sigma and n for `ndf`,

    .. math:: f(x) \propto (1 + t^2/n)^{-(n + 1)/2}

    It is normalised by numerical integration. RooFit calls it RooStudentT.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> fg.pdf.StudentT(x, mean=0, sigma=1, ndf=3).pdf([0, 3]).round(3)
    array([0.373, 0.023])
    """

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
    r"""The Poisson distribution, for an observable that is a count, such as the number of hits in an event.

    Parameters
    ----------
    x : Observable
        The count. Its range must be finite, so end it well above the largest count. It can hold up to 10 million whole
        numbers. Data that are not whole numbers are refused.
    mean : Value
        The mean count, before the range cuts anything off. It must be 0 or more.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: P(x) \propto \frac{\mu^x e^{-\mu}}{x!}

    Here μ is `mean`. The probabilities add up to 1 over the whole numbers in the range. RooFit calls it RooPoisson.

    Examples
    --------
    >>> hits = fg.Observable("hits", 0, 50)
    >>> fg.pdf.Poisson(hits, fg.Parameter("mean", 3, 0)).pdf([0, 1, 2]).round(3)
    array([0.05 , 0.149, 0.224])
    """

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
