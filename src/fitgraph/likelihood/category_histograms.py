"""The histogram of each category of a `Simultaneous` density, from a dict or from one with a category axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.data.columns import coded
from fitgraph.model.data.histogram import Axis, Bins, bins_from, is_uhi
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.ranges import checked_region, intervals_of, is_within
from fitgraph.model.variables import by_name


def histograms_of(
    model: Simultaneous, given: Mapping[str, Any], ranges: Mapping[Any, Any] | None
) -> list[tuple[Sequence[Any], Mapping[str, Any]]]:
    """Each category's arguments. If the counts are a dict by label, each other argument may be one."""
    labels = model.pdfs.keys()
    if is_uhi(given["counts"]):
        given = _sliced(model, given, ranges)
    if not isinstance(given["counts"], Mapping):
        raise InputError(
            f"'{model.label}' is simultaneous, so it takes a dict with a histogram for each label, or one histogram "
            f"from hist or boost-histogram with a category axis for '{model.category.name}'."
        )
    by_label = {
        key for key, each in given.items() if isinstance(each, Mapping) and (key != "edges" or labels & each.keys())
    }
    for key in by_label:
        if odd := labels ^ given[key].keys():
            raise InputError(f"The {key} and the densities must have the same labels, and one lacks {odd.pop()!r}.")
    return [((), {key: each[label] if key in by_label else each for key, each in given.items()}) for label in labels]


def _sliced(model: Simultaneous, given: Mapping[str, Any], ranges: Mapping[Any, Any] | None) -> dict[str, Any]:
    """The arguments as dicts by label. A category outside the fit range may have no bin, and then has None."""
    names = [x.name for x in model.observables]
    for title, pdf in zip(model._titles(), model.pdfs.values(), strict=True):
        if lacking := set(names[:-1]) - {x.name for x in pdf.observables}:
            raise InputError(
                f"The density for {title} has no '{min(lacking)}', so the categories cannot share one histogram. "
                "Give a dict with a histogram for each label."
            )
    arrays = {
        key: given[key] for key in ("variances", "errors") if not isinstance(given.get(key), Mapping | str | None)
    }
    whole = bins_from(given["counts"], given["edges"], next(iter(arrays.values()), None), "The histogram")
    whole = whole._replace(axes=_with_category_named(model, whole.axes))

    def slices(bins: Bins) -> dict[Any, Bins]:
        bins = bins.in_order_of(names, "The histogram", f"the model '{model.label}'")
        # With names, since a category may have its observables in another order.
        bins = bins._replace(axes=tuple(axis._replace(name=name) for axis, name in zip(bins.axes, names, strict=True)))
        return {label: bins.at(index) for index, label in enumerate(_labels_on(model, bins.axes[-1], ranges))}

    found: dict[str, Mapping[Any, Any]] = {"counts": slices(whole)}
    for key, array in arrays.items():
        parts = slices(Bins(np.asarray(array, float), whole.axes, None))
        found[key] = {label: part.counts for label, part in parts.items()}
    return {**given, "edges": None} | {key: dict.fromkeys(model.pdfs) | dict(each) for key, each in found.items()}


def _with_category_named(model: Simultaneous, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """An unnamed axis of categories may stand anywhere, if no other observable could be meant."""
    name = model.category.name
    unnamed = [axis for axis in axes if not axis.name and axis.categories]
    if len(unnamed) != 1 or any(axis.name == name for axis in axes) or any(x.values for x in model._measured):
        return axes
    return tuple(axis._replace(name=name) if axis is unnamed[0] else axis for axis in axes)


def _labels_on(model: Simultaneous, axis: Axis, ranges: Mapping[Any, Any] | None) -> list[Any]:
    """The key in `model.pdfs` of each bin."""
    x, keys = model.category, list(model.pdfs)
    if axis.categories is None:
        raise InputError(
            f"The histogram's axis for '{x.name}' must be one of categories or integers, with the bins {keys}. "
            f"Name the axes, or put them in the order {[each.name for each in model.observables]}."
        )
    labels = list(axis.categories)
    if x.labels:
        try:
            labels = [keys[int(code)] for code in coded(labels, x.name, x.labels)]
        except InputError:
            labels = list(map(str, labels))
    for index, label in enumerate(labels):
        if label not in keys:
            raise InputError(
                f"The histogram has a bin {label!r} for '{x.name}', which has no density. It takes {keys}."
            )
        if label in labels[:index]:
            raise InputError(f"The histogram has two bins {label!r} for '{x.name}'. Add them up.")
    region = checked_region(
        [x], {name: each for name, each in by_name(ranges).items() if name == x.name}, "The fit range"
    )
    for key, is_fitted in zip(keys, is_within(np.array(x.values), intervals_of(x, region)), strict=True):
        if is_fitted and key not in labels:
            raise InputError(f"The histogram has no bin {key!r} for '{x.name}'. Give it one, or narrow the fit range.")
    return labels
