"""A fitted density in events per unit of one observable, or one factor of it, with its Jacobian in the parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.marginals.marginal import Projector
from fitgraph.likelihood.marginals.selection import Selection, finite_intervals
from fitgraph.likelihood.panels.view import discrete_bins
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.density.shape import Shape
from fitgraph.model.observable_leaves import POINTS, column, in_columns
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, unknown_name, variables_in
from fitgraph.tracing.array import Array

# The bins in which the accuracy of a projection is judged.
_BINS = 40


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
    term: ModelLoss, x: Observable, points: Floats, values: Mapping[str, float]
) -> tuple[Floats, Floats]:
    """For a discrete observable, the events at each value."""
    density, data = term._density, term._given()
    projector = Projector(density, values, term._region, data, term._given_weights(), term._total())
    # The curve goes on where its own observable was not fitted.
    selection = Selection({name: each for name, each in projector.selection([]).region.items() if name != x.name})
    if (listed := density.discrete.get(x.name)) is None:
        ((low, high),) = finite_intervals([(x.low, x.high)], np.append(data.get(x.name, []), points), margin=0)
        edges, widths = np.linspace(low, high, _BINS + 1), np.ones(len(points))
    else:
        edges = discrete_bins(listed, [(x.low, x.high)])[2]
        widths = np.diff(edges)[listed.searchsorted(points)]
    steps = listed is not None or len(density.observables) == 1
    heights, slopes = projector.marginal(column(x), selection, [edges], steps=steps).linearised(points)
    return widths * heights, widths[:, None] * slopes


def linearised_factor(factor: Any, points: Floats, values: Mapping[str, float]) -> tuple[Floats, Floats]:
    """An efficiency as a Product takes it, an expression or a density such as a Spline, which is not normalised."""
    x = observable_of(factor)
    if isinstance(factor, Pdf):
        density = factor._density
        (_, first), *others = density.parts
        node = first.heights if isinstance(first, Shape) and not others else density.normalised()
    else:
        node = in_columns(cast(factor.node, "float64"))
    refuse_offsets([node], "This factor")
    (node,) = substitute([broadcast_to(node, POINTS.shape)], {column(x): table(points)})
    return linearised_at(node, values)


def observable_of(factor: Any) -> Observable:
    """The one observable of an efficiency."""
    if isinstance(factor, Pdf):
        found = factor._density.needs
    elif isinstance(factor, Array) and not factor.ndim:
        found = variables_in(Observable, [factor.node])
    else:
        raise InputError(f"factor= must be an expression of one observable, or a density, not {factor!r:.60}.")
    if len(found) != 1:
        listed = " and ".join(f"'{x.name}'" for x in found) or "none"
        raise InputError(f"factor= must depend on one observable, and depends on {listed}.")
    return found[0]
