"""Constraints that are not symmetric about their minimum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import table
from fitgraph.likelihood.combine.split_normal import SplitNormal, split_normal_offsets
from fitgraph.likelihood.constraints import Constraint, PoissonConstraint
from fitgraph.likelihood.loss import Auxiliary, Draw, Tables
from fitgraph.likelihood.observations import Observation
from fitgraph.model.density.blinding import shown
from fitgraph.model.variables import describe, number
from fitgraph.tracing.array import Array


def _above(least: float, value: Any, what: str, advice: str = "") -> float:
    if not least < (checked := number(value, what)) < math.inf:
        raise InputError(f"{what} must be finite and above {least:g}, not {value}.{advice}")
    return checked


class _SplitAuxiliary(Auxiliary):
    """`width` is the mean of the two sides'."""

    below: float
    above: float

    @classmethod
    def of(cls, centre: float, below: float, above: float) -> Self:
        auxiliary = cls(centre, (below + above) / 2)
        auxiliary.below, auxiliary.above = below, above
        return auxiliary

    def pull(self, value: float, error: float) -> tuple[float, float]:
        return Auxiliary(self.centre, self.below if value < self.centre else self.above).pull(value, error)

    def one_sigma(self, around: float) -> tuple[float, float]:
        return around - self.below, around + self.above

    def __str__(self) -> str:
        return f"{self.centre:.6g} -{self.below:.6g} +{self.above:.6g}"


class _LogAuxiliary(Auxiliary):
    """`width` is that of the parabola at the minimum, centre·log(kappa)."""

    @property
    def _kappa(self) -> float:
        return math.exp(self.width / self.centre)

    def pull(self, value: float, error: float) -> tuple[float, float]:
        if not value > 0:
            return math.nan, math.nan
        return Auxiliary(0.0, self.width / self.centre).pull(math.log(value / self.centre), error / value)

    def one_sigma(self, around: float) -> tuple[float, float]:
        return around / self._kappa, around * self._kappa

    def __str__(self) -> str:
        return f"{self.centre:.6g} ×/÷ {self._kappa:.6g}"


class AsymmetricGaussianConstraint(Constraint):
    r"""A constraint from a measurement with different errors below and above its value.

    The curvature jumps at `mean`, so take errors from `minos`. Toys draw `mean` from the same density, at the true
    value of the parameter.

    Parameters
    ----------
    parameter : Parameter or expression
        What was measured.
    mean : float
        The measured value.
    sigma_low : float
        The error where the parameter is below `mean`, as a positive number.
    sigma_high : float
        The error where the parameter is above `mean`.

    Notes
    -----
    The loss is that of a split normal density, with its minimum at the mean :math:`m`:

    .. math:: \frac{(\theta - m)^2}{2\sigma^2} + \log\left(\sqrt{2\pi}\,\frac{\sigma_- + \sigma_+}{2}\right),

    where :math:`\sigma` is :math:`\sigma_-` below :math:`m` and :math:`\sigma_+` above. That is
    `RooBifurGauss(θ, mean, sigma_low, sigma_high)`, and Combine's `param mean -low/+high`.

    Examples
    --------
    A width was measured as 4.1 -0.3 +0.5. The loss rises by a half at each end:

    >>> known = fg.AsymmetricGaussianConstraint(fg.Parameter("width", 4), 4.1, 0.3, 0.5)
    >>> print(f"{known(3.8) - known(4.1):.2f}, {known(4.6) - known(4.1):.2f}")
    0.50, 0.50
    """

    _is_auxiliary = True

    def __init__(self, parameter: Array, mean: float, sigma_low: float, sigma_high: float) -> None:
        self._take([parameter])
        if not math.isfinite(centre := number(mean, "A constraint's mean")):
            raise InputError(f"A constraint's mean must be finite, not {mean}.")
        self._below = _above(0, sigma_low, "A constraint's sigma_low", " Give its size, without the sign.")
        self._above = _above(0, sigma_high, "A constraint's sigma_high")
        below, above, width = table(self._below), table(self._above), table((self._below + self._above) / 2)
        self._observations = (SplitNormal(table(centre), self._subjects[0].node, width, below=below, above=above),)
        self._define(self._likelihood_of(self._observations), [], 0.5)

    def _measured(self) -> list[Auxiliary]:
        return [_SplitAuxiliary.of(float(self._observations[0].array), self._below, self._above)]

    def _law(self) -> tuple[Any, ...]:
        return "Gaussian", self._measured()[0].centre, self._below, self._above

    def _toys(self, values: Mapping[str, float]) -> Draw:
        (truth,), (own,) = self._checked_expectation(values, "toys"), self._observations
        below, above = np.array([self._below]), np.array([self._above])

        def draw(generator: Generator) -> Tables:
            return {own.data: np.asarray(truth + split_normal_offsets(generator, below, above)[0])}

        return draw


class LogNormalConstraint(Constraint):
    r"""A log-normal constraint: a positive parameter was measured as `median`, to within a factor `kappa`.

    Toys draw `median` again, log-normally about the true value of the parameter.

    Parameters
    ----------
    parameter : Parameter or expression
        What was measured. It must stay positive.
    median : float
        The measured value.
    kappa : float
        The factor of one standard deviation, above 1: 1.2 for 20%.

    Notes
    -----
    For a value :math:`\theta` and the median :math:`m`, the loss is

    .. math:: \frac{\log^2(\theta / m)}{2 \log^2\kappa} + \log\left(\sqrt{2\pi} \log\kappa\right).

    Its minimum is at :math:`m`, and it rises by ½ at :math:`m / \kappa` and :math:`m \kappa`. That is Combine's `lnN`
    on :math:`\theta = m \kappa^\nu`, and up to a constant it is `RooLognormal(median, θ, kappa)`.
    `RooLognormal(θ, median, kappa)` has another factor :math:`1 / \theta`, which lowers its mode.

    Examples
    --------
    >>> known = fg.LogNormalConstraint(fg.Parameter("background", 90, 1), 100, 1.2)
    >>> print(f"{known(120) - known(100):.2f}")
    0.50
    """

    _is_auxiliary = True

    def __init__(self, parameter: Array, median: float, kappa: float) -> None:
        self._take([parameter])
        centre = math.log(_above(0, median, "A constraint's median"))
        self._sigma = math.log(_above(1, kappa, "A constraint's kappa", " It is a factor: 1.2 for 20%."))
        self._observations = (Observation(table(centre), ops.log(self._subjects[0].node), table(self._sigma)),)
        self._define(self._likelihood_of(self._observations), [], 0.5)

    def _measured(self) -> list[Auxiliary]:
        median = math.exp(self._observations[0].array)
        return [_LogAuxiliary(median, median * self._sigma)]

    def _law(self) -> tuple[Any, ...]:
        return "Log-normal", self._measured()[0].centre, math.exp(self._sigma)

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        node = self._subjects[0].node
        if (value := float(self._evaluated([node], values)[0])) > 0:
            return None
        own = describe({name: values[name] for name in self.names})
        return f"A log-normal constraint needs a positive value, and has {shown(value, 4, [node])}{own}."


class GammaConstraint(PoissonConstraint):
    r"""A constraint on a yield that was estimated as `scale` times the count in a control sample.

    Toys draw `observed` again.

    Parameters
    ----------
    parameter : Parameter or expression
        The yield. Give it a lower bound of 0.
    observed : float
        The count in the control sample, 0 or more.
    scale : float, default 1
        The yield for each event in the control sample. For a factor near 1, it is `1 / observed`.

    Notes
    -----
    For a yield :math:`\theta`, the count :math:`n` and the scale :math:`s`, the loss is that of a Poisson count with
    the mean :math:`\theta / s`:

    .. math:: \frac{\theta}{s} - n \log\frac{\theta}{s} + \log\Gamma(n + 1).

    Its minimum is at :math:`n s`. That is Combine's `gmN observed scale`, and `RooGamma(θ, observed + 1, scale, 0)`.

    Examples
    --------
    >>> result = fg.fit(fg.GammaConstraint(fg.Parameter("background", 3, 0), 16, 0.25))
    >>> print(f"{result.values['background']:.1f} ± {result.errors['background']:.1f}")
    4.0 ± 1.0
    """

    _is_auxiliary = True

    def __init__(self, parameter: Array, observed: float, scale: float = 1.0) -> None:
        self._take([parameter])
        subjects, self._scale = self._subjects, _above(0, scale, "A constraint's scale")
        super().__init__(Array(subjects[0].node * table(1 / self._scale)), observed)
        self._given = subjects

    def _measured(self) -> list[Auxiliary]:
        return [Auxiliary(self._scale * count, self._scale * width) for count, width in super()._measured()]
