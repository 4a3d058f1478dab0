"""Compares what was recorded from the user's code with what that code gives when Python runs it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import TraceError
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.rewrite import strip_markers
from fitgraph.likelihood.loss import Loss
from fitgraph.model.density.blinding import offsets_in
from fitgraph.model.density.user_function import Formula
from fitgraph.model.integration.adaptive import whole_parameters_in, with_values
from fitgraph.model.parameter_table import ParameterTable
from fitgraph.model.variables import describe
from fitgraph.tracing.array import WAYS_OUT
from fitgraph.tracing.callbacks import name_of

_ROWS = 24


def compare_with_python(loss: Loss, values: Mapping[str, float]) -> None:
    """Once for each function in each structure of loss. A function with side effects is not run again."""
    for term in loss._terms():
        for place, (formula, events) in enumerate(term._user_code()):
            key = place, _identity(formula.source)
            if not (formula.eager or formula.has_side_effects or key in term._at_start.compared):
                _compare(formula, events, values)
                term._at_start.compared.add(key)


def _identity(function: Any) -> tuple[Any, ...]:
    """Its code, and that of the functions in its closure, so that two made by one factory are told apart."""
    cells = inspect.getclosurevars(function).nonlocals.values() if inspect.isfunction(function) else ()
    return tuple(
        getattr(each, "__code__", each if isinstance(each, np.ufunc) else type(each))
        for each in (function, *filter(callable, cells))
    )


def _compare(formula: Formula, events: Mapping[str, Floats], values: Mapping[str, float]) -> None:
    traced, called, inputs = formula.beside_python(events, _ROWS)
    # A parameter that a shape is given and does not use need not be in the loss.
    own = ParameterTable(whole_parameters_in([traced, called]))
    values = {name: values[name] if name in values else own[name].start for name in own.names}
    try:
        nodes = strip_markers(with_values([traced, called, *inputs.values()], values))
        compiled, python, *columns = map(np.atleast_1d, evaluate(nodes, {}))
    except Exception:
        # Code that runs only when it is traced, such as a call of a model's own expression, has no other value.
        return
    size = abs(python[np.isfinite(python)]).max(initial=0)
    differs = ~np.isclose(compiled, python, rtol=1e-6, atol=1e-10 * size, equal_nan=True)
    if not differs.any():
        return
    row = int(differs.argmax())
    places = [f"{name} = {each[row]}" for name, each in zip(inputs, columns, strict=True)]
    place = f" at {', '.join(places)}" if places else f" in row {row}" * (len(python) > 1)
    numbers = "another value than" if offsets_in([traced]) else f"{compiled[row]:.10g}, against {python[row]:.10g}"
    raise TraceError(
        f"Compiled, '{name_of(formula.source)}' gives {numbers} in plain Python{place}{describe(values)}. "
        f"It relies on something that compiled code does differently, so write that part another way. {WAYS_OUT}"
    )
