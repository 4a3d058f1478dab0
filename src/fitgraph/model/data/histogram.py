"""A histogram of one observable, from whatever the user calls one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.columns import finite_floats


class Bins(NamedTuple):
    """`variances`, the sums of squared weights, is None for plain counts."""

    counts: Floats
    edges: Floats | None
    variances: Floats | None


def bins_from(counts: Any, edges: Any, variances: Any, what: str, *, discrete: bool = False) -> Bins:
    """From counts and edges, the pair that `np.histogram` gives, or an object that follows the UHI protocol.

    The edges are None for an axis of categories. `discrete` says that the observable is.
    """
    if hasattr(counts, "axes") and callable(getattr(counts, "variances", None)):
        refuse_profile(counts, what)
        if len(counts.axes) != 1:
            raise InputError(f"{what} must have one axis, not {len(counts.axes)}.")
        if variances is None and (variances := counts.variances()) is None:
            raise InputError(f"{what} was filled with weights, and does not know their squares. Give variances=.")
        counts, edges = counts.values(), axis_edges(counts.axes[0], discrete=discrete) if edges is None else edges
    elif isinstance(counts, tuple) and len(counts) == 2 and np.ndim(counts[0]) and edges is None:
        counts, edges = counts
    counts = finite_floats(counts, what).copy()
    if not len(counts):
        raise InputError(f"{what} has no bins.")
    if edges is not None:
        edges = _checked_edges(edges, len(counts))
    if variances is not None:
        variances = finite_floats(variances, "The variances").copy()
        if len(variances) != len(counts) or (variances < 0).any():
            raise InputError(f"{what} needs a variance of 0 or more for each of its {len(counts)} bins.")
        variances = None if np.array_equal(variances, counts) else variances
    if variances is None:
        for index in np.flatnonzero(counts < 0)[:1]:
            raise InputError(f"{what} is negative ({counts[index]:g}) in bin {index}. For weights, give variances=.")
    return Bins(counts, edges, variances)


def refuse_profile(histogram: Any, what: str) -> None:
    if getattr(histogram, "kind", "COUNT") == "MEAN":
        raise InputError(
            f"{what} is a profile: its bins hold means, not counts. Give a histogram of counts, or fit a curve to "
            "the means with LeastSquares."
        )


def axis_edges(axis: Any, *, discrete: bool = False) -> Floats | None:
    """None for categories. An integer's bin reaches to the next one, or for a discrete observable lies around it."""
    bins = list(axis)
    if bins and np.ndim(bins[0]):
        pairs = np.array(bins, float)
        return np.append(pairs[:, 0], pairs[-1, 1])
    if callable(getattr(axis, "edges", None)):
        # uproot lists a TH1's labels in place of its bins, which still have edges.
        return np.array(axis.edges(), float)
    if not bins or isinstance(bins[0], str) or np.any(np.diff(bins) != 1):
        return None
    return np.arange(bins[0], bins[-1] + 2.0) - (0.5 if discrete else 0.0)


def _checked_edges(given: Any, count: int) -> Floats:
    edges = finite_floats(given, "The bin edges").copy()
    for index in np.flatnonzero(np.diff(edges) <= 0)[:1]:
        raise InputError(f"The bin edges are not sorted: {edges[index]:g} is followed by {edges[index + 1]:g}.")
    if len(edges) != count + 1:
        raise InputError(
            f"{count:,} bins need {count + 1:,} edges, not {len(edges):,}. For events, use np.histogram first."
        )
    return edges
