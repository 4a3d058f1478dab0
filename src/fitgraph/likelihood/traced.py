"""A loss at traced values, as part of a larger function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.elementwise import cast
from fitgraph.likelihood.compiled.structure import at_vector
from fitgraph.model.variables import by_element, by_name, complete
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.callbacks import custom_derivative, py_function
from fitgraph.tracing.recording import active

if TYPE_CHECKING:
    from fitgraph.likelihood.loss import Loss


def traced_vector(loss: Loss, values: tuple[Any, ...]) -> Array:
    """From a mapping by name, a vector or separate numbers."""
    if len(values) == 1 and isinstance(values[0], dict):
        # Names are read as in a plain call, with a position among the entries in place of each number.
        entries, places = list[Any](), {}
        for name, value in by_name(values[0]).items():
            places[name] = len(entries) + np.arange(len(value)) if np.ndim(value) else len(entries)
            entries += list(value) if np.ndim(value) else [value]
        complete(loss.parameters, places)
        given = by_element(places, loss._positions)
        values = tuple(entries[given[each.name]] if each.name in given else each.start for each in loss.parameters)
    vector = Array(cast(lift(values[0] if len(values) == 1 and np.ndim(values[0]) else list(values)), "float64"))
    if vector.ndim != 1 or len(vector) != len(loss.names):
        raise InputError(f"The loss takes {len(loss.names)} values, in the order of its names. For many, use fg.vmap.")
    return vector


def traced_value(loss: Loss, vector: Array) -> Any:
    if trace := active.get():
        # So that the trace is made again once the loss is out of date.
        trace.functions[id(loss)] = loss
    loss = loss._up_to_date()
    if loss._at_start.grids or loss._blindings:
        return _called_back(loss, vector)
    return Array(at_vector([loss._node], loss.names, vector.node)[0])


def _called_back(loss: Loss, vector: Array) -> Any:
    """It runs by itself, so that its grids follow the values and no listing shows a blind offset."""

    def gradient(v: Any) -> tuple[Any]:
        return (py_function(loss.grad, v, shape=(len(loss.names),), grad=lambda at: (loss.hessian(at),)),)

    return custom_derivative(lambda v: py_function(loss, v, shape=()), gradient)(vector)
