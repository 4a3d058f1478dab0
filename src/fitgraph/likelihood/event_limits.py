"""Fit ranges whose ends are expressions of other columns, and so differ by event."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.data.unbinned import Events
from fitgraph.model.density.density import Density
from fitgraph.model.observable_leaves import in_columns
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Sum
from fitgraph.model.pdf.products import Product
from fitgraph.model.variables import Observable, Parameter, as_value, by_name, unknown_name, variables_in
from fitgraph.tracing.array import Array, holds_traced


def split_ranges(model: Any, ranges: Mapping[Any, Any] | None) -> tuple[Mapping[Any, Any] | None, list[Array]]:
    """The ranges that are plain numbers, and a condition for each of the others."""
    named = by_name(ranges, "{'x': (0, 1)}")
    if not isinstance(model, Pdf) or not any(map(holds_traced, named.values())):
        return ranges, []
    own, windows = {x.name: x for x in model.observables}, []
    for name in [name for name, ends in named.items() if holds_traced(ends)]:
        if name not in own:
            raise unknown_name(name, own, "observable")
        if not isinstance(ends := named.pop(name), list | tuple) or len(ends) != 2 or np.ndim(ends[0]):
            raise InputError(f"A fit range of '{name}' that differs by event must be one pair, (low, high).")
        low, high = (as_value(end, f"Each end of the fit range of '{name}'") for end in ends)
        if parameters := variables_in(Parameter, [low.node, high.node]):
            raise InputError(f"The fit range of '{name}' cannot depend on the parameter '{parameters[0].name}'.")
        if name in {x.name for x in variables_in(Observable, [low.node, high.node])}:
            raise InputError(f"The fit range of '{name}' cannot depend on '{name}' itself.")
        windows.append((own[name] >= low) & (own[name] <= high))
    return named, windows


def within(model: Pdf, windows: list[Array]) -> Pdf:
    """Fractions keep their meaning. Yields become those within the limits, since what lies outside is not known."""
    if not (isinstance(model, Sum) and model.extended):
        return Product([model, *windows], name=model.label)
    other = copy.copy(model)
    other.pdfs = tuple(within(each, windows) for each in model.pdfs)
    return other


def events_within(density: Density, events: Events, windows: list[Array]) -> Events:
    window = in_columns(functools.reduce(operator.and_, windows).node)
    inside = density.at(window * 1.0, {}, events.columns) > 0
    if inside.all():
        return events
    if not inside.any():
        raise InputError(f"None of the {len(events):,} events lies within its own fit range.")
    kept = inside if events.kept is None else events.kept.copy()
    if events.kept is not None:
        kept[events.kept] = inside
    weights = None if events.weights is None else events.weights[inside]
    return Events({name: each[inside] for name, each in events.columns.items()}, weights, kept)
