"""A vector with its Jacobian in the parameters, which is what the propagation of errors needs."""

from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node
from fitgraph.likelihood.compiled.bound import value_and_jacobian
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.variables import unknown_name


def linearised_at(node: Node, values: Mapping[str, float]) -> tuple[Floats, Floats]:
    """A vector, and its derivatives with a column for each of `values`."""
    own, columns = parameters_in([node]), {name: column for column, name in enumerate(values)}
    for parameter in own:
        if parameter.name not in values:
            raise unknown_name(parameter.name, values)
    # A graph needs a parameter to be differentiated by, even if it does not depend on it.
    at = np.array([values[each.name] for each in own] or [0.0])
    value, jacobian = value_and_jacobian(node, [each.name for each in own] or ["unused"], at)
    slopes = np.zeros((len(value), len(values)))
    slopes[:, [columns[each.name] for each in own]] = jacobian[:, : len(own)]
    return value, slopes
