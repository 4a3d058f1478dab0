"""Profile-likelihood intervals of parameters, and of expressions of them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.structural import reshape
from fitgraph.inference.fit.expression_profile import ExpressionProfile
from fitgraph.inference.fit.propagation import Estimate, expression_of
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.variables import Parameter, by_element, describe, number
from fitgraph.optimize.profile import LowerMinimumError, Profile
from fitgraph.tracing.array import Array

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

Interval = tuple[float, float]


class Intervals(dict[str, Interval]):
    """By name. That of an array parameter gives a row for each element, with zeros for those that are fixed."""

    def __init__(self, intervals: dict[str, Interval], fixed: Sequence[str]) -> None:
        super().__init__(intervals)
        self._all = dict.fromkeys(fixed, (0.0, 0.0)) | intervals

    def __missing__(self, name: str) -> Floats:
        if f"{name}[0]" not in self._all:
            raise KeyError(name)
        return np.array([self._all[each] for each in by_element({name: 0}, self._all)])


def minos(result: Result, subject: Any, sigma: float) -> Interval | Intervals:
    if not 0 < number(sigma, "sigma") < math.inf:
        raise InputError(f"sigma must be positive, not {sigma}.")
    if subject is None:
        names = list(result.names)
    elif isinstance(subject, str | Parameter):
        name = subject if isinstance(subject, str) else subject.name
        if (names := result._names_of(name)) == [name]:
            return _of_parameter(result, name, sigma)
    elif isinstance(subject, Array) or callable(subject):
        return _of_expression(result, subject, sigma)
    else:
        raise InputError(f"minos takes one parameter, its name, an expression or a function, not {subject!r:.200}.")
    found = {}
    for name in names:
        if name not in result.fixed:
            found[name] = _of_parameter(result, name, sigma)
    return Intervals(found, result.fixed)


def _of_parameter(result: Result, name: str, sigma: float) -> Interval:
    index, error = result._problem.index(name), result.errors[name]
    if result._problem.fixed[index]:
        raise InputError(f"'{name}' is fixed, so it has no interval.")
    rise = sigma**2 * _unit_rise(result, f"'{name}'", error, result._plain_variances[index])
    profile = Profile(result._problem, result._point)
    try:
        sides = [profile.crossing(index, direction, rise, sigma * error) for direction in (-1, 1)]
    except LowerMinimumError as lower:
        raise _not_lowest(result, f"'{name}'", lower) from None
    return _interval(f"'{name}'", "the parameter", result.values[name], sides)


def _of_expression(result: Result, subject: Any, sigma: float) -> Interval:
    node, what = cast(expression_of(result, subject), "float64"), "the expression"
    if node.shape not in ((), (1,)):
        raise InputError(f"minos takes an expression of one value, and this has the shape {node.shape}.")
    value, slopes = linearised_at(reshape(node, (1,)), result.values)
    if all(each.name in result.fixed for each in parameters_in([node])):
        raise InputError("The expression depends on no free parameter, so it has no interval.")
    if not np.isfinite(value).all():
        raise InputError(f"The expression is {value[0]} at the minimum, so it has no interval.")
    error = result._estimate(value, slopes).error.item()
    plain = Estimate.of(value, slopes, result._plain_covariance).error.item() if result._is_corrected else error
    rise = sigma**2 * _unit_rise(result, what, error, plain**2)
    profile = ExpressionProfile(result._problem, result._point, reshape(node, ()))
    guess = sigma * (error if 0 < error < math.inf else profile.spread(np.array(list(result.errors.values()))))
    try:
        sides = [profile.crossing(direction, rise, guess) for direction in (-1, 1)]
    except LowerMinimumError as lower:
        raise _not_lowest(result, what, lower) from None
    return _interval(what, "it", value.item(), sides)


def _unit_rise(result: Result, what: str, error: float, plain_variance: float) -> float:
    """The rise of the profile at one standard deviation."""
    if not result.valid:
        raise FitgraphError(f"Minos needs a valid fit. {result.problems[0]}")
    if result.loss._is_weighted and (result._problem.errors == "uncorrected" or not error > 0):
        raise FitgraphError(f"Minos on a weighted fit needs a corrected error of {what}, and there is none.")
    scale = error**2 / plain_variance if 0 < plain_variance < math.inf else 1.0
    return scale * result._problem.unit(result._point.value)


def _not_lowest(result: Result, what: str, lower: LowerMinimumError) -> FitgraphError:
    return FitgraphError(
        f"The profile of {what} passes a lower minimum ({lower.point.value:.10g} against {result.fval:.10g})"
        f"{describe(result._problem.named(lower.point.x))}. Fit again from there."
    )


def _interval(what: str, mover: str, centre: float, sides: Sequence[tuple[float, bool]]) -> Interval:
    for distance, cut_short in sides:
        if cut_short:
            message = f"The interval of {what} ends at {centre + distance:.6g}, where {mover} can go no further."
            warnings.warn(message, FitgraphWarning, stacklevel=5)
    return float(sides[0][0]) + 0.0, float(sides[1][0])
