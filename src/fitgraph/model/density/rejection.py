"""Rejection sampling, for shapes of several observables and for conditional ones."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.codegen.runtime.program import Program
from fitgraph.errors import InputError
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Graph, Node, constant
from fitgraph.graph.rewrite import separate_data, strip_markers
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.density.inverse_cdf import cannot_sample
from fitgraph.model.density.samples import Sample
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.integration.conditional import RowIntegral, typical
from fitgraph.model.integration.cubature import BoxIntegral
from fitgraph.model.integration.infinite import survey
from fitgraph.model.integration.row_rules import LineRule
from fitgraph.model.observable_leaves import along, column
from fitgraph.model.ranges import boxes, is_infinite, point_in
from fitgraph.model.variables import Observable

BATCH = 1 << 18
_HEADROOM = 1.1
# Few enough for the arrays of a long formula to stay in the cache.
_AT_ONCE = 1 << 13
_MAX_STAIRCASE_AXES = 3
# An envelope is made from about this many rows. They are split if fewer than one point in `_MAX_AREA` is kept.
_ROWS, _MAX_AREA = 32, 12.0
_PILOT, _MAX_PILOTS, _BINS = 1 << 13, 12, 48


class Proposal(NamedTuple):
    """`draw(count, generator)` gives points, and at each the envelope of the normalised shape, whose `area` it is."""

    draw: Callable[[int, Generator], tuple[list[Floats], Floats]]
    area: float


class _Group(NamedTuple):
    """Rows that share an envelope, and their places among all. A row has its conditional columns, and then its norm."""

    rows: Floats
    places: NDArray[np.intp]
    proposal: Proposal


class Rejection:
    def __init__(self, shape: Shape, values: Mapping[str, float], compiled: bool) -> None:
        self._shape, self._values = shape, values
        (self._heights,) = with_values([shape.scaled_heights], values)
        columns = [column(x) for x in (*shape.observables, *shape.conditions)]
        outputs = strip_markers([self._heights])
        self._evaluate = _compiled(outputs, columns) if compiled else Evaluator(outputs, columns)
        # Toys often have the same conditional columns, whose norms and envelope then serve again.
        self._last: tuple[list[Floats], list[_Group]] | None = None
        self._is_discrete = [x.name in shape.discrete for x in shape.observables]
        if shape.conditions:
            return
        is_finite = not any(is_infinite(x.low, x.high) for x in shape.observables)
        if shape.box_table:
            points, envelope = shape.box_table.staircase(values)
            self._norm = float(Density.of(shape).at(shape.norm, values))
            self._proposal = self._staircase(points, envelope / self._norm)
        elif is_finite and self._is_discrete.count(False) <= _MAX_STAIRCASE_AXES:
            (sides,) = boxes(shape.observables, {}, shape.discrete)
            grid = BoxIntegral(self._heights, sides, shape.label).adapt({})
            self._norm = grid.integral
            self._proposal = self._over_grid([axis.points for axis in grid.axes], grid.heights / grid.integral)
        else:
            self._norm = float(Density.of(shape).at(shape.scaled_norm, values))
            self._proposal = self._product_of_marginals(np.array([[self._norm]]))

    def __call__(self, count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        shape, events = self._shape, np.empty((len(self._shape.observables), count))
        if shape.conditions and count:
            for group in self._groups([given[x.name] for x in shape.conditions]):
                events[:, group.places] = self._draw(group.rows, group.proposal, generator)
        elif count:
            events = self._draw(np.full((count, 1), self._norm), self._proposal, generator)
        return {x.name: each for x, each in zip(shape.observables, events, strict=True)}

    def _draw(self, rows: Floats, proposal: Proposal, generator: Generator) -> Floats:
        """An event for each row."""
        shape, missed = self._shape, rows[:0]
        events, pending, floor = np.empty((len(shape.observables), len(rows))), np.arange(len(rows)), 1.0
        while len(pending):
            chosen = np.resize(pending, min(max(len(pending), 4096), BATCH))
            tries, above = proposal.draw(len(chosen), generator)
            heights = self._at(tries, rows[chosen])
            if not ((heights >= -1e-12 * above) & (heights < math.inf)).all():
                raise cannot_sample(shape.label, heights, tries)
            if (too_low := heights > floor * above).any():
                # The events so far came from under an envelope that was too low, so they are drawn again.
                pending, floor = np.arange(len(rows)), floor * 1.2
                if shape.conditions and len(shape.observables) == 1:
                    missed = np.concatenate([missed, typical(rows[chosen[too_low]], _ROWS)])
                    proposal = self._over(np.concatenate([typical(rows, _ROWS), missed]))
                continue
            kept = generator.random(len(chosen)) * (floor * above) < heights
            events[:, chosen[kept]] = np.array(tries)[:, kept]
            pending = pending[~np.isin(pending, chosen[kept], kind="table")]
        return events

    def _groups(self, columns: list[Floats]) -> list[_Group]:
        if not self._last or not all(map(operator.is_, columns, self._last[0])):
            shape, given = self._shape, {x.name: each for x, each in zip(self._shape.conditions, columns, strict=True)}
            density = Density.of(shape)
            norms = density.at(density.on([shape.scaled_norm], given, interpolating=True)[0][0], self._values)
            rows = np.column_stack([*columns, np.broadcast_to(norms, len(columns[0]))])
            self._last = columns, self._split(self._group(rows, np.arange(len(rows))))
        return self._last[1]

    def _group(self, rows: Floats, places: NDArray[np.intp]) -> _Group:
        return _Group(rows, places, self._over(typical(rows, _ROWS)))

    def _split(self, group: _Group) -> list[_Group]:
        """Where a narrow peak moves with a column, rows that are far apart in it get envelopes of their own."""
        rows, places, proposal = group
        if proposal.area < _MAX_AREA or len(rows) <= _ROWS or len(self._shape.observables) > 1 or self._shape.sample:
            return [group]
        choices = [
            [self._group(rows[half], places[half]) for half in np.array_split(np.argsort(each), 2)]
            for each in rows.T[:-1]
        ]
        halves = min(choices, key=lambda pair: sum(each.proposal.area for each in pair))
        return [part for half in halves for part in self._split(half)]

    def _at(self, points: Sequence[Floats], rows: Floats) -> Floats:
        """The normalised shape, with a row for each point."""
        chunks = (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE))
        found = [self._evaluate([each[some] for each in (*points, *rows.T[:-1])])[0] for some in chunks]
        return np.concatenate(found) / rows[:, -1]

    def _highest(self, points: Sequence[Floats], rows: Floats) -> Floats:
        """At each point, over all the rows."""
        heights = self._at([np.tile(each, len(rows)) for each in points], np.repeat(rows, len(points[0]), axis=0))
        return np.fmax.reduce(heights.reshape(len(rows), -1))  # type: ignore[no-any-return]

    def _over(self, rows: Floats) -> Proposal:
        """For a conditional shape, from a few rows."""
        shape, x = self._shape, self._shape.observables[0]
        if shape.sample:
            return self._from_sample(shape.sample, typical(rows, 4))
        if len(shape.observables) > 1:
            return self._product_of_marginals(rows)
        if x.name in shape.discrete:
            points = shape.discrete[x.name]
        else:
            rule = LineRule(x.low, x.high)
            integral = RowIntegral([(constant(1.0), along(self._heights, x))], rule, shape.label)
            order = [[each.name for each in shape.conditions].index(each.name) for each in integral.row_conditions]
            (points,) = rule.mesh(integral, rows[:, order], {}, 0).points
        return self._over_grid([points], self._highest([points], rows))

    def _over_grid(self, points: Sequence[Floats], heights: Floats) -> Proposal:
        """Each cell between the points of a quadrature grid is as high as its highest corner."""
        envelope = np.maximum(np.nan_to_num(heights, nan=0.0, posinf=0.0), 0)
        for axis in (axis for axis, is_discrete in enumerate(self._is_discrete) if not is_discrete):
            envelope = np.maximum(np.delete(envelope, 0, axis), np.delete(envelope, -1, axis))
        return self._staircase(points, envelope)

    def _staircase(self, points: Sequence[Floats], envelope: Floats) -> Proposal:
        pairs = list(zip(points, self._is_discrete, strict=True))
        widths = [np.ones(len(each)) if is_discrete else np.diff(each) for each, is_discrete in pairs]
        volumes = math.prod(np.ix_(*widths))
        # A little everywhere, so that a peak between the points of the grid, or of other rows, is met.
        envelope = _HEADROOM * envelope + 0.01 / np.sum(volumes)
        ends = np.cumsum(envelope * volumes)

        def propose(count: int, generator: Generator) -> tuple[list[Floats], Floats]:
            cells = np.unravel_index(ends.searchsorted(generator.random(count) * ends[-1]), envelope.shape)
            tries = [
                each[cell] if is_discrete else each[cell] + width[cell] * generator.random(count)
                for (each, is_discrete), width, cell in zip(pairs, widths, cells, strict=True)
            ]
            return tries, envelope[cells]

        return Proposal(propose, ends[-1])

    def _from_sample(self, sample: Sample, rows: Floats) -> Proposal:
        """The simulated events themselves, since their own distribution is not known."""
        points = [sample.columns[x.name] for x in self._shape.observables]
        if (sample.weights < 0).any():
            raise InputError(f"'{self._shape.label}' cannot be sampled, since its sample has negative weights.")
        envelope = _HEADROOM * np.maximum(self._highest(points, rows), 0)
        envelope += 0.1 * envelope.mean()
        ends = np.cumsum(envelope * sample.weights)

        def propose(count: int, generator: Generator) -> tuple[list[Floats], Floats]:
            chosen = ends.searchsorted(generator.random(count) * ends[-1])
            return [each[chosen] for each in points], envelope[chosen]

        return Proposal(propose, ends[-1])

    def _first_bins(self, x: Observable, rows: Floats) -> Floats:
        """On an infinite range, they reach as far as the shape does on some lines through the other observables."""
        if not is_infinite(x.low, x.high):
            return np.linspace(x.low, x.high, _BINS + 1)

        def heights(points: Floats) -> Floats:
            lines = (
                [points if y is x else np.full(len(points), _some_value(y, share)) for y in self._shape.observables]
                for share in (0.2, 0.55, 0.9)
            )
            return sum((abs(self._highest(line, typical(rows, 4))) for line in lines), np.zeros(len(points)))

        edges = survey(heights, x.low, x.high).all_edges()
        return np.interp(np.linspace(0, 1, _BINS + 1), np.linspace(0, 1, len(edges)), edges)

    def _product_of_marginals(self, rows: Floats) -> Proposal:
        """Where a grid would be too large. As in VEGAS, pilot draws give each axis bins of equal probability."""
        shape, pilot = self._shape, np.random.default_rng(0)
        edges = {x.name: self._first_bins(x, rows) for x in shape.observables if x.name not in shape.discrete}

        def propose(count: int, generator: Generator, ceiling: float = 1.0) -> tuple[list[Floats], Floats]:
            points, envelope = [], np.full(count, ceiling)
            for x in shape.observables:
                if x.name in edges:
                    bins, widths = generator.integers(_BINS, size=count), np.diff(edges[x.name])
                    points.append(edges[x.name][bins] + widths[bins] * generator.random(count))
                    envelope /= _BINS * widths[bins]
                else:
                    points.append(generator.choice(shape.discrete[x.name], count))
                    envelope /= len(shape.discrete[x.name])
            return points, envelope

        for number in range(_MAX_PILOTS):
            points, density = propose(_PILOT, pilot)
            ratios = self._at(points, rows[pilot.integers(len(rows), size=_PILOT)]) / density
            ratios = np.maximum(np.nan_to_num(ratios, nan=0.0, posinf=0.0), 0)
            # They average 1 once every peak has been found.
            error, ceiling = ratios.std() / math.sqrt(_PILOT), 1.3 * ratios.max()
            if number > 1 and error < 0.1 and abs(ratios.mean() - 1) < 5 * error + 1e-9:
                return Proposal(functools.partial(propose, ceiling=ceiling), ceiling)
            for x, own in zip(shape.observables, points, strict=True):
                if x.name in edges:
                    edges[x.name] = _rebinned(edges[x.name], own, ratios)
        raise InputError(
            f"'{shape.label}' is too narrow a function of its observables to be sampled. Narrow their ranges, or write "
            "it as a Product of densities of fewer observables."
        )


def _compiled(outputs: Sequence[Node], columns: Sequence[Node]) -> Callable[[Sequence[Floats]], list[Floats]]:
    """For up to `_AT_ONCE` points."""
    graph, tables = separate_data(Graph(tuple(columns), tuple(outputs)))
    sizes: Any = {graph.inputs[0].shape[0]: _AT_ONCE}
    bound = Program(graph, len(columns)).bind([each.attr.array for each in tables], sizes)
    return lambda points: [bound(*(np.resize(each, _AT_ONCE) for each in points))[0][: len(points[0])].copy()]


def _some_value(x: Observable, share: float) -> float:
    return x.values[int(share * len(x.values))] if x.values else float(point_in(x, share))


def _rebinned(edges: Floats, points: Floats, weights: Floats) -> Floats:
    """Bins with equal shares of the weights, but for a floor that keeps tails within reach."""
    shares = np.convolve(np.histogram(points, edges, weights=weights)[0], [1, 2, 1], "same")
    shares = shares / (shares.sum() or 1) + 0.1 * np.diff(edges) / np.ptp(edges) + 0.1 / _BINS
    ends = np.append(0, np.cumsum(shares))
    return np.interp(np.linspace(0, ends[-1], _BINS + 1), ends, edges)
