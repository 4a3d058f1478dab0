"""Runs the blocks of a system on values, traced or real."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import FitgraphWarning, InputError, TraceError
from fitgraph.graph.node import current_scope
from fitgraph.system import cycles
from fitgraph.system.models import Model
from fitgraph.system.wiring import Block
from fitgraph.tracing.array import holds_traced
from fitgraph.tracing.callbacks import py_function
from fitgraph.tracing.eager import run_eagerly
from fitgraph.tracing.function import Function
from fitgraph.tracing.modes import mode
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.recording import Recording, active
from fitgraph.tracing.traces import needed_values


def _results(model: Model, invoke: Any, *values: Any) -> tuple[Any, ...]:
    keywords = dict(list(zip(model.inputs, values, strict=True))[model.positional :])
    result = invoke(model.function, *values[: model.positional], **keywords)
    if isinstance(result, dict) and model.keys and result.keys() == set(model.keys):
        return tuple(result[key] for key in model.keys)
    if len(model.outputs) == 1 and result is not None:
        return (result,)
    if not isinstance(result, tuple | list) or len(result) != len(model.outputs):
        raise InputError(f"'{model.name}' must return {', '.join(model.outputs)}, and returned {result!r:.60}.")
    return tuple(result)


def solver_of(block: Block, given: str | Mapping[str, str]) -> str:
    """Sweeps would not solve an implicit model."""
    names = {name for model in block.models for name in (model.name, *model.outputs)}
    chosen = {given} if isinstance(given, str) else {solver for name, solver in given.items() if name in names}
    if len(chosen) > 1:
        raise InputError(f"The cycle of {', '.join(block.feedback)} is given more than one solver.")
    return "newton" if not chosen or any(model.is_implicit for model in block.models) else chosen.pop()


class Runner:
    """`example` holds real values for the inputs, if the caller has any. They show the shapes of callbacks.

    `untraceable` has the names of the models that run as callbacks, and is shared so that each is warned of once.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        guesses: Mapping[str, Any],
        solver: str | Mapping[str, str],
        untraceable: set[str],
    ) -> None:
        self.blocks, self._guesses, self._solver, self._untraceable = blocks, guesses, solver, untraceable
        self.example: Mapping[str, Any] | None = None
        # An example, the values that follow from it, and how many blocks have run on it.
        self._tried: tuple[Any, dict[str, Any], int] = None, {}, 0

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        values, trace = dict(inputs), active.get()
        for block in self.blocks:
            root = (self._solve if trace else self._solve_now)(block, values) if block.feedback else {}
            values |= root
            self._sweep(block, values, trace, root)
        return values

    def _solve(self, block: Block, values: Mapping[str, Any]) -> dict[str, Any]:
        trace = active.get()
        assert trace
        return cycles.solved(
            trace,
            block,
            lambda u: self._sweep(block, {**values, **u}, trace),
            self._guesses,
            solver_of(block, self._solver),
        )

    def _solve_now(self, block: Block, values: Mapping[str, Any]) -> Any:
        """In eager mode too the iteration is compiled. The last sweep then runs on real values."""
        used = {name: values[name] for model in block.models for name in model.inputs.values() if name in values}
        with mode(graph=True):
            return Function(functools.partial(self._solve, block))(used)

    def _sweep(
        self, block: Block, values: dict[str, Any], trace: Recording | None, solved: Container[str] = ()
    ) -> dict[str, Any]:
        """What is `solved` is kept, since a sweep that magnifies errors would only spoil it."""
        for model in block.models:
            given = [values[name] if name in values else model.defaults[key] for key, name in model.inputs.items()]
            try:
                results = self._traced(model, given, trace) if trace else _results(model, run_eagerly, *given)
            except Exception as error:
                if (note := f"In the model '{model.name}'.") not in getattr(error, "__notes__", ()):
                    error.add_note(note)
                raise
            values.update(pair for pair in zip(model.outputs, results, strict=True) if pair[0] not in solved)
        return values

    def _traced(self, model: Model, given: list[Any], trace: Recording) -> tuple[Any, ...]:
        if model.name not in self._untraceable:
            mark, scope = trace.mark(), current_scope.set((*current_scope.get(), model.name))
            try:
                # Copies, so that a model which changes an argument in place does not reach the others.
                return _results(
                    model, call, *(x.copy() if getattr(x, "ndim", 0) and holds_traced(x) else x for x in given)
                )
            except TraceError as error:
                if needed_values(error):
                    raise
                trace.roll_back(mark)
                reason = str(error).partition(" Rewrite")[0]
                message = f"The model '{model.name}' runs as a Python callback, with numerical derivatives: {reason}"
                warnings.warn(message, FitgraphWarning, stacklevel=2)
                self._untraceable.add(model.name)
            finally:
                current_scope.reset(scope)
        shapes: Sequence[Any] = self._shapes_of(model, given) or [None] * len(model.outputs)
        return tuple(_callback(model, index, given, shape) for index, shape in enumerate(shapes))

    def _shapes_of(self, model: Model, given: Sequence[Any]) -> list[tuple[int, ...]] | None:
        """None if all is scalar, or if nothing is known, in which case it is taken to work element by element."""
        if self.example is None:
            return None
        takes_arrays = any(getattr(value, "ndim", 0) or isinstance(value, list | tuple) for value in given)
        try:
            values = self._tried_up_to(model, self.example)
        except Exception:
            # The guesses of a cycle may lie where a model that follows it fails.
            if takes_arrays:
                raise
            return None
        shapes = [np.shape(values[name]) for name in model.outputs]
        return shapes if takes_arrays or any(shapes) else None

    def _tried_up_to(self, model: Model, example: Mapping[str, Any]) -> dict[str, Any]:
        """Real values, with one sweep for each cycle. No model runs twice on one example."""
        _, values, count = self._tried if self._tried[0] is example else (example, dict(example), 0)
        while model.outputs[0] not in values:
            block = self.blocks[count]
            values = self._sweep(block, values | {name: self._guesses.get(name, 1.0) for name in block.feedback}, None)
            self._tried = example, values, (count := count + 1)
        return values


def _callback(model: Model, index: int, given: Sequence[Any], shape: tuple[int, ...] | None) -> Any:
    def one_result(*values: Any) -> Any:
        return _results(model, run_eagerly, *values)[index]

    one_result.__name__ = model.name
    return py_function(one_result, *given, shape=shape)
