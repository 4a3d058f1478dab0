"""The axes of a channel's histograms. The likelihood sees only flat bins, so they must agree beforehand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.histogram import axis_edges


class Axis(NamedTuple):
    """An array's axis has only a size. A histogram's has `edges`, or the `labels` of its categories."""

    size: int
    name: str = ""
    edges: tuple[float, ...] = ()
    labels: tuple[Any, ...] = ()
    #: For plots, as the file or the histogram spells it.
    title: str = ""
    #: A file's edges are often only the bins' numbers, so they are drawn and not compared.
    is_from_file: bool = False


class Flattened(tuple[float, ...]):
    """Contents in C order, with the axes that they had."""

    axes: tuple[Axis, ...]


class Packed:
    """Long contents, in a quarter of a tuple's memory. `axes` is None for a flat list."""

    __slots__ = ("axes", "values")

    def __init__(self, values: Floats, axes: tuple[Axis, ...] | None) -> None:
        self.values, self.axes = values, axes

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)

    def unpacked(self) -> tuple[float, ...]:
        return tuple(self.values.tolist()) if self.axes is None else flattened(self.values.tolist(), self.axes)


def flattened(contents: Iterable[float], axes: Iterable[Axis]) -> Flattened:
    found = Flattened(contents)
    found.axes = tuple(axes)
    return found


def axis_of(axis: Any) -> Axis:
    """From one that follows the UHI protocol."""
    edges, name = axis_edges(axis), getattr(axis, "name", "")
    name = name if isinstance(name, str) else ""
    if edges is None:
        return Axis(len(axis), name, labels=tuple(axis))
    # In `hist`, an axis with no label gives its name.
    title = getattr(axis, "label", "")
    return Axis(len(axis), name, tuple(edges.tolist()), title=title if isinstance(title, str) and title != name else "")


def axis_with(edges: Floats, name: str = "", title: str = "") -> Axis:
    """From a file. Readers give axes to a channel's data alone."""
    return Axis(len(edges) - 1, name, tuple(edges.tolist()), title=title, is_from_file=True)


def only_axis(histograms: Iterable[Any]) -> Axis | None:
    """That of a channel's histograms, if they have just one and it has edges. One with a title goes first."""
    axes: list[Axis] = [each.axes[0] for each in histograms if len(getattr(each, "axes", None) or ()) == 1]
    usable = (each for each in axes if each.edges and np.isfinite(each.edges).all() and (np.diff(each.edges) > 0).all())
    return max(usable, key=lambda axis: bool(axis.title), default=None)


def check_axes(histograms: Iterable[tuple[str, Any]], where: str) -> None:
    """Each comes with what to call it. A flat list has no axes, and agrees with any of as many bins."""
    seen: dict[tuple[Axis, ...], str] = {}
    for what, contents in histograms:
        if getattr(contents, "axes", None) and not contents.axes[0].is_from_file and contents.axes not in seen:
            for axes, other in seen.items():
                if difference := _difference(axes, contents.axes):
                    raise InputError(f"{where} has histograms whose axes disagree: {other} and {what} {difference}.")
            seen[contents.axes] = what


def _difference(first: tuple[Axis, ...], second: tuple[Axis, ...]) -> str | None:
    pair = first, second
    names = [[axis.name for axis in each] for each in pair]
    if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        return "have the axes ({}) and ({})".format(*map(", ".join, names))
    sizes = [" × ".join(str(axis.size) for axis in each) for each in pair]
    if sizes[0] != sizes[1]:
        return "have {} and {} bins".format(*sizes)
    for index, (a, b) in enumerate(zip(first, second, strict=True)):
        name = f"the axis '{a.name or b.name}'" if a.name or b.name else f"axis {index}"
        if a.labels and b.labels and a.labels != b.labels:
            return f"have the categories {list(a.labels)!r:.80} and {list(b.labels)!r:.80} on {name}"
        if a.edges and b.edges:
            # Edges may have been stored in single precision.
            apart = ~np.isclose(a.edges, b.edges, 2e-7, 1e-6 * np.diff(a.edges).min())
            if (place := first_of(np.flatnonzero(apart))) is not None:
                return f"have an edge at {a.edges[place]:.8g} and at {b.edges[place]:.8g} on {name}"
    return None
