"""The column to fit and its range, from the options or, where that leaves no doubt, from the file."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import NamedTuple

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.events.reading import Events, read_events
from fitgraph.model.data.columns import list_names, matching_columns
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable


class Sample(NamedTuple):
    """`values` includes any events outside the observable's range."""

    observable: Observable
    values: Floats
    weights: Floats | None = None
    weights_column: str | None = None


def read_sample(
    file: Path,
    column: str | None,
    fit_range: tuple[float, float] | None,
    *,
    tree: str | None,
    decimal: str | None,
    weights: str | None = None,
) -> Sample:
    events = read_events(file, tree=tree, decimal=decimal)
    shares = None if weights is None else events.numeric_column(weights)
    weights = None if weights is None else _as_spelt(events, weights)
    name = _only_column(events, file, weights) if column is None else column
    values = events.numeric_column(name, only=True)
    name = _as_spelt(events, name) or "x"
    if name == weights:
        raise InputError(f"'{name}' is both the column to fit and the weights. Name another for one of them.")
    if not len(values):
        raise InputError(f"The sample is empty: '{file}' has no values of '{name}'.")
    if fit_range is None and values.min() == values.max():
        raise InputError(f"Every value of '{name}' is {values[0]:g}, so there is no range to fit in.")
    x = Observable(name, *(fit_range or (values.min(), values.max())))
    require_finite(x, "The search for start values", "Give --range finite ends, or leave it out.")
    return Sample(x, values, shares, weights)


def _as_spelt(events: Events, name: str) -> str:
    """The file's own spelling, whichever way the user typed it."""
    return next((list(events)[index] for index in matching_columns(list(events), name)), name)


def _only_column(events: Events, file: Path, weights: str | None) -> str:
    names = [name for name in events if name != weights]
    if len(names) > 1:
        names = list(itertools.islice((name for name in names if _may_be_numbers(events, name)), 2))
    if len(names) != 1:
        raise InputError(f"Choose a column of '{file}' with --column. Its columns are {list_names(list(events))}.")
    return names[0]


def _may_be_numbers(events: Events, name: str) -> bool:
    try:
        return events[name].dtype.kind in "iuf"
    except InputError:
        return True  # A column with a bad cell may be the one that was meant.
