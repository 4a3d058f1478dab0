"""Simulated events that normalise a density, and the test that the parts of a sum share one measure."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.graph.node import TABLE, Node, Table, intern
from fitgraph.model.variables import Observable

# Cells along an axis, by the number of axes; and how many σ a cell's share may differ by.
_CELLS = {1: (2, 3, 12), 2: (2, 4)}
_MAX_PULL = 5.5


class Sample(NamedTuple):
    """Simulated events, whose weights add up to the volume of the observables' ranges."""

    columns: dict[str, Floats]
    weights: Floats


@dataclass(frozen=True, eq=False)
class SampleSum(Table):
    """Ones that multiply sums over a sample. Varying them shows how a loss depends on each sum.

    `terms` has what each event adds, and `sums` says to which sum, or -1 for none.
    """

    terms: Node
    sample: Sample
    sums: NDArray[np.int64]

    def node(self) -> Node:
        return intern(TABLE, (), self, self.array.shape, "float64")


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
            weights, edges = sample.weights / sample.weights.sum(), [_edges(x, cells) for x in group]
            return np.histogramdd([sample.columns[x.name] for x in group], edges, weights=weights)[0], weights @ weights
    if len(group) == 1:
        count = len(_edges(group[0], cells)) - 1
        return np.full(count, 1 / count), 0.0
    (a, a_variance), (b, b_variance) = (_shares(samples, [x], cells) for x in group)
    return np.outer(a, b), a_variance + b_variance


def _edges(x: Observable, cells: int) -> Floats:
    return np.array([*x.values, x.high + 1]) if x.values else np.linspace(x.low, x.high, cells + 1)
