"""A fit of templates, projected on one axis. The pulls allow for the simulation's statistical errors."""

import dataclasses

import numpy as np
from scipy import special

from fitgraph._typing import Floats
from fitgraph.likelihood.barlow_beeston import TemplateNLL
from fitgraph.likelihood.panels.counts import poisson_errors, poisson_pulls
from fitgraph.likelihood.panels.panel import Panel, PanelRequest, step_panel
from fitgraph.likelihood.panels.projection import Projection


def template_panel(loss: TemplateNLL, request: PanelRequest) -> Panel:
    place, values = loss._plot_axes().index(request.axis), request.values
    project, axis = Projection(np.arange(len(loss.counts)), loss._shape, place), loss._axes[place]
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
    band, name = request.band(project.of_node(loss._contents)), request.axis or "x"
    components, sides = list(zip(loss.labels, parts, strict=True)), (edges[:-1], edges[1:])
    panel = step_panel(name, "Events", sides, counts, poisson_errors(counts), pulls, components, band)
    if axis.edges is not None:
        return panel
    name = axis.name or ("Bin" if len(loss._axes) == 1 else f"Bin of {name}")
    labels = list(map(str, axis.categories)) if axis.categories else None
    return dataclasses.replace(panel, x_label=name, y_label="Events", ticks=panel.x, tick_labels=labels)
