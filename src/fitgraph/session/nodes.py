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
    """Make a node with a fixed value.

    Parameters
    ----------
    value : number or array
        The value, which is copied.
    dtype : {float, int, bool}, optional
        The type of the elements. The default is that of the value.
    name : str, optional
        The name to show in diagrams.

    Returns
    -------
    Array

    Examples
    --------
    >>> fg.Session().run(2 * fg.constant([1.0, 2.0]))
    array([2., 4.])
    """
    node = table(_as_array(value, dtype))
    labels.names[node] = "constant" if name is None else _checked_name(name)
    return Array(node)


def placeholder(shape: Any = (), dtype: Any = float, *, name: str | None = None) -> Array:
    """Make a node whose value is given (fed) to each run of a session.

    Parameters
    ----------
    shape : int or tuple, default ()
        The shape, by default that of one number. A length of None can differ from run to run. Within one run, such
        lengths on the same axis must be equal across all placeholders.
    dtype : {float, int, bool}, default float
        The type of the elements.
    name : str, optional
        The name, by which it can also be fed.

    Returns
    -------
    Array

    Examples
    --------
    >>> x = fg.placeholder((None,), name="x")
    >>> print(fg.Session().run(x.sum(), {"x": [1, 2, 3]}))
    6.0
    """
    lengths = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(n is None or (isinstance(n, int | np.integer) and n >= 0) for n in lengths):
        raise InputError(f"The first argument of fg.placeholder is a shape, such as () or (None, 3), not {shape!r}.")
    own = tuple(Dim(f"n{axis}") if n is None else int(n) for axis, n in enumerate(lengths))
    label = Slot("placeholder" if name is None else _checked_name(name))
    return Array(graph_node.placeholder(label, own, dtype_of(_as_array(0, dtype))))


class Variable(Array):
    """A node whose value each session keeps from one run to the next.

    Parameters
    ----------
    initial : number or array
        The value at the start of each session. It fixes the shape and the type, so start a real variable at 0.0
        and not at 0.
    dtype : {float, int, bool}, optional
        The type of the elements. The default is that of `initial`.
    name : str, optional
        The name under which `Session.save` stores it. Variables without one are numbered as they are made.

    Examples
    --------
    >>> count = fg.Variable(0, name="count")
    >>> fg.Session().run(count.assign(count + 1), steps=3)
    array([1, 2, 3])
    """

    __slots__ = ()

    def __init__(self, initial: Any, dtype: Any = None, *, name: str | None = None) -> None:
        array = _as_array(initial, dtype)
        label = Slot(f"variable_{next(_unnamed)}" if name is None else _checked_name(name), array)
        super().__init__(graph_node.placeholder(label, array.shape, dtype_of(array)))

    def assign(self, value: Any) -> Array:
        """Make a node that gives the variable a new value when it is run.

        The variable changes at the end of the run. To use the new value within the run, use the returned node.

        Parameters
        ----------
        value : Array, number or array
            The new value, which is broadcast to the variable's shape.

        Returns
        -------
        Array
            A node with the new value.

        Examples
        --------
        >>> x = fg.Variable(1.0)
        >>> with fg.Session() as session:
        ...     new = session.run(x.assign(2 * x))
        ...     print(session.run(x))
        2.0
        """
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
    """Group the nodes that are built inside a `with` block under one name.

    The name goes before theirs, and a diagram draws them in one frame. Scopes can be nested.

    Parameters
    ----------
    name : str
        The name of the group.

    Returns
    -------
    context manager

    Examples
    --------
    >>> with fg.scope("detector"):
    ...     gain = fg.Variable(1.0, name="gain")
    >>> gain.name
    'detector/gain'
    """
    token = current_scope.set((*current_scope.get(), _checked_name(name)))
    try:
        yield
    finally:
        current_scope.reset(token)


def gradients(y: Any, xs: Any) -> Any:
    """Make nodes for the derivatives of one node with respect to others.

    Parameters
    ----------
    y : Array, or list or dict of Array
        What to differentiate. If it has several elements, their sum is differentiated.
    xs : Array, or list or dict of Array
        The nodes to differentiate with respect to, which must be of type float64.

    Returns
    -------
    Array, or list or dict of Array
        One derivative for each of `xs`, arranged as they are.

    Examples
    --------
    >>> a, b = fg.placeholder(name="a"), fg.placeholder(name="b")
    >>> print(*fg.Session().run(fg.gradients(a**2 * b, [a, b]), {a: 3, b: 4}))
    24.0 9.0
    """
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
