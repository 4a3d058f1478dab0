"""Draws events from a density at fixed values. A sampler is made once, and keeps no memory of its draws."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import strip_markers
from fitgraph.model.density.density import Columns, Density, Joint, Marginal
from fitgraph.model.density.inverse_cdf import Inversion, cannot_sample
from fitgraph.model.density.shape import Sample, Shape
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.integration.conditional import RowIntegral, typical
from fitgraph.model.integration.cubature import BoxIntegral
from fitgraph.model.integration.gauss_legendre import panel_points
from fitgraph.model.observable_leaves import along, column
from fitgraph.model.ranges import Region, boxes, intervals_of, is_inside

# From a count, a generator and the columns that the density is conditional on, to its own columns.
Sampler = Callable[[int, Generator, Columns], dict[str, Floats]]

_HEADROOM = 1.1
_BATCH = 1 << 18
_MAX_TRIES = 1 << 24


def sampler(density: Density, values: Mapping[str, float], region: Region, *, compiled: bool = False) -> Sampler:
    own = {x.name: region[x.name] for x in density.observables if x.name in region}
    if density.is_line:
        (x,) = density.observables
        inverse = Inversion([density.as_integral(values, interval) for interval in intervals_of(x, own)])
        draw = inverse.compiled() if compiled else lambda count, generator: inverse(generator.random(count))
        return lambda count, generator, given: {x.name: draw(count, generator)}
    whole = _mixture(density, values)
    return _within(whole, own, density.label) if own else whole


def _rows(given: Columns, chosen: NDArray[np.intp]) -> Columns:
    return {name: each[chosen] for name, each in given.items()}


def _mixture(density: Density, values: Mapping[str, float]) -> Sampler:
    if len(density.parts) == 1:
        return _of_factor(density.parts[0].factor, values)
    weights = [part.weight for part in density.parts]
    fixed = {weight: density.at(weight, values) for weight in weights if not weight.shape}
    if any(weight < 0 for weight in fixed.values()):
        whole = Shape(density.label, density.observables, density.normalised(), density.discrete)
        return _Rejection(whole, values)
    samplers = [_of_factor(part.factor, values) for part in density.parts]

    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        shares = [fixed[weight] if weight in fixed else density.at(weight, values, given) for weight in weights]
        if any((share < 0).any() for share in shares):
            raise InputError(f"A fraction of '{density.label}' is negative for some events, so it cannot be sampled.")
        *steps, total = itertools.accumulate(shares)
        place = generator.random(count) * total
        parts = sum(place >= step for step in steps)
        events = {x.name: np.empty(count) for x in density.observables}
        for number, of_part in enumerate(samplers):
            chosen = np.flatnonzero(parts == number)
            for name, each in of_part(len(chosen), generator, _rows(given, chosen)).items() if len(chosen) else ():
                events[name][chosen] = each
        return events

    return draw


def _of_factor(factor: Shape | Joint | Marginal, values: Mapping[str, float]) -> Sampler:
    if isinstance(factor, Shape):
        if (alone := Density.of(factor)).is_line:
            return sampler(alone, values, {})
        return _resampling(factor, factor.sample, values) if factor.sample else _Rejection(factor, values)
    inner = [
        sampler(each, values, {}) for each in (factor.densities if isinstance(factor, Joint) else [factor.density])
    ]

    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        columns = dict(given)
        for each in inner:
            columns |= each(count, generator, columns)
        return {x.name: columns[x.name] for x in factor.observables}

    return draw


def _resampling(shape: Shape, sample: Sample, values: Mapping[str, float]) -> Sampler:
    """From the simulated events themselves, with replacement, since their own distribution is not known."""
    masses = Density.of(shape).at(shape.heights, values, sample.columns) * sample.weights
    if not ((masses >= 0) & (masses < np.inf)).all():
        raise cannot_sample(shape.label, masses, list(sample.columns.values()))
    ends = np.cumsum(masses)
    return lambda count, generator, _: dict(
        _rows(sample.columns, ends.searchsorted(generator.random(count) * ends[-1]))
    )


def _within(whole: Sampler, region: Region, label: str) -> Sampler:
    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        events = whole(count, generator, given)
        pending, copies = np.flatnonzero(~is_inside(events, region)), 1
        while len(pending):
            rows = np.tile(pending, copies)
            again = whole(len(rows), generator, _rows(given, rows))
            inside = is_inside(again, region)
            for name, each in again.items():
                events[name][rows[inside]] = each[inside]
            pending = np.setdiff1d(pending, rows[inside])
            if len(rows) > _MAX_TRIES // 4 and not inside.any():
                raise InputError(f"Next to no events of '{label}' fall in the fit range, so it cannot be sampled.")
            copies = 2 * copies if not inside.any() else max(min(2 * copies, _BATCH // max(len(pending), 1)), 1)
        return events

    return draw


class _Rejection:
    """Under a staircase that follows the quadrature grid. A conditional shape has one staircase for all events."""

    def __init__(self, shape: Shape, values: Mapping[str, float]) -> None:
        self._shape, self._values = shape, values
        (heights,) = with_values([shape.scaled_heights], values)
        columns = [column(x) for x in (*shape.observables, *shape.conditions)]
        self._evaluate = Evaluator(strip_markers([heights]), columns)
        self._is_discrete = [x.name in shape.discrete for x in shape.observables]
        self._heights: Node = heights
        if shape.box_table:
            points, roof = shape.box_table.staircase(values)
            self._norm = float(Density.of(shape).at(shape.norm, values))
            self._staircase = points, _HEADROOM * roof / self._norm
        elif not shape.conditions:
            (sides,) = boxes(shape.observables, {}, shape.discrete)
            grid = BoxIntegral(heights, sides, shape.label).adapt({})
            self._staircase = [axis.points for axis in grid.axes], self._roof(grid.heights / grid.integral)
            self._norm = grid.integral

    def _roof(self, heights: Floats) -> Floats:
        roof = np.maximum(np.nan_to_num(heights, nan=0.0, posinf=0.0), 0)
        for axis in (axis for axis, is_discrete in enumerate(self._is_discrete) if not is_discrete):
            roof = np.maximum(np.delete(roof, 0, axis), np.delete(roof, -1, axis))
        return _HEADROOM * roof

    def _over(self, rows: Floats) -> tuple[list[Floats], Floats]:
        """The staircase over a few rows, each of which ends with its norm."""
        (x,), shape = self._shape.observables, self._shape
        if x.name in shape.discrete:
            points = shape.discrete[x.name]
        else:
            integral = RowIntegral(along(self._heights, x), x.low, x.high, shape.label)
            order = [[each.name for each in shape.conditions].index(each.name) for each in integral.conditions]
            edges = integral.edges_for(rows[:, order], {})
            points = panel_points(edges[:-1], edges[1:]).ravel()
        *conditions, norms = np.repeat(rows, len(points), axis=0).T
        heights = self._evaluate([np.tile(points, len(rows)), *conditions])[0] / norms
        return [points], self._roof(np.fmax.reduce(heights.reshape(len(rows), -1)))

    def __call__(self, count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        shape = self._shape
        if shape.conditions and count:
            norms = Density.of(shape).at(shape.scaled_norm, self._values, given)
            rows = np.column_stack([*(given[x.name] for x in shape.conditions), np.broadcast_to(norms, count)])
            leading = typical(rows, 32)
            points, roof = self._over(leading)
        elif count:
            rows, (points, roof) = np.full((count, 1), self._norm), self._staircase
        events, pending, floor = np.empty((len(shape.observables), count)), np.arange(count), 1.0
        while len(pending):
            chosen = np.resize(pending, min(max(len(pending), 4096), _BATCH))
            tries, above = self._proposals(points, roof, len(chosen), generator)
            *conditions, norms = rows[chosen].T
            heights = self._evaluate([*tries, *conditions])[0] / norms
            if not ((heights >= -1e-12 * above) & (heights < math.inf)).all():
                raise cannot_sample(shape.label, heights, tries)
            if (too_low := heights > floor * above).any():
                # The events so far came from under a roof that was too low, so they are drawn again.
                pending, floor = np.arange(count), floor * 1.2
                if shape.conditions:
                    leading = np.concatenate([leading, typical(rows[chosen[too_low]], 32)])
                    points, roof = self._over(leading)
                continue
            kept = generator.random(len(chosen)) * (floor * above) < heights
            events[:, chosen[kept]] = np.array(tries)[:, kept]
            pending = pending[~np.isin(pending, chosen[kept], kind="table")]
        return {x.name: each for x, each in zip(shape.observables, events, strict=True)}

    def _proposals(
        self, points: Sequence[Floats], roof: Floats, count: int, generator: Generator
    ) -> tuple[list[Floats], Floats]:
        pairs = list(zip(points, self._is_discrete, strict=True))
        widths = [np.ones(len(each)) if is_discrete else np.diff(each) for each, is_discrete in pairs]
        volumes = math.prod(np.ix_(*widths))
        # A little everywhere, so that a peak between the points of the grid, or of other rows, is met.
        roof = roof + 0.01 / np.sum(volumes)
        ends = np.cumsum(roof * volumes)
        cells = np.unravel_index(ends.searchsorted(generator.random(count) * ends[-1]), roof.shape)
        tries = [
            each[cell] if is_discrete else each[cell] + width[cell] * generator.random(count)
            for (each, is_discrete), width, cell in zip(pairs, widths, cells, strict=True)
        ]
        return tries, roof[cells]
