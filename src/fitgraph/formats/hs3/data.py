"""Axes and datasets."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Index, Variable
from fitgraph.model.variables import Observable

_MAX_BINS = 10_000_000
_MAX_BINNED_AXES = 32


class Dataset(NamedTuple):
    """For bins, `columns` are their centres and `weights` their contents. Keys are the names in the file."""

    observables: dict[str, Observable]
    columns: dict[str, Floats]
    weights: Floats | None
    edges: list[Floats] | None = None
    ranges: dict[str, Any] | None = None
    variances: Floats | None = None


def count_of(axis: Entry) -> int:
    """Its number of bins, which unlike their edges takes no memory."""
    if "edges" in axis:
        return len(edges_of(axis)) - 1
    if not 0 < (count := axis.number("nbins")) <= _MAX_BINS or count % 1:
        raise axis.error(f"'nbins' must be a whole number from 1 to {_MAX_BINS:,}, not {count:g}.")
    return int(count)


def edges_of(axis: Entry) -> Floats:
    if "edges" in axis:
        edges = axis.numbers("edges")
    else:
        with np.errstate(invalid="ignore"):
            edges = np.linspace(axis.number("min"), axis.number("max"), count_of(axis) + 1)
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise axis.error("The edges of its bins must be finite and rise.")
    return edges


def observable_of(axis: Entry, index: Index, variables: dict[str, Variable]) -> Observable:
    name, known = index.own_name(axis.name), variables.get(axis.name, Variable())
    if axis.name in index.roofit.get("moving_ranges", list, []):
        raise axis.error("Its range is set by other variables, which is not supported. Give NLL such ranges=.")
    with axis.placing():
        if "fitgraph_values" in axis:
            labels: Any = index.extension.child("labels", {}).texts(axis.name, [])
            return Observable.discrete(name, labels or axis.numbers("fitgraph_values"))
        if "edges" in axis:
            return Observable(name, *edges_of(axis)[[0, -1]])
        _, low, high = Variable(None, known.low, known.high).completed()
        return Observable(name, axis.number("min", low), axis.number("max", high))


def bins_of(entry: Entry) -> tuple[list[Floats], Floats]:
    """The edges on each axis, and the contents, in which the last axis runs fastest."""
    if not 0 < len(axes := entry.children("axes")) <= _MAX_BINNED_AXES:
        raise entry.error(f"Bins need from 1 to {_MAX_BINNED_AXES} 'axes', not {len(axes)}.")
    contents = entry.numbers("contents", math.prod(map(count_of, axes)))
    return list(map(edges_of, axes)), contents


def dataset_of(entry: Entry, index: Index, variables: dict[str, Variable]) -> Dataset:
    if entry.type not in ("binned", "unbinned", "fitgraph_unbinned"):
        raise entry.error(f"The type {entry.type!r:.60} is not supported.")
    observables = {axis.name: observable_of(axis, index, variables) for axis in entry.children("axes")}
    if len(observables) != len(entry.children("axes")) or not observables:
        raise entry.error("'axes' must name each observable once.")
    if entry.type == "binned":
        edges, contents = bins_of(entry)
        centres = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij")
        found = Dataset(observables, dict(zip(observables, map(np.ravel, centres), strict=True)), contents, edges)
        if "fitgraph_variances" in entry:
            found = found._replace(variances=entry.numbers("fitgraph_variances", len(contents)))
    else:
        rows = entry.numbers("entries", None, len(observables))
        weights = entry.numbers("weights", len(rows)) if "weights" in entry else None
        ranges = with_infinite_ends(entry.get("ranges", dict)) if entry.type == "fitgraph_unbinned" else None
        found = Dataset(observables, dict(zip(observables, rows.T.copy(), strict=True)), weights, None, ranges)
    entry.allow("fitgraph_global_observables")
    entry.finish()
    return found


def with_infinite_ends(ranges: Any) -> Any:
    """JSON has null for an infinite end. Anything malformed is left for the check of ranges to refuse."""

    def completed(pair: Any) -> Any:
        if not isinstance(pair, list) or len(pair) != 2:
            return pair
        return [-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]]

    if not isinstance(ranges, dict):
        return ranges
    return {name: list(map(completed, each)) if isinstance(each, list) else each for name, each in ranges.items()}
