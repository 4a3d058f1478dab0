"""Distributions that depend on no observable, as terms of the likelihood."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Scope, constant_of
from fitgraph.graph import ops
from fitgraph.graph.node import Node
from fitgraph.likelihood.constraints import GaussianConstraint, PoissonConstraint
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.skewed_constraints import AsymmetricGaussianConstraint, GammaConstraint, LogNormalConstraint
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.variables import Parameter, Value, as_value, variables_in
from fitgraph.tracing.array import Array
from fitgraph.tracing.graphs import Graph


def _measured_and_subject(entry: Entry, x: Value, mean: Value) -> tuple[float, Array]:
    """Files put the measured value on either side. If both are constant, one is a parameter that is held."""

    def rank(value: Value) -> tuple[bool, ...]:
        is_nominal = isinstance(value, Parameter) and value.name.startswith("nom")
        return constant_of(value) is None, isinstance(value, Array), not is_nominal

    measured, subject = sorted([mean, x], key=rank)
    return _constant(entry, measured, "the variable or its mean"), as_value(subject, "What is constrained")


def _constant(entry: Entry, value: Value, what: str) -> float:
    if (found := constant_of(value)) is None:
        raise entry.error(f"It depends on no observable, so it is a constraint, in which {what} must be constant.")
    return found


def gaussian(entry: Entry, xs: Sequence[Value], means: Sequence[Value], covariance: Any) -> Loss:
    centres, subjects = zip(*(_measured_and_subject(entry, *pair) for pair in zip(xs, means, strict=True)), strict=True)
    matrix = [[_constant(entry, each, "the covariance") for each in row] for row in covariance]
    return GaussianConstraint(subjects, centres, covariance=matrix)


def _log_normal(mu: Array, median: float, sigma: float) -> Loss:
    """Where `mu` is the logarithm of a parameter, that parameter is what is constrained, and has a pull."""
    logged = [each for each in variables_in(Parameter, [mu.node]) if ops.log(each.node) is mu.node]
    if logged and 1e-6 < sigma < 100:
        return LogNormalConstraint(logged[0], median, math.exp(sigma))
    return GaussianConstraint(mu, math.log(median), sigma)


def bare_loss(node: Node, errordef: float = 0.5, *, declared: Sequence[Node] = (), kind: type[Loss] = Loss) -> Loss:
    parameters = variables_in(Parameter, [*declared, node])
    return kind(functools.partial(_call, Graph(tuple(each.node for each in parameters), (node,))), parameters, errordef)


def _call(graph: Graph, *values: Any) -> Any:
    return graph(*values)


def of_heights(scope: Scope, entry: Entry, heights: Any) -> Loss:
    """Any other shape, as a penalty. RooFit normalises it over its parameters, which gives a constant."""
    node = as_value(heights, "A constraint").node
    if observables_in([node]) or scope.measured & {each.name for each in variables_in(Parameter, [node])}:
        raise entry.error("Of its kind, a constraint with a global or conditional observable is not supported.")
    return bare_loss(-ops.log(node))


def constraint_of(entry: Entry, values: Mapping[str, Value]) -> Loss:
    if entry.type in ("gaussian_dist", "normal_dist"):
        centre, subject = _measured_and_subject(entry, values["x"], values["mean"])
        return GaussianConstraint(subject, centre, _constant(entry, values["sigma"], "'sigma'"))
    if entry.type == "poisson_dist":
        count = _constant(entry, values["x"], "'x'")
        # RooPoisson rounds down unless it is told not to.
        count = math.floor(count) if entry.content.get("integer") else count
        return PoissonConstraint(as_value(values["mean"], "The mean"), count)
    if entry.type == "lognormal_dist" and constant_of(values["x"]) is None:
        mu, sigma = (_constant(entry, values[key], f"'{key}'") for key in ("mu", "sigma"))
        # The density's factor 1/x moves its peak down.
        return LogNormalConstraint(as_value(values["x"], "'x'"), math.exp(mu - sigma**2), math.exp(abs(sigma)))
    if entry.type == "lognormal_dist" and (x := _constant(entry, values["x"], "'x'")) > 0:
        sigma = _constant(entry, values["sigma"], "'sigma'")
        return _log_normal(as_value(values["mu"], "'mu'"), x, abs(sigma))
    if entry.type == "bifurkated_gaussian_dist":
        centre, subject = _measured_and_subject(entry, values["x"], values["mean"])
        left, right = (_constant(entry, values[key], f"'{key}'") for key in ("sigmaL", "sigmaR"))
        # The sides are those of x, so they change places if the subject is the mean.
        return AsymmetricGaussianConstraint(
            subject, centre, *((left, right) if subject is values["x"] else (right, left))
        )
    if entry.type == "gamma_dist":
        gamma, beta, mu = (_constant(entry, values[key], f"'{key}'") for key in ("gamma", "beta", "mu"))
        subject = as_value(values["x"], "'x'")
        return GammaConstraint(subject - mu if mu else subject, gamma - 1, beta)
    raise entry.error(f"It depends on no observable, and such a {entry.type} is not supported as a constraint.")
