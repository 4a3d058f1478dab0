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
    """-log of a split normal density: `parameter` was measured as `mean`, minus `sigma_low` and plus `sigma_high`.

    For a value θ it is (θ - mean)² / 2σ² + log(√(2π)·(sigma_low + sigma_high)/2), with its minimum at `mean`. That is
    RooBifurGauss(θ, mean, sigma_low, sigma_high), and Combine's `param mean -low/+high`. The curvature jumps at
    `mean`, so take errors from `minos`. Toys draw `mean` from the same density, at the true θ.

    Args:
        parameter: A parameter, or an expression of parameters.
        mean: The measured value.
        sigma_low: σ where the parameter is below `mean`. It is positive.
        sigma_high: σ where the parameter is above `mean`.

    Example:
        >>> known = fg.AsymmetricGaussianConstraint(width, 4.1, 0.3, 0.5)  # 4.1 -0.3 +0.5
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
    """-log of a normal density in log(`parameter`): it was measured as `median`, to within a factor `kappa`.

    For a value θ it is log²(θ/median) / 2log²(kappa) + log(√(2π)·log kappa). Its minimum is at `median`, and it rises
    by ½ at median/kappa and median·kappa. That is Combine's lnN on θ = median·kappa^ν, and up to a constant it is
    RooLognormal(median, θ, kappa). RooLognormal(θ, median, kappa) has another factor 1/θ, which lowers its mode.
    Toys draw `median` again, log-normally about the true θ.

    Args:
        parameter: A parameter, or an expression of parameters, that stays positive.
        median: The measured value.
        kappa: The factor of one standard deviation, above 1: 1.2 for 20%.

    Example:
        >>> known = fg.LogNormalConstraint(background, 100, 1.2)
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
    """-log Poisson(`observed` | `parameter` / `scale`): a yield was estimated as `scale` times a control count.

    For a value θ the likelihood is proportional to θ^observed·exp(-θ/scale), with its maximum at observed·scale.
    That is Combine's `gmN observed scale`, and RooGamma(θ, observed + 1, scale, 0). Toys draw `observed` again.

    Args:
        parameter: A parameter, or an expression of parameters. Give it a lower bound of 0.
        observed: The count in the control sample, 0 or more.
        scale: The yield for each event there. For a factor about 1, it is 1/observed.

    Example:
        >>> known = fg.GammaConstraint(background, 16, 0.25)  # 4 ± 1 events
    """

    _is_auxiliary = True

    def __init__(self, parameter: Array, observed: float, scale: float = 1.0) -> None:
        self._take([parameter])
        subjects, self._scale = self._subjects, _above(0, scale, "A constraint's scale")
        super().__init__(Array(subjects[0].node * table(1 / self._scale)), observed)
        self._given = subjects

    def _measured(self) -> list[Auxiliary]:
        return [Auxiliary(self._scale * count, self._scale * width) for count, width in super()._measured()]
