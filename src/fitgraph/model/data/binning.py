"""A histogram's axes matched to a model's observables, and the bins that lie in the fit range."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.model.data.histogram import Bins
from fitgraph.model.integration.cells import bin_indices, shape_of
from fitgraph.model.ranges import Interval, Region, checked_region, is_infinite, is_within
from fitgraph.model.variables import Observable


class Binning(NamedTuple):
    """The `edges` of each observable, by name, and the flat indices of the bins that are `used`, those in `region`."""

    edges: dict[str, Floats]
    used: NDArray[np.intp]
    region: Region

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.edges)

    def describe(self, index: Any) -> str:
        """The bin with this flat index, for a message."""
        places = zip(self.edges.items(), np.unravel_index(index, self.shape), strict=True)
        sides = (f"from {edges[i]:g} to {edges[i + 1]:g} of '{name}'" for (name, edges), i in places)
        return "the bin " + " and ".join(sides)


def binned(
    bins: Bins, observables: Sequence[Observable], discrete: Mapping[str, Floats], ranges: Any, label: str
) -> tuple[Binning, Floats, Floats | None]:
    """With the counts and variances of the used bins. `discrete` has the values of each discrete observable."""
    bins = bins.in_order_of([x.name for x in observables], "The histogram", f"the model '{label}'")
    asked, edges, region, masks = checked_region(observables, ranges, "The fit range"), {}, {}, []
    for place, x in enumerate(observables):
        own: Floats | None = bins.axes[place].edges
        if x.name in discrete:
            bins, own = _discrete_axis(bins, place, x, discrete[x.name], asked.get(x.name))
        if own is None:
            raise InputError(
                f"The histogram needs the bin edges of '{x.name}' too. For events, pass np.histogram(events, bins)."
            )
        intervals = asked.get(x.name) or [(x.low, x.high)]
        if x.name in discrete:
            masks.append(_discrete_mask(x, own, discrete[x.name], intervals, np.moveaxis(bins.counts, place, 0)))
        else:
            own = _clipped(x, own)
            masks.append(_continuous_mask(x, own, intervals))
        edges[x.name] = own
        intervals = [(max(a, own[0]), min(b, own[-1])) for a, b in intervals if a <= own[-1] and b >= own[0]]
        if intervals != [(x.low, x.high)]:
            region[x.name] = intervals
    used = np.flatnonzero(functools.reduce(np.logical_and.outer, masks))
    variances = None if bins.variances is None else bins.variances.ravel()[used]
    return Binning(edges, used, region), bins.counts.ravel()[used], variances


def _slack(x: Observable, edges: Floats) -> float:
    """Edges closer than this differ by rounding."""
    return 1e-9 * float(np.ptp(edges) if is_infinite(x.low, x.high) else x.high - x.low)


def _clipped(x: Observable, edges: Floats) -> Floats:
    if edges[0] < x.low - _slack(x, edges) or edges[-1] > x.high + _slack(x, edges):
        raise InputError(f"The bins, from {edges[0]:g} to {edges[-1]:g}, reach outside the range of {x!r}.")
    return np.clip(edges, x.low, x.high)


def _continuous_mask(x: Observable, edges: Floats, intervals: Sequence[Interval]) -> Mask:
    for end in (end for interval in intervals for end in interval if edges[0] < end < edges[-1]):
        if abs(edges - end).min() > _slack(x, edges):
            raise InputError(f"The fit range of '{x.name}' ends at {end:g}, inside a bin. Move it to an edge.")
    return is_within((edges[:-1] + edges[1:]) / 2, intervals)


def _discrete_mask(x: Observable, edges: Floats, values: Floats, intervals: Sequence[Interval], rows: Floats) -> Mask:
    """A bin with none of the values, such as 0 for a tag of ±1, is no measurement. `rows` has each bin's counts."""
    bins, numbers = bin_indices({x.name: values}, {x.name: edges}), np.arange(len(edges) - 1)
    is_fitted = is_within(values, intervals)
    inside, outside = np.isin(numbers, bins[is_fitted]), np.isin(numbers, bins[~is_fitted])
    if (inside & outside).any():
        low, high = edges[np.argmax(inside & outside) :][:2]
        raise InputError(
            f"The fit range of '{x.name}' ends inside a bin, from {low:g} to {high:g}. Move it to an edge."
        )
    is_stray = ~inside & ~outside & rows.reshape(len(rows), -1).any(axis=1)
    if intervals != [(x.low, x.high)]:
        is_stray &= is_within((edges[:-1] + edges[1:]) / 2, intervals)
    if is_stray.any():
        low, high = edges[np.argmax(is_stray) :][:2]
        raise InputError(f"The histogram has entries from {low:g} to {high:g}, where {x!r} has no value.")
    return inside


def _discrete_axis(
    bins: Bins, place: int, x: Observable, values: Floats, intervals: Sequence[Interval] | None
) -> tuple[Bins, Floats | None]:
    """The bins with any categories in the order of the values, and edges that lie between those."""
    _, edges, categories = bins.axes[place]
    labels, half = getattr(x, "labels", None), np.diff(values).min(initial=np.ptp(values) or 1) / 2
    around = np.concatenate([values[:1] - half, (values[:-1] + values[1:]) / 2, values[-1:] + half])
    if categories is None:
        if edges is None and bins.counts.shape[place] != len(values):
            raise InputError(
                f"The histogram has {bins.counts.shape[place]:,} bins for the {len(values):,} values of '{x.name}', "
                "so it needs the bin edges too."
            )
        return bins, around if edges is None else edges
    is_labelled = isinstance(categories[0], str)
    if edges is not None and not (is_labelled and labels):
        return bins, edges if is_labelled else edges - 0.5
    known = list(labels) if is_labelled and labels else values.tolist()
    fitted = is_within(values, intervals or [(x.low, x.high)])
    missing = [each for each, is_fitted in zip(known, fitted, strict=True) if is_fitted and each not in categories]
    if missing or not set(categories) <= set(known):
        raise InputError(
            f"The histogram has the categories {list(categories)} for '{x.name}', which takes {known}."
            + " Give it a bin for each, or narrow the fit range." * bool(missing)
        )
    return bins.with_categories(place, known), around
