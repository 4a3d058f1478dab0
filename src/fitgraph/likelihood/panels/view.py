"""What one panel of an unbinned fit looks at: a variable of the events that pass a selection, and its bins."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.likelihood.marginals.evaluation import names_in
from fitgraph.likelihood.marginals.marginal import Marginal, Projector
from fitgraph.likelihood.marginals.selection import finite_intervals
from fitgraph.likelihood.panels.data_range import around_data
from fitgraph.likelihood.panels.panel import PanelRequest
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.observable_leaves import column
from fitgraph.model.ranges import Interval, intervals_of, is_within

_MAX_BINS = 100_000


class View:
    """`x` and `weights` are those of the selected events. `observable` is None for a derived variable."""

    def __init__(self, nll: NLL, request: PanelRequest) -> None:
        density, data = nll._density, nll._data
        if nll not in request.shared:
            request.shared[nll] = Projector(
                density, request.values, nll._region, data.columns, data.weights, data.total
            )
        self.nll, self.projector, self._cuts = nll, request.shared[nll], request.cuts
        self.axis = request.variable or column(next(x for x in density.needs if x.name == request.axis))
        self.observable = next((x for x in density.needs if column(x) is self.axis), None)
        self._kept = np.logical_and.reduce([np.ones(len(data), bool), *map(self._of_events, self._cuts)])
        self.x = self.of_events(self.axis).astype(float)
        self.weights = np.ones(len(self.x)) if data.weights is None else data.weights[self._kept]
        self._selection = self.projector.selection(self._cuts)

    def _of_events(self, node: Node) -> NDArray[Any]:
        return self.projector.fitted.at(node, self.nll._data.columns)  # type: ignore[no-any-return]

    def of_events(self, node: Node) -> NDArray[Any]:
        """A function of columns at the selected events."""
        return self._of_events(node)[self._kept]  # type: ignore[no-any-return]

    def marginal(self, pieces: Sequence[Floats], *cuts: Node, steps: bool = False) -> Marginal:
        """What the model expects, with any further cuts."""
        selection = self.projector.selection([*self._cuts, *cuts]) if cuts else self._selection
        return self.projector.marginal(self.axis, selection, pieces, steps=steps)  # type: ignore[no-any-return]

    def worth(self, weights: Floats) -> float:
        """The number of unweighted events that would be as precise as some of these. Asimov data stand for counts."""
        if self.nll._is_weighted:
            return float(weights.sum() ** 2 / (weights @ weights or 1))
        return self.nll.events * len(weights) / (len(self.nll._data) or 1)

    def listed(self) -> Floats | None:
        """The values that a discrete variable can take."""
        names, discrete = sorted(names_in(self.axis)), self.nll._density.discrete
        if self.axis.dtype == "bool":
            return np.array([0.0, 1.0])
        if not discrete.keys() >= set(names):
            return None
        rows = np.transpose(list(itertools.product(*(discrete[name] for name in names))))
        found = np.unique(self.projector.fitted.at(self.axis, dict(zip(names, rows, strict=True))).astype(float))
        return found[np.isfinite(found)]  # type: ignore[no-any-return]

    def intervals(self) -> list[Interval]:
        """The stretches of the axis that are fitted and selected. They may be infinite."""
        if (x := self.observable) is None:
            return [(-math.inf, math.inf)]
        if x.name in self._selection.region:
            return list(self._selection.region[x.name])
        return list(intervals_of(x, self.nll._region))

    def shown(self, bins: Any) -> list[Interval]:
        """The intervals that a number of bins spans, which on an infinite range leave far outliers out."""
        if self.observable is None or np.ndim(bins):
            return self.intervals()
        return around_data(self.intervals(), self.x, self.weights)

    def is_cut(self) -> bool:
        """Whether the selection takes stretches out of the axis."""
        return self.observable is not None and self.intervals() != list(intervals_of(self.observable, self.nll._region))

    def is_of_rows(self) -> bool:
        """Whether the variable is known from the conditional columns alone."""
        return names_in(self.axis).isdisjoint(x.name for x in self.nll._density.observables)


def discrete_bins(listed: Floats, intervals: Sequence[Interval]) -> tuple[Floats, float, Floats]:
    """The values in the intervals; half the width of a drawn bin, as the closest two allow; and edges between them."""
    half, points = np.diff(listed).min(initial=np.ptp(listed) or 1) / 2, listed[is_within(listed, intervals)]
    return points, half, np.concatenate([points[:1] - half, (points[:-1] + points[1:]) / 2, points[-1:] + half])


def default_bins(events: float) -> int:
    return min(max(10 * round(0.08 * math.sqrt(events)), 20), 100)


def bin_edges(intervals: Sequence[Interval], bins: Any, x: Floats) -> list[Floats]:
    """The edges within each interval, so that no bin takes in a stretch whose events were left out.

    An infinite interval ends with the data `x`, unless the edges are given.
    """
    if isinstance(bins, numbers.Integral) and 0 < int(bins) <= _MAX_BINS:
        intervals = [each for each in finite_intervals(intervals, x[np.isfinite(x)], margin=0) if each[0] < each[1]]
        width = sum(high - low for low, high in intervals) / int(bins)
        return [np.linspace(low, high, max(round((high - low) / width), 1) + 1) for low, high in intervals]
    try:
        edges = np.asarray(bins, float)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise InputError(
            f"bins must be a whole number from 1 to {_MAX_BINS:,} or a list of rising edges, not {bins!r}."
        )
    pieces = [piece for interval in intervals if len(piece := np.unique(np.clip(edges, *interval))) > 1]
    if not pieces:
        raise InputError(f"The bins, from {edges[0]:g} to {edges[-1]:g}, lie outside the range of the fit.")
    if not np.isfinite([pieces[0][0], pieces[-1][-1]]).all():
        raise InputError(f"The edges of the bins must be finite, not {bins!r}.")
    return pieces


def gaps_between(pieces: Sequence[Floats]) -> list[Interval]:
    return [(left[-1], right[0]) for left, right in itertools.pairwise(pieces) if left[-1] < right[0]]


def tick_labels(view: View, points: Floats) -> list[str] | None:
    labels = None if view.observable is None else view.observable.labels
    return [labels[int(point)] for point in points] if labels else None
