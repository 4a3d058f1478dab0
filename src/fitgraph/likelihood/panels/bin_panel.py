"""A fit of a density to a histogram, with the model as steps.

With one axis, each pull is the one that the loss itself sums. With several, a panel is the projection on one of them.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from fitgraph.likelihood.binned import BinnedLoss
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls, weighted_pulls
from fitgraph.likelihood.panels.panel import Panel, PanelRequest, components_of, step_panel
from fitgraph.likelihood.panels.projection import Projection
from fitgraph.model.ranges import is_within


def bin_panel(loss: BinnedLoss, request: PanelRequest) -> Panel:
    binning, x, values = loss._binning, loss._observable(request.axis), request.values
    project = Projection(binning.used, binning.shape, list(binning.edges).index(x.name))
    counts, variances = project(loss.counts), None if loss.variances is None else project(loss.variances)
    components = components_of(loss.model, [project(loss._density.at(part, values)) for part in loss._parts])
    expected = np.sum([contents for _, contents in components], axis=0)
    if variances is None and loss._errors is None:
        errors, pulls = poisson_errors(counts), poisson_pulls(counts, expected)
    elif variances is None and loss._errors == "expected":
        errors, pulls = poisson_errors(counts), weighted_pulls(counts, expected, expected)
    else:
        variances = counts if variances is None else variances
        errors, pulls = np.sqrt([variances, variances]), weighted_pulls(counts, variances, expected)
    band, edges = request.band(project.of_node(loss._contents)), binning.edges[x.name]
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
