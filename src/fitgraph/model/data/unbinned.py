"""The events of an unbinned fit: their columns and weights, checked and cut to the fit range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.columns import coded, column_labels, finite_floats, numeric_column, raw_column
from fitgraph.model.ranges import Region, intervals_of, is_within
from fitgraph.model.variables import Observable

_PIECE = 1 << 16


@dataclass(frozen=True)
class Events:
    """`kept` says which of the user's rows these are, or is None if they are all."""

    columns: dict[str, Floats]
    weights: Floats | None = None
    kept: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def total(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def locate(self, index: int) -> str:
        return f"event {index if self.kept is None else np.flatnonzero(self.kept)[index]:,}"


def events_from(
    data: Any,
    observables: Sequence[Observable],
    weights: Any = None,
    region: Region | None = None,
    discrete: Mapping[str, Floats] | None = None,
    *,
    owner: str = "",
    may_be_empty: bool = False,
) -> Events:
    """`weights` is an array, or the name of a column. `owner` names the category, for messages."""
    whose = f" of '{owner}'" if owner else ""
    only = len(observables) == 1 and not isinstance(weights, str)
    columns = {x.name: column_of(data, x, only=only) for x in observables}
    count = len(columns[observables[0].name])
    for name, values in columns.items():
        if len(values) != count:
            raise InputError(f"The columns differ in length: '{name}' has {len(values)} rows, not {count}.")
        if not count and not may_be_empty:
            raise InputError(f"The sample{whose} is empty: there are no values of '{name}'.")
    if weights is not None:
        weights = numeric_column(data, weights) if isinstance(weights, str) else finite_floats(weights, "The weights")
        if len(weights) != count:
            raise InputError(f"There are {len(weights):,} weights for {count:,} events.")
    kept = _inside(columns, {x.name: intervals_of(x, region or {}) for x in observables}, whose, may_be_empty)
    if kept is not None:
        columns, weights = (
            {name: each[kept] for name, each in columns.items()},
            None if weights is None else weights[kept],
        )
    events = Events(columns, weights, kept)
    for name, allowed in (discrete or {}).items():
        wrong = (
            rows.start + i for rows in _pieces(count) for i in np.flatnonzero(~np.isin(columns[name][rows], allowed))
        )
        if (index := first_of(wrong)) is not None:
            raise InputError(f"'{name}' is discrete, and cannot be {columns[name][index]:g} ({events.locate(index)}).")
    if (
        weights is not None
        and len(events)
        and not weights.sum() > 1e-12 * sum(abs(weights[rows]).sum() for rows in _pieces(count))
    ):
        raise InputError(
            f"The weights{whose} in the fit range sum to {weights.sum():.3g}. Their sum must be above zero."
        )
    return events


def column_of(data: Any, x: Observable, *, only: bool = False) -> Floats:
    """With labels turned into the values that they stand for."""
    if not x.labels:
        return numeric_column(data, x.name, only=only)
    return coded(data if only and column_labels(data) is None else raw_column(data, x.name), x.name, x.labels)


def _pieces(count: int) -> list[slice]:
    """So that a check of a huge sample needs no huge temporary array."""
    return [slice(start, start + _PIECE) for start in range(0, count, _PIECE)]


def _inside(columns: Mapping[str, Floats], region: Region, whose: str, may_be_empty: bool) -> NDArray[np.bool_] | None:
    kept = None
    for name, intervals in region.items():
        least, most = columns[name].min(initial=np.inf), columns[name].max(initial=-np.inf)
        if any(low <= least and most <= high for low, high in intervals):
            continue
        inside = is_within(columns[name], intervals)
        kept = inside if kept is None else kept & inside
        if not kept.any() and not may_be_empty:
            listed = " and ".join(f"[{low:g}, {high:g}]" for low, high in intervals)
            raise InputError(
                f"The sample{whose} is empty in the range {listed} of '{name}': "
                f"its {len(inside):,} values lie between {least:g} and {most:g}."
            )
    return kept
