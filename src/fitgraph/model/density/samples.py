"""Simulated events that normalise a density, sums over them, and the test that the parts of a sum share one measure."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import TABLE, Node, Table, intern, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim, Shape
from fitgraph.graph.structural import broadcast_to, sum_along
from fitgraph.model.data.unbinned import events_from
from fitgraph.model.integration.moments import QuadraticForm
from fitgraph.model.observable_leaves import POINTS, column
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable

# Cells along an axis, by the number of axes; and how many σ a cell's share may differ by.
_CELLS = {1: (2, 3, 12), 2: (2, 4)}
_MAX_PULL = 5.5


class Sample(NamedTuple):
    """Simulated events, whose weights add up to the volume of the observables' ranges."""

    columns: dict[str, Floats]
    weights: Floats


def sample_of(data: Any, weights: Any, observables: Sequence[Observable]) -> Sample:
    """Scaled so that, for a uniform sample, its sum is the integral."""
    for x in observables:
        require_finite(x, "A normalising sample stands for the volume of the ranges, so it")
    discrete = {x.name: np.array(x.values) for x in observables if x.values}
    try:
        events = events_from(data, observables, weights, discrete=discrete)
    except InputError as error:
        raise InputError(f"In the normalising sample, which needs each of the density's observables: {error}") from None
    volume = math.prod(len(x.values) if x.values else x.high - x.low for x in observables)
    shares = np.ones(len(events)) if events.weights is None else events.weights
    return Sample(events.columns, shares * (volume / events.total))


class FormOnSample(NamedTuple):
    form: QuadraticForm
    columns: dict[Node, Floats]
    leverages: Floats


@dataclass(frozen=True, eq=False)
class SampleSum(Table):
    """Zeros that are added to sums over a sample. Varying them shows how a loss depends on each sum.

    `terms` has what each event adds, and `sums` says to which sum, or -1 for none. With `rows`, which has the values
    of some leaves of `terms`, there is a sum for each row instead. `form` is the shape's, if it has one.
    """

    terms: Node
    sample: Sample
    sums: NDArray[np.int64]
    rows: Mapping[Node, Floats] | None = None
    form: FormOnSample | None = None

    def node(self, shape: Shape | None = None) -> Node:
        return intern(TABLE, (), self, self.array.shape if shape is None else shape, "float64")


def terms_of(heights: Node, observables: Sequence[Observable], sample: Sample) -> Node:
    """What each event adds to the sum of a function of the observables' columns."""
    dims = (Dim(object()),)
    tables = {column(x): table(sample.columns[x.name], dims) for x in observables}
    (heights,) = substitute([broadcast_to(heights, POINTS.shape)], tables, {POINTS.shape[0]: dims[0]})
    return table(sample.weights, dims) * heights


def sum_over(heights: Node, observables: Sequence[Observable], sample: Sample, kept: NDArray[np.bool_]) -> Node:
    """Over the events that are `kept`."""
    some = Sample({name: each[kept] for name, each in sample.columns.items()}, sample.weights[kept])
    known = None
    if form := QuadraticForm.of(heights):
        (moments,), leverages = form.moments({column(x): some.columns[x.name] for x in observables}, [some.weights])
        known = FormOnSample(form, {column(x): sample.columns[x.name] for x in observables}, np.zeros(len(kept)))
        total, known.leverages[kept] = form.value(moments), leverages
    else:
        total = sum_along(terms_of(heights, observables, some), per_term=True)
    terms = terms_of(heights, observables, sample)
    return total + SampleSum(np.zeros(()), terms, sample, kept - np.int64(1), form=known).node()


def differing_measure(
    first: Sequence[Sample], second: Sequence[Sample], observables: Sequence[Observable]
) -> list[str]:
    """Observables in which the two are distributed differently. One that is in no sample is uniform."""
    groups = [each for count in (1, 2) for each in itertools.combinations(observables, count)]
    for group in groups:
        if any(all(x.name in sample.columns for x in group) for sample in (*first, *second)):
            for cells in _CELLS[len(group)]:
                (a, a_variance), (b, b_variance) = (_shares(each, group, cells) for each in (first, second))
                share = np.maximum(a, b)
                if ((a - b) ** 2 > _MAX_PULL**2 * (a_variance + b_variance) * share * (1 - share) + 1e-20).any():
                    return [x.name for x in group]
    return []


def _shares(samples: Sequence[Sample], group: Sequence[Observable], cells: int) -> tuple[Any, float]:
    """The share of each cell; and one over the effective number of events behind those."""
    for sample in samples:
        if all(x.name in sample.columns for x in group):
            weights, edges = sample.weights / sample.weights.sum(), [cell_edges(x, cells) for x in group]
            return np.histogramdd([sample.columns[x.name] for x in group], edges, weights=weights)[0], weights @ weights
    if len(group) == 1:
        count = len(cell_edges(group[0], cells)) - 1
        return np.full(count, 1 / count), 0.0
    (a, a_variance), (b, b_variance) = (_shares(samples, [x], cells) for x in group)
    return np.outer(a, b), a_variance + b_variance


def cell_edges(x: Observable, cells: int) -> Floats:
    return np.array([*x.values, x.high + 1]) if x.values else np.linspace(x.low, x.high, cells + 1)
