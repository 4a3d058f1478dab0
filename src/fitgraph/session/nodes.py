"""The leaves of an explicit graph, its scopes, and its gradients."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.autodiff.derive import gradient
from fitgraph.errors import InputError
from fitgraph.graph import labels, ops
from fitgraph.graph import node as graph_node
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, current_scope, dtype_of, table
from fitgraph.graph.shapes import Dim, UnknownLengthError
from fitgraph.graph.structural import broadcast_to, sum_to
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.drawn import as_node
from fitgraph.tracing.graphs import nodes_in
from fitgraph.tracing.trees import flatten, unflatten

_unnamed = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Slot:
    """The label of a placeholder, or with `initial` of a variable."""

    name: str
    initial: Any = None


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"A name must be a string that is not empty, not {name!r}.")
    return name


def _as_array(value: Any, dtype: Any) -> Any:
    try:
        array = np.array(value, dtype)
        return array.astype(dtype_of(array))
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected a number or an array of numbers, not {value!r:.60}.") from error


def constant(value: Any, dtype: Any = None, *, name: str | None = None) -> Array:
    """A node with a fixed value."""
    node = table(_as_array(value, dtype))
    labels.names[node] = "constant" if name is None else _checked_name(name)
    return Array(node)


def placeholder(shape: Any = (), dtype: Any = float, *, name: str | None = None) -> Array:
    """A value that is fed to each run. Lengths of None are free, but equal along one axis in one run."""
    lengths = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(n is None or (isinstance(n, int | np.integer) and n >= 0) for n in lengths):
        raise InputError(f"The first argument of fg.placeholder is a shape, such as () or (None, 3), not {shape!r}.")
    own = tuple(Dim(f"n{axis}") if n is None else int(n) for axis, n in enumerate(lengths))
    label = Slot("placeholder" if name is None else _checked_name(name))
    return Array(graph_node.placeholder(label, own, dtype_of(_as_array(0, dtype))))


class Variable(Array):
    """A value that each session keeps for itself, beginning with `initial`."""

    __slots__ = ()

    def __init__(self, initial: Any, dtype: Any = None, *, name: str | None = None) -> None:
        array = _as_array(initial, dtype)
        label = Slot(f"variable_{next(_unnamed)}" if name is None else _checked_name(name), array)
        super().__init__(graph_node.placeholder(label, array.shape, dtype_of(array)))

    def assign(self, value: Any) -> Array:
        """A node with this value. A run that needs it gives the variable that value when it ends."""
        node, own = lift(as_node(value)), self.node
        if own.dtype != node.dtype and own.dtype != "float64" and node.dtype != "bool":
            advice = " Start it at 0.0, not 0." if own.dtype == "int64" else ""
            raise InputError(f"'{self.name}' is of type {own.dtype}, and cannot take {node.dtype}.{advice}")
        try:
            return Array(cast(ops.assign(broadcast_to(node, own.shape), own), own.dtype))
        except (ValueError, UnknownLengthError):
            raise InputError(f"'{self.name}' has the shape {own.shape}, and cannot take {node.shape}.") from None

    def __setitem__(self, key: Any, value: Any) -> None:
        raise InputError(f"The variable '{self.name}' cannot be changed in place. Use assign().")


@contextmanager
def scope(name: str) -> Iterator[None]:
    """What is built inside has this before its name, and is drawn as one group."""
    token = current_scope.set((*current_scope.get(), _checked_name(name)))
    try:
        yield
    finally:
        current_scope.reset(token)


def gradients(y: Any, xs: Any) -> Any:
    """The derivative of the sum of `y` in a node, or in each of a list or dict of nodes."""
    total = sum((sum_to(cast(node, "float64"), ()) for node in nodes_in(y, "What is differentiated")), lift(0.0))
    sources = nodes_in(xs, "What the gradient is taken in")
    for source in sources:
        if source.dtype != "float64":
            raise InputError(f"'{labels.full_name(source)}' is of type {source.dtype}, which has no derivative.")
    with scope("gradients"):
        # One at a time if a source may lie behind another.
        groups: list[list[Node]] = [[source] for source in sources] if any(s.args for s in sources) else [sources]
        slopes = [slope for group in groups for slope in gradient(total, group)]
    return unflatten(flatten(xs, []), map(Array, slopes))
