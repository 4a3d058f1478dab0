"""RooFit normalises a constraint over the range of its global observable, which matters where that is narrow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fitgraph.formats.hs3.constraints import bare_loss
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Scope, constant_of
from fitgraph.graph import ops
from fitgraph.graph.node import Node, added, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import stack, sum_along
from fitgraph.likelihood.loss import Draw, Loss
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.integration.gauss_legendre import gauss_legendre
from fitgraph.model.variables import Parameter, as_value, variables_in

# A range that reaches this many σ each way changes the likelihood by under 1e-4 within 3 σ of the centre.
_WIDE = 6.75
_SHAPES = {
    "bifurkated_gaussian_dist": "exp(-0.5*((x-mean)/(x<mean ? sigmaL : sigmaR))^2)",
    "gamma_dist": "exp((gamma-1)*log((x-mu)/beta)-(x-mu)/beta-lgamma(gamma))/beta",
    "lognormal_dist": "exp(-0.5*((log(x)-mu)/sigma)^2)/x",
    "poisson_dist": "exp(x*log(mean)-mean-lgamma(x+1))",
}
_PANELS = 64


class Truncation(Loss):
    """The logarithm of the chance that the global observables lie within their ranges. It has no data of its own."""

    _is_auxiliary = True

    def _toys(self, values: Mapping[str, float]) -> Draw:
        return lambda _: {}

    def _resampled(self) -> Draw:
        return lambda _: {}

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        return 0.0, 0


def truncation_of(scope: Scope, constraints: Iterable[str]) -> Loss | None:
    normals, others = list[Any](), list[Any]()
    for entry in (scope.index.find("distributions", name) for name in constraints):
        measured = scope.measured & scope.index.names_behind(entry.name) & scope.variables.keys()
        if len(measured) != 1 or entry.type not in (*_SHAPES, "gaussian_dist"):
            continue
        variable = scope.variables[name := next(iter(measured))]
        value, low, high = variable.completed()
        if entry.type != "gaussian_dist":
            others += filter(None, [_by_quadrature(scope, entry, name, low, high)])
        elif name in (entry.get("x"), entry.get("mean")) and (sigma := constant_of(scope.value(entry, "sigma"))):
            subject = as_value(scope.value(entry, "mean" if name == entry.get("x") else "x"), "What is constrained")
            if min(value - low, high - value) < _WIDE * abs(sigma) and low < high:
                normals.append(
                    (subject.node, *np.clip([low, high], value - 99 * abs(sigma), value + 99 * abs(sigma)), abs(sigma))
                )
    if normals:
        subjects, (lows, highs, sigmas) = (
            stack([each[0] for each in normals]),
            map(table, np.array([each[1:] for each in normals]).T),
        )
        below, above = (ops.erfc((end - subjects) / (sigmas * math.sqrt(2))) for end in (lows, highs))
        others.append(sum_along(ops.log(0.5 * (below - above))))
    has_parameters = others and variables_in(Parameter, others)
    return bare_loss(added(others), kind=Truncation) if has_parameters else None


def _by_quadrature(scope: Scope, entry: Entry, name: str, low: float, high: float) -> Node | None:
    """None where the range takes in all of it."""
    value = float(scope.variables[name].value or 0)
    if not -math.inf < low < high < math.inf:
        return None
    if entry.type == "poisson_dist":
        if low <= 0 and high > value + 2 * _WIDE * (1 + math.sqrt(max(value, 0))):
            return None
        reach = 30 * (1 + math.sqrt(max(value, 0)))
        points = np.arange(math.floor(max(low, value - reach, 0)), math.floor(min(high, value + reach)) + 1.0)
        weights = np.ones(len(points))
    else:
        # The panels are finest around the measured value.
        scale = 1e-3 * (abs(value) or high - low)
        ends = np.arcsinh((np.array([low, high]) - value) / scale)
        points, weights = gauss_legendre(value + scale * np.sinh(np.linspace(ends[0], ends[1], _PANELS + 1)))
    formula = parse_formula(_SHAPES[entry.type])
    heights: Any = formula.evaluate({key: scope.value(entry, key) for key in formula.names})
    (node,) = substitute([heights.node], {as_value(scope.resolve(name, entry), "It").node: table(points)})
    return ops.log(sum_along(node * table(weights)))
