"""Outside knowledge of parameters, as terms of a likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import stack, sum_along
from fitgraph.likelihood.loss import Auxiliary, NamedConstraint
from fitgraph.likelihood.observations import Observation, ObservedLoss
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.data.covariance import cholesky_of
from fitgraph.model.density.blinding import shown
from fitgraph.model.variables import Parameter, ParameterArray, as_value, describe, number, variables_in
from fitgraph.tracing.array import Array


class Constraint(ObservedLoss):
    # What is constrained: an array, or a list of single values.
    _given: Any
    _has_shapes = False
    # That of the distribution in a file that it was read from.
    _name: str | None = None

    def _take(self, subjects: Sequence[Any]) -> None:
        for subject in subjects or [subjects]:
            if not isinstance(subject, Array):
                raise InputError(f"A constraint applies to a Parameter or an expression of them, not to {subject!r}.")
        self._given = [as_value(subject, "What is constrained") for subject in subjects]

    @property
    def _subjects(self) -> list[Array]:
        return list(self._given)

    @property
    def _is_users_constraint(self) -> bool:
        # A Poisson count of several parameters, such as signal + background, is a model in its own right.
        return self._name is None and (self._is_auxiliary or len(self.names) == 1)

    def _take_several(self, subjects: Any) -> Node | None:
        """Take an array or a list, and return it as one vector. Return None for anything else."""
        if isinstance(subjects, Array) and subjects.ndim == 1:
            self._given = subjects
            return subjects.node
        if isinstance(subjects, list | tuple):
            self._take(subjects)
            return stack([cast(each.node, "float64") for each in self._subjects])
        return None

    def _measured(self) -> list[Auxiliary]:
        """For each subject."""
        raise NotImplementedError

    def _auxiliaries(self) -> dict[str, Auxiliary]:
        if isinstance(self._given, ParameterArray):
            return dict(zip(self.names, self._measured(), strict=True))
        pairs = zip(self._given if isinstance(self._given, list) else [], self._measured(), strict=False)
        return {subject.name: auxiliary for subject, auxiliary in pairs if isinstance(subject, Parameter)}

    def _law(self) -> tuple[Any, ...]:
        """Its kind, what was measured, and its widths."""
        raise NotImplementedError

    def _named_constraints(self) -> list[NamedConstraint]:
        if self._name is None:
            return []
        (own,), law = self._observations, self._law()
        uneven = {name: 0.3 + 1 / (i + 2) for i, name in enumerate(sorted(self.names))}
        if not all(isinstance(each, Parameter) for each in self._subjects):
            value = float(np.sum(self._expected(uneven)[0]))
            is_multiple = own.sigmas is None and math.isclose(value, law[-1] * uneven[self.names[0]])
            # Two expressions of the same parameters differ in their value somewhere.
            law += () if is_multiple else (value,)
        return [NamedConstraint(self._name, self.names, law)]

    def _without(self, constraints: set[str]) -> None:
        return None

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        return (0.0, 0) if fixed.issuperset(self.names) else super()._deviance(values, fixed)


class GaussianConstraint(Constraint):
    r"""A Gaussian constraint: a parameter was measured elsewhere as `mean` ± `sigma`.

    Add it to a loss with `+`, or give it in `constraints=`. Toys draw `mean` again, about the true value.

    Parameters
    ----------
    parameter : Parameter, expression or list
        What was measured: a parameter, an expression of parameters, or a list or an array of those.
    mean : float or array_like
        The measured value, or one for each entry of a list.
    sigma : float or array_like, optional
        The error of each. Give either this or `covariance`.
    covariance : array_like, optional
        The covariance matrix of several correlated measurements.

    Warns
    -----
    FitgraphWarning
        When a loss is fitted or tested in which only this constraint has the parameter, and the model has one with a
        similar name. The same holds for the other constraints.

    Notes
    -----
    For a value :math:`\theta`, the mean :math:`m` and the error :math:`\sigma`, the loss is

    .. math:: \frac{(\theta - m)^2}{2\sigma^2} + \log\left(\sqrt{2\pi}\,\sigma\right).

    With a covariance :math:`V`, it is

    .. math:: \tfrac{1}{2} (\theta - m)^T V^{-1} (\theta - m) + \tfrac{1}{2} \log\det(2\pi V).

    Examples
    --------
    >>> x, sigma = fg.Observable("x", -5, 5), fg.Parameter("sigma", 1, 0.1, 5)
    >>> nll = fg.NLL(fg.pdf.Gaussian(x, fg.Parameter("mean", 0), sigma), [-1.0, 0.5, 2.0])
    >>> result = fg.fit(nll + fg.GaussianConstraint(sigma, 1.0, 0.1))
    >>> print(f"{result.values['sigma']:.2f} ± {result.errors['sigma']:.2f}")
    1.01 ± 0.10
    """

    _is_auxiliary = True
    # The Cholesky factor of the covariance, with a diagonal of ones. None if the measurements are independent.
    _mixing: Floats | None = None

    def __init__(
        self, parameter: Array | Sequence[Array], mean: Any, sigma: Any = None, *, covariance: Any = None
    ) -> None:
        if (sigma is None) == (covariance is None):
            raise InputError("A GaussianConstraint takes either sigma or covariance=.")
        if (subjects := self._take_several(parameter)) is not None:
            if isinstance(parameter, Array):
                mean, sigma = (np.full(len(parameter), n) if np.isscalar(n) else n for n in (mean, sigma))
            self._observations = (self._of_several(subjects, mean, sigma, covariance),)
        elif sigma is None:
            raise InputError("A covariance needs a list of parameters. For one alone, give sigma.")
        else:
            self._take([parameter])
            if not 0 < number(sigma, "A constraint's sigma") < math.inf:
                raise InputError(f"A constraint's sigma must be positive and finite, not {sigma}.")
            self._widths = np.array([float(sigma)])
            centre = table(number(mean, "A constraint's mean"))
            self._observations = (Observation(centre, self._subjects[0].node, table(float(sigma))),)
        self._define(self._likelihood_of(self._observations), [], 0.5)

    def _of_several(self, subjects: Node, mean: Any, sigma: Any, covariance: Any) -> Observation:
        """As independent measurements of combinations of the subjects."""
        count, centres = len(self._given), finite_floats(mean, "A constraint's mean")
        if len(centres) != count:
            raise InputError(f"A constraint on {count} parameters needs {count} means, not {len(centres)}.")
        if sigma is not None:
            if np.ndim(sigma) == 2:
                raise InputError("A constraint's sigma is a list. Give a matrix as covariance=.")
            widths = finite_floats(sigma, "A constraint's sigma")
            if len(widths) != count or not (widths > 0).all():
                raise InputError(f"A constraint on {count} parameters needs {count} positive sigmas, not {sigma!r}.")
            self._widths = widths.copy()
            return Observation(table(centres.copy()), subjects, table(self._widths))
        names = [each.name if isinstance(each, Parameter) else f"row {i}" for i, each in enumerate(self._subjects)]
        lower = cholesky_of(covariance, names, "A constraint's covariance")
        self._mixing, self._widths = lower / lower.diagonal(), np.linalg.norm(lower, axis=1)
        unmixing = np.linalg.inv(self._mixing)
        return Observation(table(unmixing @ centres), sum_along(table(unmixing) * subjects), table(lower.diagonal()))

    def _covariance_root(self) -> Floats:
        """The lower Cholesky factor."""
        (own,) = self._observations
        assert own.sigmas
        return np.diag(self._widths) if self._mixing is None else self._mixing * own.sigmas.attr.array

    def _measured(self) -> list[Auxiliary]:
        centres = np.atleast_1d(self._observations[0].array)
        centres = centres if self._mixing is None else self._mixing @ centres
        return list(map(Auxiliary, centres.tolist(), self._widths.tolist()))

    def _law(self) -> tuple[Any, ...]:
        return "Gaussian", *(n for centre, width in self._measured() for n in (centre, width, width))


class PoissonConstraint(Constraint):
    r"""The negative log-likelihood of a Poisson count, such as that of a control region or a counting experiment.

    Parameters
    ----------
    expected : Parameter, expression or list
        The expected count: a parameter, an expression of parameters, or a list or an array of those.
    observed : float or array_like
        The observed count, 0 or more. For several expected counts, one for each or one for all.

    Notes
    -----
    For :math:`n` events observed where :math:`\nu` are expected, the loss is

    .. math:: \nu - n \log\nu + \log\Gamma(n + 1).

    Examples
    --------
    Twelve events are seen over a known background of three:

    >>> result = fg.fit(fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=12))
    >>> print(f"{result.values['signal']:.1f} ± {result.errors['signal']:.1f}")
    9.0 ± 3.5
    """

    def __init__(self, expected: Array | Sequence[Array], observed: Any) -> None:
        if (rates := self._take_several(expected)) is None:
            self._take([expected])
            rates, counts = self._subjects[0].node, np.array(number(observed, "The observed count of one rate"))
        else:
            size = len(self._given)
            counts = finite_floats(np.full(size, observed) if np.isscalar(observed) else observed, "The observed count")
            if len(counts) != size:
                raise InputError(f"A constraint on {size} rates needs {size} observed counts, not {len(counts)}.")
        if (count := first_of(counts[~((counts >= 0) & (counts < math.inf))])) is not None:
            raise InputError(f"The observed count must be finite and not negative, not {count:g}.")
        self._observations = (Observation(table(counts.copy()), rates),)
        self._define(self._likelihood_of(self._observations), [], 0.5)

    def _measured(self) -> list[Auxiliary]:
        counts = np.ravel(self._observations[0].array).tolist()
        return [Auxiliary(count, math.sqrt(max(count, 1.0))) for count in counts]

    def _law(self) -> tuple[Any, ...]:
        # The expected count is a multiple of a parameter where it can be the same as a workspace's.
        return "Poisson", float(self._observations[0].array), float(self._expected(dict.fromkeys(self.names, 1.0))[0])

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        rates, counts = np.ravel(self._expected(values)[0]), np.ravel(self._observations[0].array)
        is_possible = (rates > 0) | ((rates == 0) & (counts == 0))
        if is_possible.all():
            return []
        index = int(np.argmin(is_possible))
        node, place = self._subjects[index].node, f" at index {index}" * (len(rates) > 1)
        own = describe({each.name: values[each.name] for each in variables_in(Parameter, [node])})
        amount = shown(float(rates[index]), 4, [node])
        return [f"The expected count{place} is {amount}{own}, where {counts[index]:g} events are observed."]

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return next(iter(self._problems(values)), None)
