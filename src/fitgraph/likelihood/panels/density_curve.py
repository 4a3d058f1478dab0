"""A fitted density in events per unit of one observable, with its Jacobian in the parameters."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.graph.structural import broadcast_to
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.model.density.density import Columns
from fitgraph.model.pdf.marginals import Marginals
from fitgraph.model.ranges import is_infinite
from fitgraph.model.variables import Observable, unknown_name

_SAMPLE_BINS = 40


class _WithSlopes(Marginals):
    """Gives a row of heights, and then a row of derivatives for each of the values."""

    _most_evaluations = 100_000

    def _heights(self, node: Node, values: Mapping[str, float], columns: Columns, count: int) -> Floats:
        (node,), tables = self._density.on([node], columns)
        some = next(iter(tables.values()))
        heights, slopes = linearised_at(node if node.shape else broadcast_to(node, some.shape) + 0 * some, values)
        return np.vstack([heights, slopes.T])


def checked_observable(term: ModelLoss, name: str | None, points: Floats) -> Observable:
    """The one of that name, or the only one. It must be able to take the value of each point."""
    own = {each.name: each for each in term.model.observables}
    if name is None and len(own) > 1:
        raise InputError(f"The model has several observables. Choose one of {', '.join(own)} with observable=.")
    if name is not None and name not in own:
        raise unknown_name(name, own, "observable")
    axis = own[name or next(iter(own))]
    if (point := first_of(points[(points < axis.low) | (points > axis.high)])) is not None:
        raise InputError(f"The point {point:g} is outside the range of {axis!r}.")
    if (point := first_of(points[~np.isin(points, term._density.discrete.get(axis.name, points))])) is not None:
        raise InputError(f"'{axis.name}' is discrete, and cannot be {point:g}.")
    return axis


def linearised_density(
    term: ModelLoss, x: Observable, points: Floats, values: Mapping[str, float], edges: Floats | None = None
) -> tuple[Floats, Floats]:
    """A density that is normalised by a sample is a histogram, with `edges`."""
    if edges is None and is_infinite(x.low, x.high):
        edges = np.array([points.min(), points.max()])
    edges = np.linspace(x.low, x.high, _SAMPLE_BINS + 1) if edges is None else edges
    marginals = _WithSlopes(term._density, x, term._region, term._given(), term._given_weights(), edges)
    rows = np.sum(marginals.at(points, values), axis=0) * (1 if term.model.extended else term._total())
    return rows[0], rows[1:].T
