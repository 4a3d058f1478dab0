"""A fit to a histogram, with the model as steps.

With one axis, each pull is the one that the loss itself sums. With several, a panel is the projection on one of them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from fitgraph._typing import Floats
from fitgraph.display.plots.panel import Panel, components_of, step_panel
from fitgraph.display.text.counts import poisson_errors, poisson_pulls, weighted_pulls
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import segment_sum
from fitgraph.inference.fit.bands import node_band
from fitgraph.likelihood.barlow_beeston import TemplateNLL
from fitgraph.likelihood.binned import BinnedLoss, Chi2
from fitgraph.model.ranges import is_within
from fitgraph.model.variables import Observable

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


class _Projection:
    """Sums over all axes but one, of the bins with flat indices `used`. `kept` are the bins of that axis with any."""

    def __init__(self, used: Any, shape: tuple[int, ...], place: int) -> None:
        self.kept, self._targets = np.unique(np.unravel_index(used, shape)[place], return_inverse=True)

    def __call__(self, contents: Floats) -> Floats:
        return np.bincount(self._targets, contents).astype(float)

    def band(self, banded: Result | None, contents: Node) -> Floats | None:
        return node_band(banded, segment_sum(contents, table(self._targets), len(self.kept))).error if banded else None


def bin_panel(
    loss: BinnedLoss, values: Mapping[str, float], banded: Result | None = None, x: Observable | None = None
) -> Panel:
    binning, x = loss._binning, loss.model.observable if x is None else x
    project = _Projection(binning.used, binning.shape, list(binning.edges).index(x.name))
    counts, variances = project(loss.counts), None if loss.variances is None else project(loss.variances)
    components = components_of(loss.model, [project(loss._density.at(part, values)) for part in loss._parts])
    expected = np.sum([contents for _, contents in components], axis=0)
    if variances is None and not isinstance(loss, Chi2):
        errors, pulls = poisson_errors(counts), poisson_pulls(counts, expected)
    elif variances is None and isinstance(loss, Chi2) and loss._errors == "expected":
        errors, pulls = poisson_errors(counts), weighted_pulls(counts, expected, expected)
    else:
        variances = counts if variances is None else variances
        errors, pulls = np.sqrt([variances, variances]), weighted_pulls(counts, variances, expected)
    band, edges = project.band(banded, loss._contents), binning.edges[x.name]
    sides = edges[project.kept], edges[project.kept + 1]
    what = "Weighted events" if loss._is_weighted else "Events"
    listed = loss._density.discrete.get(x.name, np.empty(0))
    points = listed[is_within(listed, loss.ranges[x.name])]
    if len(points) != len(counts):
        return step_panel(x.name, what, sides, counts, errors, pulls, components, band)
    # A bin around each value of a discrete observable, all as wide as the closest two allow.
    half = np.diff(listed).min(initial=np.ptp(listed) or 1) / 2
    panel = step_panel(x.name, what, (points - half, points + half), counts, errors, pulls, components, band)
    gaps, labels = [gap for gap in panel.gaps if is_within(listed, [gap]).any()], getattr(x, "labels", None)
    shown = labels and [label for label, value in zip(labels, listed, strict=True) if value in points]
    return dataclasses.replace(panel, y_label=what, ticks=points, tick_labels=shown, gaps=gaps)


def template_axes(loss: TemplateNLL) -> list[str]:
    """The name of each axis. Those with none are x, y and z, or numbered if there are more."""
    default = "xyz" if len(loss._axes) <= 3 else [f"x{place}" for place in range(len(loss._axes))]
    return [axis.name or name for axis, name in zip(loss._axes, default, strict=False)]


def template_panel(
    loss: TemplateNLL, values: Mapping[str, float], banded: Result | None = None, place: int = 0
) -> Panel:
    project, axis = _Projection(np.arange(len(loss.counts)), loss._shape, place), loss._axes[place]
    counts, parts = project(loss.counts), [project(loss._at(part, values)) for part in loss._parts]
    expected = np.sum(parts, axis=0)
    scales = [
        loss._at(each.node, values) / shape.sum() for each, shape in zip(loss.yields, loss.templates, strict=True)
    ]
    variance = project(np.square(scales) @ np.array(loss.variances))
    with np.errstate(all="ignore"):
        worth = expected**2 / variance
        factor = (counts + worth) / (expected + worth)
        deviance = 2 * (special.kl_div(counts, factor * expected) + worth * (factor - 1 - np.log(factor)))
        pulls = np.sign(counts - expected) * np.sqrt(np.maximum(deviance, 0))
    pulls = np.where(np.isfinite(pulls), pulls, poisson_pulls(counts, expected))
    edges: Floats = np.arange(len(counts) + 1, dtype=np.float64) - 0.5 if axis.edges is None else axis.edges
    band, name = project.band(banded, loss._contents), template_axes(loss)[place]
    components, sides = list(zip(loss.labels, parts, strict=True)), (edges[:-1], edges[1:])
    panel = step_panel(name, "Events", sides, counts, poisson_errors(counts), pulls, components, band)
    if axis.edges is not None:
        return panel
    name = axis.name or ("Bin" if len(loss._axes) == 1 else f"Bin of {name}")
    labels = list(map(str, axis.categories)) if axis.categories else None
    return dataclasses.replace(panel, x_label=name, y_label="Events", ticks=panel.x, tick_labels=labels)
