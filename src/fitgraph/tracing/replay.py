"""Calls a compiled function again on other numbers, with none of the work of sorting out its arguments."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fitgraph._cache import LRUCache
from fitgraph.codegen.runtime.kernels import counts
from fitgraph.tracing import modes
from fitgraph.tracing.function import Function
from fitgraph.tracing.recording import active
from fitgraph.tracing.traces import Call


def is_compiling() -> bool:
    return modes.current.graph is not False and modes.current.autograd and active.get() is None


def shapes_of(values: Iterable[Any]) -> tuple[Any, ...] | None:
    """None unless each is a float, or an array of floats."""
    shapes = []
    for value in values:
        if isinstance(value, float):
            shapes.append(())
        elif type(value) is np.ndarray and value.dtype == np.float64:
            shapes.append(value.shape)
        else:
            return None
    return tuple(shapes)


class Replay:
    """For one thread, and for leaves with the same `shapes_of` as those of `args`."""

    def __init__(self, function: Function, *args: Any) -> None:
        self._trace = trace = function._trace_for(call := Call(args, {}))
        self._frame = trace.program.bind([], trace.sizes(call)).new_frame()
        self._inputs = [self._frame.own_input(position) for position in range(len(trace.inputs))]
        # A derivative that is checked at each call cannot be replayed.
        self._generation = None if function._derived_by and trace.needs_checking else LRUCache.clearings

    def is_current(self) -> bool:
        return self._generation == LRUCache.clearings and not self._frame.is_running and not self._trace.watch.changed()

    def __call__(self, leaves: Iterable[Any]) -> Any:
        for array, leaf in zip(self._inputs, leaves, strict=True):
            array[...] = leaf
        counts["hits"] += 1
        return self._trace.shaped([output.copy() if output.ndim else output[()] for output in self._frame.run()])
