"""The share of events on one side of a tag: an efficiency, or rescaled, an asymmetry."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node
from fitgraph.likelihood.marginals.bins import Binned, sides_of
from fitgraph.likelihood.marginals.curves import LINE_POINTS
from fitgraph.likelihood.marginals.evaluation import names_in
from fitgraph.likelihood.marginals.marginal import Marginal
from fitgraph.likelihood.marginals.smoothing import smooth_share
from fitgraph.likelihood.panels.binomial import Tally, binomial_points, weighted_points
from fitgraph.likelihood.panels.event_panel import curve_points
from fitgraph.likelihood.panels.panel import Panel, PanelRequest
from fitgraph.likelihood.panels.view import View, bin_edges, default_bins, discrete_bins, gaps_between, tick_labels
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.ranges import is_within


class Tagged(NamedTuple):
    """A term, what to draw of it, and its tag: a function of its columns, or a number if that is its category."""

    nll: NLL
    request: PanelRequest
    tag: Node


class _Side(NamedTuple):
    """The events of a view that pass `cuts`. `side` is 0 for those that count as passed or positive, and else 1."""

    view: View
    side: int
    cuts: tuple[Node, ...]
    kept: NDArray[np.bool_]


def share_panel(terms: Sequence[Tagged], *, is_asymmetry: bool) -> Panel:
    """Of the terms' events together."""
    views, request = [View(nll, request) for nll, request, _ in terms], terms[0].request
    sides = [each for view, term in zip(views, terms, strict=True) for each in _sides(view, term.tag, is_asymmetry)]
    if not any(each.kept.any() for each in sides):
        raise InputError("The tag is 0 for every selected event, so there is no asymmetry.")
    if len({tuple(view.intervals()) for view in views}) > 1:
        raise InputError(f"The categories were fitted in different ranges of '{request.axis}'. Cut on it with where=.")
    if (listed := views[0].listed()) is None:
        weights, x = (np.concatenate([getattr(s.view, name)[s.kept] for s in sides]) for name in ("weights", "x"))
        bins = default_bins(views[0].worth(weights)) // 2 if request.bins is None else request.bins
        pieces = bin_edges(views[0].intervals(), bins, x)
        (lows, highs), gaps, points = sides_of(pieces), gaps_between(pieces), None
    else:
        points, half, edges = discrete_bins(listed, views[0].intervals())
        pieces, lows, highs, gaps = [edges], points - half, points + half, []
    steps = listed is not None or views[0].is_of_rows()
    marginals = [(each.side, each.view.marginal(pieces, *each.cuts, steps=steps)) for each in sides]
    expected = _share(_by_side([(side, each.contents.sum(axis=0)) for side, each in marginals]))
    is_weighted = any(view.nll._is_weighted for view in views)
    y, errors, pulls = (weighted_points if is_weighted else binomial_points)(_tally(sides, pieces), expected)
    grid = curve_points(pieces, [each for _, each in marginals])
    if listed is None and _is_only_condition(views):
        grid, marginals = _on_grid(sides, pieces, request)
    curve, band = _curve(marginals, grid, request)
    cells: list[Any] = [(side, each.in_cells()) for side, each in marginals]
    if all(each is not None for _, each in cells):
        both = _by_side(cells).reshape(2, 2, len(pieces), -1)
        for number, edges in enumerate(pieces):
            inside = (edges[0] <= grid) & (grid <= edges[-1]) & np.isfinite(curve)
            places = (grid[inside] - edges[0]) / (edges[-1] - edges[0])
            curve[inside] = smooth_share(both[:, 0, number], both[:, 1, number], places)
    curve[~is_within(grid, list(zip(lows, highs, strict=True)))] = np.nan
    (scale, offset), shown = (2, -1) if is_asymmetry else (1, 0), np.isfinite(y)
    panel = Panel(
        x_label=request.axis,
        y_label="Asymmetry" if is_asymmetry else "Efficiency",
        x=((lows + highs) / 2)[shown],
        sides=(lows[shown], highs[shown]),
        y=(scale * y + offset)[shown],
        y_errors=scale * errors[:, shown],
        pulls=pulls[shown],
        curve_x=grid,
        curve=scale * curve + offset,
        band=None if band is None else scale * band,
        gaps=gaps,
        gap_label="Not selected" if views[0].is_cut() else "Not fitted",
        y_range=(offset, 1),
    )
    return (
        panel if points is None else dataclasses.replace(panel, ticks=points, tick_labels=tick_labels(views[0], points))
    )


def _sides(view: View, tag: Node, is_asymmetry: bool) -> list[_Side]:
    number = cast(tag, "float64")
    tags = view.of_events(number)
    if not is_asymmetry and len(wrong := tags[(tags != 0) & (tags != 1)]):
        raise InputError(
            f"passed= must be true or false, or 1 or 0, and is {wrong[0]:g} for an event. Compare it, as in q == 1."
        )
    # A true tag is positive and a false one negative, whereas a number of 0 means untagged.
    failed = number < 0 if is_asymmetry and tag.dtype != "bool" else ops.equal(number, 0)
    sides = [_Side(view, side, (cut,), view.of_events(cut)) for side, cut in enumerate([number > 0, failed])]
    if names_in(tag):
        return sides
    fitted = view.projector.fitted
    return [each._replace(cuts=()) for each in sides if fitted.at(each.cuts[0], {"": np.zeros(1)})[0]]


def _tally(sides: Sequence[_Side], pieces: Sequence[Floats]) -> Tally:
    binned = [(each.side, Binned(each.view.x[each.kept], pieces), each.view.weights[each.kept]) for each in sides]
    return Tally(*(_by_side([(side, own.sums(w**power)) for side, own, w in binned]) for power in range(3)))


def _by_side(arrays: Sequence[tuple[int, Floats]]) -> Floats:
    found = np.zeros((2, *arrays[0][1].shape))
    for side, each in arrays:
        found[side] += each
    return found


def _share(pair: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return pair[0] / pair.sum(axis=0)  # type: ignore[no-any-return]


def _curve(
    marginals: Sequence[tuple[int, Marginal]], grid: Floats, request: PanelRequest
) -> tuple[Floats, Floats | None]:
    """The share, and its error if that is asked for."""
    if request.propagate is None:
        return _share(_by_side([(side, each.at(grid).sum(axis=0)) for side, each in marginals])), None
    found = [(side, each.linearised(grid)) for side, each in marginals]
    heights, slopes = (_by_side([(side, pair[i]) for side, pair in found]) for i in (0, 1))
    share, total = _share(heights), heights.sum(axis=0)
    known = np.isfinite(share)
    own = share[known, None]
    band = np.full(len(grid), np.nan)
    jacobian = ((1 - own) * slopes[0, known] - own * slopes[1, known]) / total[known, None]
    band[known] = request.propagate(share[known], jacobian)
    return share, band


def _is_only_condition(views: Sequence[View]) -> bool:
    """Whether the variable is the one conditional column, so that the share at any value of it needs no data."""
    view, *others = views
    return not others and view.observable is not None and view.is_of_rows() and len(view.nll._density.conditions) == 1


def _on_grid(
    sides: Sequence[_Side], pieces: Sequence[Floats], request: PanelRequest
) -> tuple[Floats, list[tuple[int, Marginal]]]:
    """With even rows in place of the data's, each in a bin of its own."""
    view, grid = sides[0].view, np.linspace(pieces[0][0], pieces[-1][-1], LINE_POINTS)
    assert view.observable is not None
    projector, edges = (
        view.projector.with_rows({view.observable.name: grid}),
        discrete_bins(grid, [(-np.inf, np.inf)])[2],
    )
    return grid, [
        (
            each.side,
            projector.marginal(view.axis, projector.selection([*request.cuts, *each.cuts]), [edges], steps=True),
        )
        for each in sides
    ]
