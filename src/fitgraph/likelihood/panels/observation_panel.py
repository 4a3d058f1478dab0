"""Any observations against their expectation, numbered in the order that the term lists them."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node
from fitgraph.graph.structural import reshape
from fitgraph.likelihood.observations import Observation, ObservedLoss
from fitgraph.likelihood.panels.counts import poisson_errors
from fitgraph.likelihood.panels.panel import Panel, PanelRequest, step_panel


def observation_panel(term: ObservedLoss, request: PanelRequest) -> Panel:
    """A pull is the signed root of the deviance, so the squared pulls add up to the goodness-of-fit statistic."""
    rows = [_rows(term, each, request.values) for each in term._observations]
    data, expected, deviance, below, above = np.hstack(rows)
    pulls = np.sign(data - expected) * np.sqrt(np.maximum(deviance, 0))
    x, errors = np.arange(len(data), dtype=np.float64), np.array([below, above])
    bands = [band for each in term._observations if (band := request.band(_expected_vector(each))) is not None]
    band = np.concatenate(bands) if bands else None
    panel = step_panel("", "", (x - 0.5, x + 0.5), data, errors, pulls, [("", expected)], band)
    if all(each.sigmas is None for each in term._observations):
        return dataclasses.replace(panel, x_label="Bin", y_label="Events", ticks=x)
    return dataclasses.replace(panel, x_label="Measurement", y_label="Value", ticks=x, is_histogram=False)


def _rows(term: ObservedLoss, observation: Observation, values: Mapping[str, float]) -> Floats:
    """The data, their expectation and deviance, and the error bars below and above."""
    data = observation.array
    expected, deviance = term._evaluated([observation.expected, observation.deviance()], values)
    errors = poisson_errors(data) if observation.sigmas is None else term._evaluated([observation.sigmas] * 2, values)
    return np.array([np.broadcast_to(row, data.shape).ravel() for row in (data, expected, deviance, *errors)])


def _expected_vector(observation: Observation) -> Node:
    # The data come along because they tell the length, even where one expectation serves for all of them.
    curve = observation.expected + 0 * observation.data
    return curve if curve.shape else reshape(curve, (1,))
