"""A grid of bins over the events of an unbinned term, and what the model expects in each."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.structural import broadcast_to
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.panels.data_range import around_data
from fitgraph.likelihood.panels.view import bin_edges
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.data.binning import Binning
from fitgraph.model.density.bin_contents import expected_in_bins
from fitgraph.model.density.density import Columns
from fitgraph.model.density.shape import Shape
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.ranges import is_inside, is_within
from fitgraph.model.variables import Observable, by_name, unknown_name

_MAX_BINS = 200_000
# Beyond so many events, a conditional density is evaluated at the means of groups of neighbours.
_MAX_ROWS = 2048


class Expectation(NamedTuple):
    """Each has a row for each bin. `slopes` has a column for each parameter.

    `groups` splits the contents by the values of conditional columns, of which the model predicts nothing.
    `sample_variances` are those that the contents take from a normalising sample.
    """

    contents: Floats
    slopes: Floats
    groups: Floats
    sample_variances: Floats
    problems: list[str]


def bins_by_observable(terms: Sequence[NLL], bins: Any) -> dict[str, Any]:
    if not isinstance(bins, Mapping):
        own = dict.fromkeys(x.name for term in terms for x in term._density.observables)
        if len(own) > 1 and not isinstance(bins, numbers.Integral):
            raise InputError(f"The model has several observables, so give edges by name: one of {', '.join(own)}.")
        return dict.fromkeys(own, bins)
    known = dict.fromkeys(x.name for term in terms for x in term._density.needs)
    if (name := first_of(by_name(bins).keys() - known.keys())) is not None:
        raise unknown_name(name, known, "observable")
    return by_name(bins)


class EventBins:
    """It covers the fit range, and has an axis for each of the `chosen` observables that the term has."""

    def __init__(self, term: NLL, chosen: Mapping[str, Any]) -> None:
        self._term, self._density = term, term._density
        self._edges = {x.name: self._edges_of(x, chosen.get(x.name, 1)) for x in self._density.needs}
        self._lengths = {name: len(edges) - 1 if name in chosen else 1 for name, edges in self._edges.items()}
        self.shape = tuple(self._lengths.values())
        self._size = math.prod(self.shape)
        if self._size > _MAX_BINS:
            raise InputError(f"That makes {self._size:,} bins, and the most is {_MAX_BINS:,}. Give bins by observable.")
        self._of_events = self._numbers(term._data.columns)

    def filled(self, weights: Any) -> Floats:
        return np.bincount(self._of_events, weights, self._size).astype(float)

    def expectation(self, values: Mapping[str, float]) -> Expectation:
        return self._conditional(values) if self._density.conditions else self._unconditional(values)

    def _edges_of(self, x: Observable, bins: Any) -> Floats:
        intervals = self._term.ranges[x.name]
        if (values := self._density.discrete.get(x.name)) is not None:
            return np.concatenate([values[:1] - 0.5, (values[:-1] + values[1:]) / 2, values[-1:] + 0.5])
        if isinstance(bins, numbers.Integral) and not isinstance(bins, bool) and 0 < int(bins) <= _MAX_BINS:
            finite = around_data(intervals, self._term._data.columns[x.name], self._term._data.weights)
            edges = np.unique(np.concatenate(bin_edges(finite, bins, np.zeros(1))))
            # On an infinite range the outermost bins are open.
            edges[[0, -1]] = intervals[0][0], intervals[-1][1]
            return edges
        try:
            edges = np.asarray(bins, float)
        except (TypeError, ValueError):
            edges = np.empty(0)
        if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
            raise InputError(f"The bins of '{x.name}' must be a positive number or rising edges, not {bins!r:.60}.")
        return np.union1d(edges[is_within(edges, intervals)], intervals)

    def _numbers(self, columns: Columns) -> NDArray[np.intp]:
        """Each row's bin, or along an axis that the columns lack, the first."""
        places = [
            self._places(name, columns[name]) if name in columns and length > 1 else 0
            for name, length in self._lengths.items()
        ]
        return np.broadcast_to(np.ravel_multi_index(places, self.shape), len(next(iter(columns.values()))))

    def _places(self, name: str, column: Floats) -> NDArray[np.intp]:
        inner = self._edges[name][1:-1]
        # The top of a fit range belongs to the bin below, not to the gap above.
        tops = [] if name in self._density.discrete else [high for _, high in self._term.ranges[name]]
        return np.where(np.isin(column, tops), inner.searchsorted(column), inner.searchsorted(column, "right"))

    @functools.cached_property
    def _cells(self) -> tuple[NDArray[np.intp], dict[str, Floats]]:
        """The cells of the density's own observables that lie in the fit range, and a point in each."""
        edges = {x.name: self._edges[x.name] for x in self._density.observables}
        middles = [self._density.discrete.get(name, (each[:-1] + each[1:]) / 2) for name, each in edges.items()]
        mesh = {name: each.ravel() for name, each in zip(edges, np.meshgrid(*middles, indexing="ij"), strict=True)}
        used = np.flatnonzero(is_inside(mesh, self._term.ranges))
        return used, {name: each[used] for name, each in mesh.items()}

    def _unconditional(self, values: Mapping[str, float]) -> Expectation:
        term, density, (used, middles) = self._term, self._density, self._cells
        parts, whole = expected_in_bins(density, Binning(self._edges, used, dict(term._region)), None)
        numbers = self._numbers(middles)
        rows = np.zeros((self._size, 1 + len(values)))
        np.add.at(rows, numbers, np.column_stack(linearised_at(whole.value(), values)))
        total, problems, scale = rows.sum(axis=0), [], 1.0
        if abs(total[0] - density.at(density.weight_in(term._region), values)) > 1e-4 * total[0]:
            problems.append(f"The bins of '{density.label}' do not add up to its integral. Normalise it on a sample.")
        if not density.extended:
            rows[:, 1:] -= np.outer(rows[:, 0], total[1:] / total[0])
            scale = term._total() / total[0]
        # Densities are likely to share their sample, and then fluctuate together.
        errors = np.zeros(self._size)
        for node, (_, factor) in zip(parts, density.parts, strict=True):
            if relative := [self._sample_error(shape, values) for shape in factor.shapes() if shape.sample]:
                errors += np.bincount(numbers, density.at(node, values) * np.mean(relative, axis=0), self._size)
        return Expectation(
            scale * rows[:, 0], scale * rows[:, 1:], scale * rows[:, :1], (scale * errors) ** 2, problems
        )

    def _sample_error(self, shape: Shape, values: Mapping[str, float]) -> Floats:
        """For each cell, the relative error of the sum over the sample in its bin."""
        assert shape.sample
        columns, weights = shape.sample
        terms = weights * self._density.at(shape.heights, values, columns) * is_inside(columns, self._term.ranges)
        sums, squares = (np.bincount(self._numbers(columns), each, self._size) for each in (terms, terms**2))
        relative = np.sqrt(squares) / np.where(sums, abs(sums), np.inf)
        return relative[self._numbers({name: self._cells[1][name] for name in columns})]

    def _conditional(self, values: Mapping[str, float]) -> Expectation:
        """The sum over the events of each bin's probability, given that event's columns."""
        term, density, (_, middles) = self._term, self._density, self._cells
        given, weights = self._typical_rows()
        offsets = self._numbers(given)

        def at_rows(region: Any) -> Floats:
            (node,), _ = density.on([broadcast_to(density.weight_in(region), POINTS.shape)], given)
            return np.column_stack(linearised_at(node, values))

        # Each row's share of the expected total, and the slopes of that.
        scales = np.zeros((len(weights), 1 + len(values)))
        if density.extended:
            scales[:, 0] = weights / term._total() if term.events else 1
        else:
            in_range = at_rows(term._region)
            scales = np.column_stack([in_range[:, 0], -in_range[:, 1:]]) * (weights / in_range[:, 0] ** 2)[:, None]
        groups, slopes = np.zeros((self._size, len(weights))), np.zeros((self._size, len(values)))
        for cell, number in enumerate(self._numbers(middles)):
            found = at_rows({name: [self._side(name, each[cell])] for name, each in middles.items()})
            groups[number + offsets, np.arange(len(weights))] += found[:, 0] * scales[:, 0]
            np.add.at(slopes, number + offsets, found[:, 1:] * scales[:, :1] + found[:, :1] * scales[:, 1:])
        return Expectation(groups.sum(axis=1), slopes, groups, np.zeros(self._size), [])

    def _side(self, name: str, point: float) -> tuple[float, float]:
        if name in self._density.discrete:
            return point, point
        place = self._edges[name].searchsorted(point)
        return self._edges[name][place - 1], self._edges[name][place]

    def _typical_rows(self) -> tuple[dict[str, Floats], Floats]:
        """Values of the conditional columns, and the weight of the events that each row stands for."""
        data, conditions = self._term._data, self._density.conditions
        if not len(data):
            return {x.name: np.array([x.low]) for x in conditions}, np.ones(1)
        columns = {x.name: data.columns[x.name] for x in conditions}
        smooth = [each for name, each in columns.items() if name not in self._density.discrete]
        keys = [self._numbers(columns), *(each for name, each in columns.items() if name in self._density.discrete)]
        labels = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
        # Halve each group at its mean, in each column by turns. That leaves few events to a group in a tail.
        for turn in range(40 if smooth else 0):
            if labels.max() >= _MAX_ROWS // 2:
                break
            column = smooth[turn % len(smooth)]
            means = np.bincount(labels, column) / np.bincount(labels)
            halves = 2 * labels + (column > means[labels])
            labels = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
        first = np.unique(labels, return_index=True)[1]
        # From a member, so that a group of equal values keeps that value exactly.
        rows = {
            name: each[first] + np.bincount(labels, each - each[first][labels]) / np.bincount(labels)
            for name, each in columns.items()
        }
        return rows, np.bincount(labels, data.weights).astype(float)
