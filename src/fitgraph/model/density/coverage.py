"""Finds events that lie where a normalising sample has none, so that the norm leaves out a part of the data's space."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.density.samples import cell_edges
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.variables import Observable

# Cells along an axis, by the number of axes.
_CELLS = {1: (4, 16, 64), 2: (3, 8)}
# A place is uncovered if it holds this many events, and these stand for this many simulated ones.
_MIN_EVENTS, _MIN_MISSING = 5, 30
_MAX_EVENTS = 100_000


def uncovered(density: Density, events: Columns) -> str | None:
    """A sentence on the first such place."""
    events = {name: each[:: len(each) // _MAX_EVENTS + 1] for name, each in events.items()}
    for shape in density.shapes():
        if shape.sample is None:
            continue
        count, simulated = len(events[shape.observables[0].name]), len(shape.sample.weights)
        for place, inside in _empty_places(shape.observables, shape.sample.columns, events):
            found = np.count_nonzero(inside)
            is_many = found >= _MIN_EVENTS and found * simulated > _MIN_MISSING * count
            if is_many and _missing(shape, {name: each[inside] for name, each in events.items()}, count) > _MIN_MISSING:
                return (
                    f"The sample that normalises '{shape.label}' does not cover the data: it has no event {place}, "
                    f"where {found / count:.1%} of the data lie. Simulate that region too, or cut it from the data."
                )
    return None


def _missing(shape: Shape, events: Columns, count: int) -> float:
    """How many simulated events these stand for. In a narrow peak, many stand for few."""
    assert shape.sample
    density = Density.of(shape)
    starts = {each.name: each.start for each in parameters_in(shape.nodes())}
    with np.errstate(all="ignore"):
        heights = density.at(density.normalised(), starts, events)
        return float(np.sum(1 / np.where(heights > 0, heights, 0)) / (count * shape.sample.weights.mean()))


def _empty_places(observables: Sequence[Observable], sample: Columns, events: Columns) -> Iterator[tuple[str, Mask]]:
    """Each with the events in it: beyond the sample's extremes, and in cells of one observable or two."""
    for x in observables:
        low, high = sample[x.name].min(), sample[x.name].max()
        yield f"with {x.name} below {low:.4g}", events[x.name] < low
        yield f"with {x.name} above {high:.4g}", events[x.name] > high
    for group in (each for size in _CELLS for each in itertools.combinations(observables, size)):
        for cells in _CELLS[len(group)]:
            edges = [cell_edges(x, cells) for x in group]
            counts = [len(each) - 1 for each in edges]
            simulated, measured = (
                np.ravel_multi_index([_bins(x, own[x.name], e) for x, e in zip(group, edges, strict=True)], counts)
                for own in (sample, events)
            )
            is_empty = np.bincount(simulated, minlength=np.prod(counts)) == 0
            for cell in np.flatnonzero(is_empty & (np.bincount(measured, minlength=len(is_empty)) >= _MIN_EVENTS)):
                ranges = [
                    f"{x.name} = {e[i]:g}" if x.values else f"{x.name} from {e[i]:.4g} to {e[i + 1]:.4g}"
                    for x, e, i in zip(group, edges, np.unravel_index(cell, counts), strict=True)
                ]
                yield f"with {' and '.join(ranges)}", measured == cell


def _bins(x: Observable, values: Floats, edges: Floats) -> Any:
    if x.values:
        return np.searchsorted(edges[1:-1], values, "right")
    return np.minimum((values - x.low) / (edges[1] - x.low), len(edges) - 2).astype(int)
