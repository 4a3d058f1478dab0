"""A fitted model's curve with its errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to
from fitgraph.inference.fit.propagation import Estimate, linearised_at
from fitgraph.likelihood.binned import BinnedLoss
from fitgraph.likelihood.least_squares import LeastSquares
from fitgraph.likelihood.loss import Loss, is_eager
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.density.density import Columns
from fitgraph.model.density.user_function import Formula
from fitgraph.model.pdf.marginals import Marginals
from fitgraph.model.variables import Observable, unknown_name
from fitgraph.tracing.array import Array

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_SAMPLE_BINS = 40


class _WithSlopes(Marginals):
    """Gives a row of heights, and then a row of derivatives for each of the values."""

    _most_evaluations = 100_000

    def _heights(self, node: Node, values: Mapping[str, float], columns: Columns, count: int) -> Floats:
        (node,), tables = self._density.on([node], columns)
        some = next(iter(tables.values()))
        heights, slopes = linearised_at(node if node.shape else broadcast_to(node, some.shape) + 0 * some, values)
        return np.vstack([heights, slopes.T])


def band(result: Result, points: Any, loss: Loss | None, observable: Any) -> Estimate:
    term, x = _term(result, loss), finite_floats(np.atleast_1d(points), "The list of points")
    if not len(x):
        raise InputError("The list of points is empty.")
    if isinstance(term, LeastSquares):
        return function_band(result, term, x)
    own = {each.name: each for each in term.model.observables}
    name = getattr(observable, "name", observable)
    if name is None and len(own) > 1:
        raise InputError(f"The model has several observables. Choose one of {', '.join(own)} with observable=.")
    if name is not None and name not in own:
        raise unknown_name(name, own, "observable")
    axis = own[name or next(iter(own))]
    if (point := first_of(x[(x < axis.low) | (x > axis.high)])) is not None:
        raise InputError(f"The point {point:g} is outside the range of {axis!r}.")
    if (point := first_of(x[~np.isin(x, term._density.discrete.get(axis.name, x))])) is not None:
        raise InputError(f"'{axis.name}' is discrete, and cannot be {point:g}.")
    return density_band(result, term, axis, x, np.linspace(axis.low, axis.high, _SAMPLE_BINS + 1))


def _term(result: Result, loss: Loss | None) -> NLL | BinnedLoss | LeastSquares:
    terms = [each for each in (loss or result.loss)._terms() if isinstance(each, NLL | BinnedLoss | LeastSquares)]
    if not terms:
        raise InputError("A band needs a density or a function. For workspaces and templates, use fg.yields.")
    if len(terms) > 1:
        raise InputError(f"This fit has {len(terms)} curves. Choose one by its term of the sum, with loss=.")
    return terms[0]


def density_band(result: Result, loss: NLL | BinnedLoss, x: Observable, points: Floats, edges: Floats) -> Estimate:
    """Events per unit of x. A density that is normalised by a sample is a histogram, with `edges`."""
    weights, total = (loss._data.weights, loss._data.total) if isinstance(loss, NLL) else (None, loss.counts.sum())
    marginals = _WithSlopes(loss._density, x, loss._region, loss._given(), weights, edges)
    rows = np.sum(marginals.at(points, result.values), axis=0) * (1 if loss.model.extended else total)
    return result._estimate(rows[0], rows[1:].T)


def function_band(result: Result, loss: LeastSquares, points: Floats) -> Estimate:
    if isinstance(loss.x, tuple):
        raise InputError("A band needs a function of one variable. For several, use propagate.")
    return node_band(result, curve_of(loss, points))


def curve_of(loss: LeastSquares, points: Floats) -> Node:
    x = table(points, (Dim(object()),))
    curve = Formula(loss.function, [Array(x), *loss._listed], x.shape, is_eager()).node
    # The points come along because they tell the length, even of a flat curve.
    return curve + 0 * x


def node_band(result: Result, node: Node) -> Estimate:
    return result._estimate(*linearised_at(node, result.values))
