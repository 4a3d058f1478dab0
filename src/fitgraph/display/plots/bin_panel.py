"""A fit to a histogram, with the model as steps. Each pull is the one that the loss itself sums."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from fitgraph._typing import Floats
from fitgraph.display.plots.panel import Panel, components_of, step_panel
from fitgraph.display.text.counts import poisson_errors, poisson_pulls, weighted_pulls
from fitgraph.inference.fit.bands import node_band
from fitgraph.likelihood.barlow_beeston import TemplateNLL
from fitgraph.likelihood.binned import BinnedLoss, Chi2

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


def bin_panel(loss: BinnedLoss, values: Mapping[str, float], banded: Result | None = None) -> Panel:
    counts, variances = loss.counts, loss.variances
    components = components_of(loss.model, [loss._density.at(part, values) for part in loss._parts])
    expected = np.sum([contents for _, contents in components], axis=0)
    if variances is None and not isinstance(loss, Chi2):
        errors, pulls = poisson_errors(counts), poisson_pulls(counts, expected)
    elif variances is None and isinstance(loss, Chi2) and loss._errors == "expected":
        errors, pulls = poisson_errors(counts), weighted_pulls(counts, expected, expected)
    else:
        variances = counts if variances is None else variances
        errors, pulls = np.sqrt([variances, variances]), weighted_pulls(counts, variances, expected)
    band = node_band(banded, loss._contents).error if banded else None
    sides = loss.edges[loss._used], loss.edges[loss._used + 1]
    what = "Weighted events" if loss._is_weighted else "Events"
    return step_panel(loss.model.observable.name, what, sides, counts, errors, pulls, components, band)


def template_panel(loss: TemplateNLL, values: Mapping[str, float], banded: Result | None = None) -> Panel:
    counts, parts = loss.counts, [loss._at(part, values) for part in loss._parts]
    expected = np.sum(parts, axis=0)
    scales = [
        loss._at(each.node, values) / shape.sum() for each, shape in zip(loss.yields, loss.templates, strict=True)
    ]
    variance = np.square(scales) @ np.array(loss.variances)
    with np.errstate(all="ignore"):
        worth = expected**2 / variance
        factor = (counts + worth) / (expected + worth)
        deviance = 2 * (special.kl_div(counts, factor * expected) + worth * (factor - 1 - np.log(factor)))
        pulls = np.sign(counts - expected) * np.sqrt(np.maximum(deviance, 0))
    pulls = np.where(np.isfinite(pulls), pulls, poisson_pulls(counts, expected))
    edges: Floats = np.arange(len(counts) + 1, dtype=np.float64) - 0.5 if loss.edges is None else loss.edges
    band = node_band(banded, loss._contents).error if banded else None
    components, sides = list(zip(loss.labels, parts, strict=True)), (edges[:-1], edges[1:])
    panel = step_panel("x", "Events", sides, counts, poisson_errors(counts), pulls, components, band)
    return dataclasses.replace(panel, x_label="Bin", y_label="Events", ticks=panel.x) if loss.edges is None else panel
