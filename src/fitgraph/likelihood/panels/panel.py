"""The numbers that one panel of a fit's plot shows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.model.pdf import Pdf, Sum
from fitgraph.model.ranges import Interval


@dataclass(frozen=True)
class PanelRequest:
    """Which panel a term is to give, and what it needs to know of the fit."""

    #: One of the term's `_plot_axes`, or the name of `variable`.
    axis: str
    values: Mapping[str, float]
    #: For unbinned events, a number of bins or a list of edges.
    bins: Any = None
    #: The number of free parameters in the fit.
    free: int = 0
    #: The errors of a vector, from it and its Jacobian with a column for each of `values`. None asks for no band.
    propagate: Callable[[Floats, Floats], Floats] | None = None
    #: For unbinned events, functions of the term's columns: one to draw, and conditions that the events must pass.
    variable: Node | None = None
    cuts: tuple[Node, ...] = ()
    #: What the panels of one figure have computed for each other, by term.
    shared: dict[Any, Any] = field(default_factory=dict)

    def band(self, curve: Node) -> Floats | None:
        return self.propagate(*linearised_at(curve, self.values)) if self.propagate else None


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Data points with their pulls, and curves over `curve_x`."""

    x_label: str
    y_label: str
    x: Floats
    y: Floats
    #: Two rows: the error bar's length below and above each point.
    y_errors: Floats
    pulls: Floats
    curve_x: Floats
    curve: Floats
    x_errors: Floats | None = None
    #: The low and the high edge of each bin.
    sides: tuple[Floats, Floats] | None = None
    #: The curve's error.
    band: Floats | None = None
    components: list[tuple[str, Floats]] = field(default_factory=list)
    #: The stretches between fit ranges.
    gaps: list[Interval] = field(default_factory=list)
    gap_label: str = "Not fitted"
    #: The values that an efficiency or an asymmetry can take.
    y_range: Interval | None = None
    #: Counts fill their range and start from zero, while other data get margins.
    is_histogram: bool = False
    #: The values of a discrete observable.
    ticks: Floats | None = None
    tick_labels: list[str] | None = None
    title: str = ""


def components_of(model: Pdf, parts: Iterable[Floats]) -> list[tuple[str, Floats]]:
    """From numbers for each part of the density, the label and numbers of each density of the outermost Sum."""
    pdfs, left = model.pdfs if isinstance(model, Sum) else [model], iter(parts)
    return [(pdf.label, np.sum(list(itertools.islice(left, len(pdf._density.parts))), axis=0)) for pdf in pdfs]


def step_panel(
    x_label: str,
    what: str,
    sides: tuple[Floats, Floats],
    counts: Floats,
    errors: Floats,
    pulls: Floats,
    components: list[tuple[str, Floats]],
    band: Floats | None,
) -> Panel:
    lows, highs = sides
    # Bins of other widths are scaled to the usual one.
    width = float(np.median(highs - lows))
    scale = np.round(width / (highs - lows), 9)
    gaps = np.flatnonzero(highs[:-1] < lows[1:]) + 1

    def steps(contents: Floats) -> Floats:
        return np.insert(np.repeat(contents * scale, 2), 2 * gaps, np.nan)

    return Panel(
        x_label=x_label,
        y_label=f"{what} / {width:.3g}",
        x=(lows + highs) / 2,
        sides=sides,
        y=counts * scale,
        y_errors=errors * scale,
        pulls=pulls,
        curve_x=np.insert(np.column_stack(sides).ravel(), 2 * gaps, lows[gaps]),
        curve=steps(np.sum([contents for _, contents in components], axis=0)),
        band=None if band is None else steps(band),
        components=[(label, steps(contents)) for label, contents in components] if len(components) > 1 else [],
        gaps=[(highs[index - 1], lows[index]) for index in gaps],
        is_histogram=True,
    )
