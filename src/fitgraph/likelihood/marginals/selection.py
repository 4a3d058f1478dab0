"""A selection of events, split into intervals of single observables and other cuts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node
from fitgraph.likelihood.marginals.evaluation import ColumnFunction, Fitted, names_in
from fitgraph.model.density.density import Columns
from fitgraph.model.ranges import Interval, Region, intervals_of, is_within
from fitgraph.model.variables import Observable

_SCAN_POINTS = 4001
_BISECTIONS = 48


class Selection(NamedTuple):
    """The events inside `region` that pass every one of `cuts`. An observable with no intervals leaves none."""

    region: Region
    cuts: tuple[Node, ...] = ()


def conjuncts(condition: Node) -> list[Node]:
    """The conditions that are joined by &."""
    pending, found = [condition], []
    while pending:
        node = pending.pop()
        if node.op is ops.logical_and:
            pending += node.args
        else:
            found.append(node)
    return found


def split_selection(fitted: Fitted, cuts: Sequence[Node], fit_range: Region, data: Columns) -> Selection:
    """A cut on one of the density's observables becomes intervals, over which integrals are exact."""
    own, region, others = {x.name: x for x in fitted.density.observables}, dict(fit_range), []
    for cut in cuts:
        name, *more = names_in(cut)
        if more or name not in own:
            others.append(cut)
        else:
            region[name] = _passing(fitted, cut, own[name], intervals_of(own[name], region), data)
    return Selection({name: each for name, each in region.items() if name in own}, tuple(others))


def finite_intervals(intervals: Sequence[Interval], data: Floats | None, margin: float = 1.0) -> list[Interval]:
    """An infinite end is put beyond the data by `margin` times their span. With 1, no event is expected past it."""
    if data is None or not len(data):
        data = np.array([end for interval in intervals for end in interval if math.isfinite(end)] or [0.0])
    reach = margin * np.ptp(data) if np.ptp(data) else 1.0
    found = [
        (low if math.isfinite(low) else data.min() - reach, high if math.isfinite(high) else data.max() + reach)
        for low, high in intervals
    ]
    return [(float(low), float(high)) for low, high in found if low <= high]


def _passing(fitted: Fitted, cut: Node, x: Observable, intervals: Sequence[Interval], data: Columns) -> list[Interval]:
    function = ColumnFunction(fitted, cut)
    if (listed := fitted.density.discrete.get(x.name)) is not None:
        return [(value, value) for value in listed[function({x.name: listed}) & is_within(listed, intervals)].tolist()]
    found, events = list[Interval](), data.get(x.name, np.empty(0))
    for low, high in intervals:
        for start, stop in finite_intervals([(low, high)], events):
            # The events are scanned too, so that no window that holds one is missed.
            points = np.union1d(np.linspace(start, stop, _SCAN_POINTS), events[(start < events) & (events < stop)])
            passes = function({x.name: points})
            turns = np.flatnonzero(passes[1:] != passes[:-1])
            before, after = points[turns], points[turns + 1]
            for _ in range(_BISECTIONS):
                middle = (before + after) / 2
                is_before = function({x.name: middle}) == passes[turns]
                before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
            ends = [
                *[low] * int(passes[0]),
                *np.where(passes[turns], before, after).tolist(),
                *[high] * int(passes[-1]),
            ]
            found += [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True) if a < b]
    return found
