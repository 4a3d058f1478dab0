"""Parts of the observables' ranges: for each observable, disjoint intervals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.variables import Observable, by_name, number, unknown_name

Interval = tuple[float, float]
# By the observable's name. One that is left out has its whole range.
Region = Mapping[str, Sequence[Interval]]


class Side(NamedTuple):
    """One side of a box. A discrete observable has `values` on it."""

    observable: Observable
    low: float
    high: float
    values: Floats | None = None


def intervals_of(x: Observable, region: Region) -> Sequence[Interval]:
    return region.get(x.name, [(x.low, x.high)])


def is_infinite(low: float, high: float) -> bool:
    return math.isinf(low) or math.isinf(high)


def point_in(x: Observable, share: Any) -> Any:
    """That share of the way through the range. An infinite one is taken to be of ordinary size."""
    low = x.low if math.isfinite(x.low) else min(x.high, 1.0) - 2
    return low + share * ((x.high if math.isfinite(x.high) else max(low, -1.0) + 2) - low)


def require_finite(x: Observable, what: str, advice: str = "Give the Observable finite ends.") -> None:
    if is_infinite(x.low, x.high):
        raise InputError(f"{what} needs a finite range, and that of '{x.name}' is [{x.low:g}, {x.high:g}]. {advice}")


def is_within(values: Floats, intervals: Sequence[Interval]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([(low <= values) & (values <= high) for low, high in intervals])  # type: ignore[no-any-return]


def is_inside(columns: Mapping[str, Floats], region: Region) -> NDArray[np.bool_]:
    inside = np.ones(len(next(iter(columns.values()))), bool)
    for name in region.keys() & columns.keys():
        inside &= is_within(columns[name], region[name])
    return inside


def boxes(observables: Sequence[Observable], region: Region, discrete: Mapping[str, Floats]) -> list[tuple[Side, ...]]:
    """`discrete` has the values of each observable that takes only some."""
    sides = []
    for x in observables:
        intervals = intervals_of(x, region)
        if x.name in discrete:
            sides.append([Side(x, x.low, x.high, discrete[x.name][is_within(discrete[x.name], intervals)])])
        else:
            sides.append([Side(x, low, high) for low, high in intervals])
    return list(itertools.product(*sides))


def checked_region(observables: Sequence[Observable], given: Any, what: str) -> dict[str, list[Interval]]:
    """From a mapping by name, in which each entry is (low, high) or a list of such pairs."""
    known, named = {observable.name: observable for observable in observables}, by_name(given, "{'x': (0, 1)}")
    if (name := first_of(named.keys() - known.keys())) is not None:
        raise unknown_name(name, known, "observable")
    return {name: _checked_intervals(known[name], each, f"{what} of '{name}'") for name, each in named.items()}


def _checked_intervals(x: Observable, given: Any, what: str) -> list[Interval]:
    if x.labels and np.ndim(given) < 2 and all(isinstance(each, str) for each in np.atleast_1d(given).tolist()):
        given = [(code, code) for code in {x._code_of(each) for each in np.atleast_1d(given).tolist()}]
    pairs = np.atleast_2d(np.array(given, object))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(f"{what} must be (low, high) or a list of such pairs, not {given!r}.")
    intervals = sorted((number(low, what), number(high, what)) for low, high in pairs)
    for low, high in intervals:
        if not x.low <= low <= high <= x.high or (low == high and not x.values):
            raise InputError(f"{what}, [{low:g}, {high:g}], must run from low to high within [{x.low:g}, {x.high:g}].")
    for first, second in itertools.pairwise(intervals):
        if second[0] < first[1]:
            raise InputError(f"{what} has intervals that overlap: {first} and {second}.")
    return intervals
