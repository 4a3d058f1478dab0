"""The types of function."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph.formats.hs3.data import bins_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.graph import ops
from fitgraph.graph.node import table
from fitgraph.likelihood.histfactory import interpolation
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import Value, as_value
from fitgraph.tracing.array import Array


def expression(scope: Scope, entry: Entry) -> Value:
    parsed = parse_formula(entry.text("expression"))
    names = [name for name in parsed.mentioned if name in parsed.names or scope.knows(name)]
    result = parsed.compute({name: scope.resolve(name, entry) for name in names})
    return result if isinstance(result, Array) else float(result)


def polynomial(x: Value, coefficients: Sequence[Value]) -> Value:
    return functools.reduce(lambda total, each: total * x + each, coefficients[::-1]) if coefficients else 0.0


def weighted_sum(scope: Scope, entry: Entry) -> Value:
    terms, weights = scope.values(entry, "samples"), scope.values(entry, "coefficients")
    if len(weights) == len(terms) - 1:
        weights.append(1 - sum(weights))
    if len(weights) != len(terms):
        raise entry.error(f"It has {len(terms)} samples and {len(weights)} coefficients.")
    return sum(weight * term for weight, term in zip(weights, terms, strict=True))


def histogram(scope: Scope, entry: Entry, *, per_volume: bool = False) -> Value:
    """0 outside its bins."""
    data = entry.child("data")
    edges, contents = bins_of(data)
    if per_volume:
        contents = contents / functools.reduce(np.multiply.outer, map(np.diff, edges)).ravel()
    place: Any = 0
    inside: Any = True
    for axis, own in zip(data.children("axes"), edges, strict=True):
        x: Any = as_value(scope.resolve(axis.name, axis), "An axis")
        place = place * (len(own) - 1) + np.searchsorted(own[1:-1], x, side="right")
        inside = (x >= own[0]) & (x <= own[-1]) & inside
    return as_value(np.where(inside, np.take(Array(table(contents)), place), 0.0), "A histogram")


def _interpolated(scope: Scope, entry: Entry) -> Value:
    """RooFit's FlexibleInterpVar. Codes 0 and 2 add a shift, and 1, 4 and 5 multiply."""
    alphas, nominal = scope.values(entry, "vars"), entry.number("nom")
    lows, highs = (entry.numbers(key, len(alphas)) for key in ("low", "high"))
    codes = entry.numbers("interpolationCodes", len(alphas)) if "interpolationCodes" in entry else [0] * len(alphas)
    total = table(nominal)
    for value, low, high, code in zip(alphas, lows, highs, codes, strict=True):
        alpha = as_value(value, "A variable").node
        if code in (0, 2):
            even = interpolation.even_part(f"code{code:g}", alpha)
            total += alpha * ((high - low) / 2) + even * ((high + low) / 2 - nominal)
        elif code not in (1, 4, 5):
            raise entry.error(f"The interpolation code {code:g} is not supported.")
        elif not (low * nominal > 0 and high * nominal > 0):
            raise entry.error(f"With the interpolation code {code:g}, 'low' and 'high' must have the sign of 'nom'.")
        else:
            ratios = np.array([low, high]) / nominal
            factor = ops.exp(interpolation.log_power(alpha, *map(table, np.log(ratios))))
            inner = interpolation.polynomial(alpha, list(map(table, interpolation.polynomial_coefficients(*ratios))))
            total *= factor if code == 1 else ops.where(ops.absolute(alpha) < 1, inner, factor)
    return Array(total)


FUNCTIONS: Readers = {
    "generic_function": expression,
    "generic": expression,
    "sum": lambda scope, entry: sum(scope.values(entry, "summands"), 0.0),
    "product": lambda scope, entry: math.prod(scope.values(entry, "factors"), start=1.0),
    "polynomial": lambda scope, entry: polynomial(scope.value(entry, "x"), scope.values(entry, "coefficients")),
    "weighted_sum": weighted_sum,
    "histogram": histogram,
    "interpolation0d": _interpolated,
}
