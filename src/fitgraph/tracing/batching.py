"""`vmap`: a function of one row, applied to many. Each operation's `rebuild` is its rule for the extra axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.function import Function
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.python.mapping import over_rows
from fitgraph.tracing.recording import active
from fitgraph.tracing.trees import flatten, unflatten


def vmap(function: Callable[..., Any], in_axes: int | Sequence[int | None] = 0) -> Function:
    """Turn a function of one row into a compiled function of many rows.

    Calls of `vmap` can be nested, and the function can hold derivatives, branches and loops.

    Parameters
    ----------
    function : callable
        The function to apply to each row.
    in_axes : int or sequence of int or None, default 0
        The axis that holds the rows in every positional argument, or one entry for each argument. An argument whose
        entry is None, or that is given by keyword, is the same for all rows.

    Returns
    -------
    Function
        It returns the results of all rows, stacked along axis 0.

    Examples
    --------
    >>> scaled_sum = fg.vmap(lambda row, scale: scale * np.sum(row), in_axes=(0, None))
    >>> scaled_sum(np.array([[1.0, 2.0], [3.0, 4.0]]), 10.0)
    array([30., 70.])
    """
    if not callable(function):
        raise InputError(f"The first argument of fg.vmap must be a function, not {function!r}.")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes: Sequence[Any] = in_axes if isinstance(in_axes, list | tuple) else [in_axes] * len(args)
        if len(axes) != len(args) or not all(isinstance(axis, int | None) for axis in axes):
            raise InputError(f"in_axes must be an axis, or an axis or None for each of the {len(args)} arguments.")
        structures, arrays = [], []
        for position, (arg, axis) in enumerate(zip(args, axes, strict=True)):
            leaves: list[Any] = []
            structures.append(None if axis is None else flatten(arg, leaves, lists_as_arrays=True))
            if any(not -np.ndim(leaf) <= axis < np.ndim(leaf) for leaf in leaves):
                raise InputError(f"Argument {position} has no axis {axis} to map over. Give it None in in_axes.")
            arrays += [np.moveaxis(leaf, axis, 0) if axis else leaf for leaf in leaves]
        if not arrays:
            raise InputError("fg.vmap needs an argument to map over.")

        def of_row(*row: Any) -> Any:
            values, parts = iter(row), zip(args, axes, structures, strict=True)
            return call(
                function, *[arg if axis is None else unflatten(own, values) for arg, axis, own in parts], **kwargs
            )

        return (_traced if active.get() else _looped)(of_row, arrays)

    mapped.__name__ = f"{getattr(function, '__name__', 'f')}_vmap"
    made = Function(mapped, None, getattr(function, "device", "cpu"))
    made._recipe = vmap, (function, in_axes)
    return made


def _check_lengths(lengths: Sequence[Any]) -> None:
    if len(set(lengths)) > 1 and len(set(sizes := known(*lengths))) > 1:
        raise InputError(f"The arguments that fg.vmap maps over differ in length: {', '.join(map(str, sizes))}.")


def _traced(function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    trace, nodes = active.get(), [lift(array) for array in arrays]
    assert trace
    _check_lengths([node.shape[0] for node in nodes])
    return over_rows(trace, lambda *row: function(*map(Array, row)), nodes, nodes[0].shape[:1])


def _looped(function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    """In eager mode."""
    _check_lengths([len(array) for array in arrays])
    if not len(arrays[0]):
        raise InputError("In eager mode, fg.vmap needs at least one row.")
    results: list[list[Any]] = [[] for _ in arrays[0]]
    for row, leaves in zip(zip(*map(np.asarray, arrays), strict=True), results, strict=True):
        structure = flatten(function(*row), leaves)
    return unflatten(structure, (None if each[0] is None else np.stack(each) for each in zip(*results, strict=True)))
