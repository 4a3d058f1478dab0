"""Applies a function that is written for single numbers to each element of its array arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import TraceError
from fitgraph.graph.node import Node, constant, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Shape, broadcast_shapes, known
from fitgraph.graph.structural import broadcast_to, sum_to
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.python.choices import BranchOnArray, is_numeric
from fitgraph.tracing.recording import Recording, active
from fitgraph.tracing.scalars import Kind
from fitgraph.tracing.trees import flatten, unflatten

_MAX_COMPONENTS = 16


def _shape(value: Any) -> Shape:
    return value.node.shape if isinstance(value, Array) else value.shape if isinstance(value, np.ndarray) else ()


def _fits(shape: Shape, whole: Shape) -> bool:
    return 0 < len(shape) <= len(whole) and all(a in (1, b) for a, b in zip(shape[::-1], whole[::-1], strict=False))


def mapped(function: Callable[..., Any], args: Any, kwargs: Any, cause: BranchOnArray) -> Any:
    """Over each argument that has the shape of the condition; or if one of those is a table, over the first alone."""
    leaves: list[Any] = []
    structure = flatten((args, kwargs), leaves)
    places = [i for i, leaf in enumerate(leaves) if _fits(_shape(leaf), cause.shape)]
    if not places:
        raise cause

    def on(chosen: Sequence[int], values: Sequence[Any]) -> Any:
        given = dict(zip(chosen, values, strict=True))
        args, kwargs = unflatten(structure, (given.get(i, leaf) for i, leaf in enumerate(leaves)))
        return function(*args, **kwargs)

    def over(chosen: Sequence[int]) -> Any:
        arrays, inner = [leaves[i] for i in chosen], lambda *values: on(chosen, values)
        return for_each(trace, inner, arrays, strict=True) if trace else for_each_now(inner, arrays, as_python=True)

    trace = active.get()
    mark = trace and trace.mark()
    try:
        return over(places)
    except (IndexError, TypeError, ValueError) as error:
        if len(places) == 1 or isinstance(error, BranchOnArray):
            raise
        if trace and mark:
            trace.roll_back(mark)
        return over(places[:1])


def for_each(trace: Recording, function: Callable[..., Any], arrays: Sequence[Any], *, strict: bool = False) -> Any:
    """Trace on scalars, and then put the arrays in their place. If `strict`, scalars may not be reduced."""
    nodes = [lift(array) for array in arrays]
    shape: Shape = functools.reduce(broadcast_shapes, (node.shape for node in nodes))

    def on_scalars(*scalars: Node) -> Any:
        leaves: list[Any] = []
        flatten(result := function(*(Array(each, Kind.PYTHON) for each in scalars)), leaves)
        for node in (lift(leaf) for leaf in leaves if is_numeric(leaf)):
            if node.shape[-len(shape) :] in (shape, known(*shape) if _has_constant(node) else shape):
                # It met a whole array from outside, so it is for a caller to map.
                raise BranchOnArray(shape)
        return result

    return over_rows(trace, on_scalars, [broadcast_to(node, shape) for node in nodes], shape, strict=strict)


def over_rows(
    trace: Recording, function: Callable[..., Any], nodes: Sequence[Node], rows: Shape, *, strict: bool = False
) -> Any:
    """Trace `function` on one row of each node, and then put the whole in its place. `rows` are the leading axes."""
    replacements = {placeholder(object(), node.shape[len(rows) :], node.dtype): node for node in nodes}
    lanes, before = placeholder(object(), (), "bool"), (trace.lanes, trace.per_element)
    trace.lanes, trace.per_element = trace.lanes & lanes, strict
    try:
        result = function(*replacements)
    finally:
        trace.lanes, trace.per_element = before
    leaves: list[Any] = []
    structure = flatten(result, leaves)
    own: list[Node] = [lift(leaf) for leaf in leaves if is_numeric(leaf)]
    replacements[lanes] = broadcast_to(constant(True), rows)
    *spread, effect = substitute([*own, sum_to(trace.effect or constant(0.0), ())], replacements)
    trace.effect = trace.effect and effect
    whole = (Array(broadcast_to(new, rows + old.shape)) for new, old in zip(spread, own, strict=True))
    return unflatten(structure, (next(whole) if is_numeric(leaf) else leaf for leaf in leaves))


def _has_constant(node: Node) -> bool:
    """Whether the result has an axis as long as events might be, with which a symbolic length must be compared."""
    return any(isinstance(length, int) and length > _MAX_COMPONENTS for length in node.shape)


def for_each_now(function: Callable[..., Any], arrays: Sequence[Any], *, as_python: bool = False) -> Any:
    """On real values, one element at a time: as NumPy's numbers, or as Python's own."""
    spread = np.broadcast_arrays(*arrays)
    rows: list[list[Any]] = []
    structure = None
    for values in zip(*(array.ravel().tolist() if as_python else array.flat for array in spread), strict=True):
        rows.append([])
        structure = flatten(function(*values), rows[-1])
    if not rows:
        return np.zeros(spread[0].shape)
    if any(leaf is None for row in rows for leaf in row):
        raise TraceError("The function returns None for some elements. Is a `return` missing?")
    columns = (np.array(column) for column in zip(*rows, strict=True))
    return unflatten(structure, (column.reshape(spread[0].shape + column.shape[1:]) for column in columns))
