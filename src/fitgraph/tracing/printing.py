"""`fg.print`, which runs each time that compiled code does."""

from __future__ import annotations

import builtins
import re
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.opaque import Routine
from fitgraph.tracing.array import holds_traced, lift
from fitgraph.tracing.recording import active
from fitgraph.tracing.trees import flatten, unflatten

_MARK = re.compile(r"<traced value (\d+)>")


class _Print(Routine):
    """`formatted` are the values that f-strings among the items may hold."""

    def __init__(self, items: tuple[Any, ...], options: dict[str, Any], formatted: list[Any]) -> None:
        marks = [int(number) for item in items if isinstance(item, str) for number in _MARK.findall(item)]
        self._formats = {number: formatted[number][1] for number in marks if number < len(formatted)}
        self._leaves: list[Any] = []
        self._structure = flatten((items, {number: formatted[number][0] for number in self._formats}), self._leaves)
        self._options, self.nodes = options, [lift(leaf) for leaf in self._leaves if holds_traced(leaf)]
        self.cores = (*(node.ndim for node in self.nodes), 0)

    def __call__(self, shape: tuple[int, ...], *values: Any) -> float:
        real = (value.copy() if np.ndim(value) else np.asarray(value).item() for value in values)
        items, marked = unflatten(self._structure, (next(real) if holds_traced(x) else x for x in self._leaves))

        def spelt(mark: re.Match[str]) -> str:
            return format(marked[int(mark[1])], self._formats[int(mark[1])]) if int(mark[1]) in marked else mark[0]

        builtins.print(*(_MARK.sub(spelt, item) if isinstance(item, str) else item for item in items), **self._options)
        return 0.0


def print(*items: Any, **options: Any) -> None:
    """Print real values each time that compiled code runs.

    Python's own `print` runs only while the code is traced, when the values are not known yet. In code that branches
    by event, this prints once for each event.

    Parameters
    ----------
    *items
        What to print. Traced values may stand alone or in f-strings.
    **options
        `sep`, `end`, `file` and `flush`, as for Python's `print`.

    Examples
    --------
    >>> @fg.function
    ... def doubled(x):
    ...     fg.print("x is", x)
    ...     return 2 * x
    >>> result = doubled(1.5)
    x is 1.5
    """
    trace = active.get()
    if trace is None and holds_traced(items):
        raise InputError("fg.print shows traced values from inside a function, a density or a loss.")
    if trace is None:
        builtins.print(*items, **options)
    elif not trace.quiet:
        routine = _Print(items, options, trace.formatted)
        trace.add_effect(routine, (), routine.nodes)
