"""A histogram with any number of axes, from whatever the user calls one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.columns import finite_floats

# ROOT gives these names to axes that the user did not name.
_ROOT_NAMES = ("xaxis", "yaxis", "zaxis")


class Axis(NamedTuple):
    """`name` is empty if it has none. An axis of labels or integers has `categories`, and may have `edges` too."""

    name: str = ""
    edges: Floats | None = None
    categories: tuple[Any, ...] | None = None


class Bins(NamedTuple):
    """`counts` has a dimension for each axis. `variances`, the sums of squared weights, is None for plain counts."""

    counts: Floats
    axes: tuple[Axis, ...]
    variances: Floats | None

    def in_order_of(self, names: Sequence[str], what: str, owner: str) -> Bins:
        """With each named axis at the place of its name, and the others in the places left, in their own order."""
        own = [axis.name for axis in self.axes]
        named = list(filter(None, own))
        if len(own) == len(names) == 1:
            return self
        if len(own) != len(names) or len(set(named)) < len(named) or not set(named) <= set(names):
            listed = ", ".join(repr(name) if name else "unnamed" for name in own)
            axes = f"{len(own)} {'axis' if len(own) == 1 else 'axes'}" + (f" ({listed})" if named else "")
            wanted = ", ".join(repr(name) if name else "unnamed" for name in names)
            raise InputError(f"{what} has {axes}, but {owner} has {len(names)} ({wanted}).")
        unnamed = (place for place, name in enumerate(own) if not name)
        order = [own.index(name) if name in named else next(unnamed) for name in names]
        variances = None if self.variances is None else self.variances.transpose(order)
        return Bins(self.counts.transpose(order), tuple(self.axes[place] for place in order), variances)

    def at(self, index: int) -> Bins:
        """One bin of the last axis, as a histogram of the others."""
        variances = None if self.variances is None else self.variances[..., index]
        return Bins(self.counts[..., index], self.axes[:-1], variances)

    def with_categories(self, place: int, categories: Sequence[Any]) -> Bins:
        """With the bins of one axis in the order of `categories`, and empty bins for those that it lacks."""
        own = self.axes[place].categories or ()
        picks = [own.index(each) if each in own else len(own) for each in categories]
        padding = [(0, int(i == place)) for i in range(len(self.axes))]
        counts = np.pad(self.counts, padding).take(picks, place)
        variances = None if self.variances is None else np.pad(self.variances, padding).take(picks, place)
        return Bins(counts, self.axes, variances)


def is_uhi(value: Any) -> bool:
    return hasattr(value, "axes") and callable(getattr(value, "variances", None))


def bins_from(counts: Any, edges: Any, variances: Any, what: str) -> Bins:
    """From counts and edges, what `np.histogram`, `histogram2d` or `histogramdd` returns, or a UHI histogram."""
    axes = None
    if isinstance(counts, Bins):
        counts, axes, variances = counts.counts, list(counts.axes), counts.variances if variances is None else variances
    elif is_uhi(counts):
        refuse_profile(counts, what)
        if variances is None and (variances := counts.variances()) is None:
            raise InputError(f"{what} was filled with weights, and does not know their squares. Give variances=.")
        counts, axes = counts.values(), [_axis_from(axis) for axis in counts.axes]
    elif isinstance(counts, tuple) and len(counts) > 1 and edges is None and np.ndim(counts[0]):
        if len(counts) == 2:
            counts, edges = counts
        elif len(counts) == np.ndim(counts[0]) + 1:
            counts, *edges = counts
    given = _given_axes(edges)
    counts = _finite_array(counts, what)
    if axes is None and len(given) < 2 and counts.shape[1:] == (1,):
        counts = counts[:, 0]
    if not counts.size:
        raise InputError(f"{what} has no bins.")
    axes = axes or [Axis()] * counts.ndim
    if given and len(given) != counts.ndim:
        raise InputError(
            f"{what} has the shape {counts.shape}, so it needs one array of edges for each of {counts.ndim} axes, "
            f"not {len(given)}. For events, use np.histogramdd first."
        )
    for place, (name, own, _) in enumerate(given):
        name = name or axes[place].name
        axes[place] = axes[place]._replace(name=name) if own is None else Axis(name, own)
    for place, axis in enumerate(axes):
        if axis.edges is not None:
            where = "" if len(axes) == 1 else f" on the axis {axis.name!r}" if axis.name else f" on axis {place}"
            axes[place] = axis._replace(edges=_checked_edges(axis.edges, counts.shape[place], where))
    if variances is not None:
        variances = _finite_array(variances, "The variances")
        variances = variances.ravel() if counts.ndim == 1 else variances
        if variances.shape != counts.shape or (variances < 0).any():
            size = " × ".join(map(str, counts.shape))
            raise InputError(f"{what} needs a variance of 0 or more for each of its {size} bins.")
        variances = None if np.array_equal(variances, counts) else variances
    if variances is None and (counts < 0).any():
        index = int(np.argmax(counts < 0))
        raise InputError(
            f"{what} is negative ({counts.flat[index]:g}) in bin {bin_number(index, counts.shape)}. "
            "For weights, give variances=."
        )
    return Bins(counts, tuple(axes), variances)


def bin_number(index: int, shape: tuple[int, ...]) -> str:
    """A flat index as the user would write it: 7, or (2, 1)."""
    return str(index if len(shape) == 1 else tuple(map(int, np.unravel_index(index, shape))))


def _finite_array(values: Any, what: str) -> Floats:
    """A copy, with any number of dimensions."""
    try:
        array = np.asanyarray(values)
    except (ValueError, TypeError):
        raise InputError(f"{what} is not an array: its rows may differ in length.") from None
    if array.ndim < 2:
        return finite_floats(values, what).copy()
    flat = (array if np.ma.is_masked(array) else np.asarray(array)).ravel()
    return finite_floats(flat, what, lambda i: f"bin {bin_number(i, array.shape)}").reshape(array.shape).copy()


def _given_axes(edges: Any) -> list[Axis]:
    """From one array of edges, a list of those, or a mapping of those by name. They are not checked yet."""
    if isinstance(edges, Mapping):
        return [Axis(str(getattr(key, "name", key)), each) for key, each in edges.items()]
    if isinstance(edges, np.ndarray) and edges.ndim == 2 and edges.shape[1] > 1:
        edges = list(edges)
    if isinstance(edges, list | tuple) and edges and all(each is None or hasattr(each, "__len__") for each in edges):
        return [Axis("", each) for each in edges]
    return [] if edges is None else [Axis("", edges)]


def _axis_from(axis: Any) -> Axis:
    # An axis from uproot has ROOT's members in place of attributes.
    name = axis.member("fName") if callable(getattr(axis, "member", None)) else getattr(axis, "name", "")
    bins = list(axis)
    categories = tuple(bins) if bins and not np.ndim(bins[0]) else None
    return Axis(name if isinstance(name, str) and name not in _ROOT_NAMES else "", axis_edges(axis), categories)


def refuse_profile(histogram: Any, what: str) -> None:
    if getattr(histogram, "kind", "COUNT") == "MEAN":
        raise InputError(
            f"{what} is a profile: its bins hold means, not counts. Give a histogram of counts, or fit a curve to "
            "the means with LeastSquares."
        )


def axis_edges(axis: Any) -> Floats | None:
    """None for categories. An integer's bin reaches to the next one."""
    bins = list(axis)
    if bins and np.ndim(bins[0]):
        pairs = np.array(bins, float)
        return np.append(pairs[:, 0], pairs[-1, 1])
    if callable(getattr(axis, "edges", None)):
        # uproot lists a TH1's labels in place of its bins, which still have edges.
        return np.array(axis.edges(), float)
    if not bins or isinstance(bins[0], str) or np.any(np.diff(bins) != 1):
        return None
    return np.arange(bins[0], bins[-1] + 2.0)


def _checked_edges(given: Any, count: int, where: str) -> Floats:
    edges = finite_floats(given, f"The bin edges{where}").copy()
    if (is_unsorted := np.diff(edges) <= 0).any():
        first, second = edges[np.argmax(is_unsorted) :][:2]
        raise InputError(f"The bin edges{where} are not sorted: {first:g} is followed by {second:g}.")
    if len(edges) != count + 1:
        advice = "Check the order of the axes." if where else "For events, use np.histogram first."
        raise InputError(f"{count:,} bins{where} need {count + 1:,} edges, not {len(edges):,}. {advice}")
    return edges
