"""The types of function."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.hs3.data import bins_of, count_of, edges_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.graph import ops
from fitgraph.graph.node import Node, added, table
from fitgraph.graph.structural import stack
from fitgraph.likelihood.histfactory import interpolation
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import Value, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.captured import Datum


def expression(scope: Scope, entry: Entry) -> Value:
    parsed = parse_formula(entry.text("expression"), truncates=scope.index.is_roofit)
    names = [name for name in parsed.mentioned if name in parsed.names or scope.knows(name)]
    values = {name: scope.resolve(name, entry) for name in names}
    if any(isinstance(each, Array) for each in values.values()):
        values |= {name: as_value(each, name) for name, each in values.items() if isinstance(each, Datum)}
    result = parsed.compute(values)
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


def interpolated_histogram(scope: Scope, entry: Entry, *, per_volume: bool = False) -> Value:
    """As RooDataHist: along each axis a polynomial through the nearest centres, which are mirrored at the ends."""
    data, order = entry.child("data"), entry.number("order")
    edges, contents = bins_of(data)
    if order not in range(1, 11) or len(edges) > 2 or min(map(len, edges)) <= order + 1:
        raise entry.error(f"An interpolation of order {order:g} needs one or two axes, with more bins than that.")
    if per_volume:
        contents = contents / functools.reduce(np.multiply.outer, map(np.diff, edges)).ravel()
    terms: list[tuple[Any, Any]] = [(0, 1.0)]
    inside: Any = True
    for axis, own in zip(data.children("axes"), edges, strict=True):
        x: Any = as_value(scope.resolve(axis.name, axis), "An axis")
        points, inside = _lagrange(x, own, int(order)), (x >= own[0]) & (x <= own[-1]) & inside
        terms = [(place * (len(own) - 1) + i, weight * w) for place, weight in terms for i, w in points]
    total = sum(weight * np.take(Array(table(contents)), place) for place, weight in terms)
    return as_value(np.where(inside, total, 0.0), "A histogram")


def _lagrange(x: Any, edges: Floats, order: int) -> list[tuple[Any, Any]]:
    """The bins that it goes through, each with its weight."""
    centres, count = (edges[1:] + edges[:-1]) / 2, len(edges) - 1
    mirrored = Array(table(np.concatenate([2 * edges[0] - centres[::-1], centres, 2 * edges[-1] - centres[::-1]])))
    bins = Array(table(np.concatenate([np.arange(count)[::-1], np.arange(count), np.arange(count)[::-1]])))
    first = np.searchsorted(centres, x, side="right") + (count - 1 - order // 2)
    places = [np.take(mirrored, first + k) for k in range(order + 1)]
    weights = (math.prod((x - b) / (a - b) for b in places if b is not a) for a in places)
    return [(np.take(bins, first + k), weight) for k, weight in enumerate(weights)]


def _changed(total: Any, code: float, alpha: Node, nominal: Any, low: Any, high: Any, entry: Entry) -> Node:
    """By the codes of PiecewiseInterpolation. 0, 2 and 4 add a shift, and 1, 5 and 6 multiply."""
    if code in (0, 2, 4, 6):
        even = interpolation.even_part({0: "code0", 2: "code2"}.get(int(code), "code4p"), alpha)
        shift = alpha * (0.5 * (high - low)) + even * (0.5 * (high + low) - nominal)
        return total * (1 + shift / nominal) if code == 6 else total + shift  # type: ignore[no-any-return]
    if code not in (1, 5):
        raise entry.error(f"The interpolation code {code:g} is not supported.")
    ratios = [ops.where(ops.equal(nominal, 0), 1.0, end / nominal) for end in (high, low)]
    logarithms = [ops.log(ops.where(ops.equal(each, 0), 1.0, each)) for each in ratios]
    is_lost = ops.where(alpha < 0, ops.equal(ratios[1], 0), ops.equal(ratios[0], 0) & (alpha > 0))
    factor = ops.where(is_lost, 0.0, ops.exp(interpolation.log_power(alpha, *logarithms[::-1])))
    if code == 1:
        return total * factor  # type: ignore[no-any-return]
    targets = [each for r, log in zip(ratios, logarithms, strict=True) for each in (r - 1, r * log, r * log * log)]
    rows = interpolation.from_ends().tolist()
    inner = interpolation.polynomial(alpha, [added(c * t for c, t in zip(row, targets, strict=True)) for row in rows])
    return total * ops.where(ops.absolute(alpha) < 1, inner, factor)  # type: ignore[no-any-return]


def codes_of(entry: Entry) -> list[float]:
    count = len(entry.get("vars", list))
    return entry.numbers("interpolationCodes", count).tolist() if "interpolationCodes" in entry else [0] * count


def _flexible(scope: Scope, entry: Entry) -> Value:
    """RooFit's FlexibleInterpVar, whose code 4 means 5, and which stays above 0."""
    alphas, nominal = scope.values(entry, "vars"), entry.number("nom")
    lows, highs = (entry.numbers(key, len(alphas)) for key in ("low", "high"))
    total = centre = table(nominal)
    for value, low, high, code in zip(alphas, lows, highs, codes_of(entry), strict=True):
        if code in (1, 4, 5) and not (low * nominal >= 0 and high * nominal >= 0 and nominal):
            raise entry.error(f"With the interpolation code {code:g}, 'low' and 'high' must have the sign of 'nom'.")
        alpha = as_value(value, "A variable").node
        total = _changed(total, 5 if code == 4 else code, alpha, centre, table(low), table(high), entry)
    return Array(ops.where(total > 0, total, sys.float_info.min))


def _piecewise(scope: Scope, entry: Entry) -> Value:
    alphas, lows, highs = (
        [as_value(v, f"'{k}'").node for v in scope.values(entry, k)] for k in ("vars", "low", "high")
    )
    if not len(alphas) == len(lows) == len(highs):
        raise entry.error("It needs a 'low' and a 'high' for each of its 'vars'.")
    total = nominal = as_value(scope.value(entry, "nom"), "'nom'").node
    for alpha, low, high, code in zip(alphas, lows, highs, codes_of(entry), strict=True):
        total = _changed(total, code, alpha, nominal, low, high, entry)
    return Array(ops.where(total < 0, 0.0, total) if entry.flag("positiveDefinite") else total)


def _picked(scope: Scope, axes: Sequence[Entry], values: Any) -> Value:
    """The one of the bin, with the last axis running fastest."""
    place: Any = 0
    for axis in axes:
        x, own = as_value(scope.resolve(axis.name, axis), "An axis"), edges_of(axis)
        place = place * (len(own) - 1) + np.searchsorted(own[1:-1], x, side="right")
    return as_value(np.take(values, place), "A bin's value")


def _step(scope: Scope, entry: Entry) -> Value:
    """ParamHistFunc, in whose parameters the first axis runs fastest."""
    axes, values = (
        entry.children("axes"),
        [as_value(each, "A parameter").node for each in scope.values(entry, "parameters")],
    )
    entry.allow("variables")
    if len(values) != math.prod(map(count_of, axes)):
        raise entry.error(f"It has {len(values)} parameters for {math.prod(map(count_of, axes))} bins.")
    return _picked(scope, axes[::-1], Array(stack(values)))


def _bin_width(scope: Scope, entry: Entry) -> Value:
    data = scope.index.find("functions", entry.get("histogram"), entry).child("data")
    volumes = functools.reduce(np.multiply.outer, map(np.diff, bins_of(data)[0])).ravel()
    return _picked(
        scope, data.children("axes"), Array(table(1 / volumes if entry.flag("divideByBinWidth") else volumes))
    )


FUNCTIONS: Readers = {
    "generic_function": expression,
    "generic": expression,
    "sum": lambda scope, entry: sum(scope.values(entry, "summands"), 0.0),
    "product": lambda scope, entry: math.prod(scope.values(entry, "factors"), start=1.0),
    "polynomial": lambda scope, entry: polynomial(scope.value(entry, "x"), scope.values(entry, "coefficients")),
    "weighted_sum": weighted_sum,
    "histogram": histogram,
    "interpolation0d": _flexible,
    "interpolation": _piecewise,
    "step": _step,
    "binwidth": _bin_width,
    "fitgraph_interpolated_histogram": interpolated_histogram,
}
