"""Distributions that depend on no observable, as terms of the likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import constant_of
from fitgraph.likelihood.constraints import GaussianConstraint, PoissonConstraint
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import Parameter, Value, as_value
from fitgraph.tracing.array import Array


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


def constraint_of(entry: Entry, values: Mapping[str, Value]) -> Loss:
    if entry.type in ("gaussian_dist", "normal_dist"):
        centre, subject = _measured_and_subject(entry, values["x"], values["mean"])
        return GaussianConstraint(subject, centre, _constant(entry, values["sigma"], "'sigma'"))
    if entry.type == "poisson_dist":
        count = _constant(entry, values["x"], "'x'")
        # RooPoisson rounds down unless it is told not to.
        count = math.floor(count) if entry.content.get("integer") else count
        return PoissonConstraint(as_value(values["mean"], "The mean"), count)
    if entry.type == "lognormal_dist" and (x := _constant(entry, values["x"], "'x'")) > 0:
        sigma = _constant(entry, values["sigma"], "'sigma'")
        return GaussianConstraint(as_value(values["mu"], "'mu'"), math.log(x), abs(sigma))
    raise entry.error(f"It depends on no observable, and such a {entry.type} is not supported as a constraint.")
