"""The one node type. Nodes are interned, so equal expressions are the same object."""

from __future__ import annotations

import functools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgraph.graph.shapes import Shape

DType = Literal["float64", "int64", "bool", "object"]

_Term = TypeVar("_Term")

OPERATIONS: dict[str, Op] = {}
FAMILIES: dict[str, Callable[[int], Op]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """An entry of the table of operations. Subclasses hold the rules of each family."""

    name: str

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return operation, (self.name,)

    def __call__(self, *args: Operand) -> Node:
        raise NotImplementedError

    def evaluate(self, node: Node, values: list[Any], sizes: Any) -> Any:
        """The NumPy meaning of `node`, given the values of its arguments and symbolic lengths."""
        raise NotImplementedError


def _binary(name: str, reflected: bool = False) -> Callable[[Node, Operand], Node]:
    if reflected:
        return lambda node, other: OPERATIONS[name](other, node)
    return lambda node, other: OPERATIONS[name](node, other)


class Node:
    """An operation applied to arguments. Build nodes by calling operations, never directly."""

    __slots__ = ("__weakref__", "args", "attr", "dtype", "op", "shape")
    op: Op
    args: tuple[Node, ...]
    attr: Any
    shape: Shape
    dtype: DType

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Nodes are immutable.")

    def __reduce__(self) -> tuple[Any, ...]:
        """As a flat list, since pickle would otherwise recurse on the graph's depth."""
        numbers = {node: number for number, node in enumerate(toposort([self]))}
        return _restored, ([(n.op, [numbers[a] for a in n.args], n.attr, n.shape, n.dtype) for n in numbers],)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        detail = "" if self.attr is None else f" {self.attr!r}"
        return f"<{self.op.name}{detail}: {self.dtype}{list(self.shape)}>"

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")

    def __neg__(self) -> Node:
        return OPERATIONS["negative"](self)

    def __invert__(self) -> Node:
        return OPERATIONS["logical_not"](self)


Operand = Node | float


@dataclass(frozen=True, repr=False)
class Graph:
    """Outputs as a function of ordered inputs."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.inputs, self.outputs)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.inputs)} inputs, {len(self.outputs)} outputs, {len(toposort(self.outputs))} nodes>"


# The names of the scopes that are open, and those that each node was first built in.
current_scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())
scopes: weakref.WeakKeyDictionary[Node, tuple[str, ...]] = weakref.WeakKeyDictionary()


class _Reference(weakref.ref[Node]):
    """As `weakref.KeyedRef`, whose constructor is Python and takes as long as the rest of `intern`."""

    __slots__ = ("key",)
    key: Hashable


_interned: dict[Hashable, _Reference] = {}
# Reentrant, because a garbage collection inside `intern` may call `_forget`.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
_set_op, _set_args, _set_attr, _set_shape, _set_dtype = (
    vars(Node)[field].__set__ for field in ("op", "args", "attr", "shape", "dtype")
)


def _forget(reference: _Reference, interned: Any = _interned, lock: Any = _lock) -> None:
    with lock:
        if interned.get(reference.key) is reference:
            del interned[reference.key]


def intern(op: Op, args: tuple[Node, ...], attr: Any, shape: Shape, dtype: DType) -> Node:
    """The unique node with these fields, unchecked and unsimplified."""
    # repr tells 0.0 from -0.0, and makes NaN equal to itself.
    key = (op, args, repr(attr) if op is CONSTANT else attr, shape, dtype)
    with _lock:
        if (reference := _interned.get(key)) is not None:
            if (known := reference()) is not None:
                return known
            _interned.pop(key, None)
        node = object.__new__(Node)
        _set_op(node, op)
        _set_args(node, args)
        _set_attr(node, attr)
        _set_shape(node, shape)
        _set_dtype(node, dtype)
        if scope := current_scope.get():
            scopes[node] = scope
        reference = _Reference(node, _forget)
        reference.key = key
        _interned[key] = reference
        return node


def _restored(records: list[tuple[Op, list[int], Any, Shape, DType]]) -> Node:
    nodes: list[Node] = []
    for op, args, *rest in records:
        nodes.append(intern(op, tuple(nodes[number] for number in args), *rest))  # type: ignore[arg-type]
    return nodes[-1]


def operation(name: str) -> Op:
    """By name. One with an order, such as "polygamma[2]", is made when it is first asked for."""
    family, _, order = name.removesuffix("]").partition("[")
    return FAMILIES[family](int(order)) if order else OPERATIONS[name]


INPUT = Op("input")
CONSTANT = Op("constant")
TABLE = Op("table")


@dataclass(frozen=True, eq=False)
class Table:
    """Captured data. Compiled code takes it as an argument, so new values compile nothing."""

    array: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class HiddenTable(Table):
    """Data that nothing may print, draw or save."""

    def __repr__(self) -> str:
        return "hidden"


def dtype_of(array: NDArray[Any]) -> DType:
    kinds: dict[str, DType] = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}
    if array.dtype.kind not in kinds:
        raise TypeError(f"Only real numbers, integers and booleans can enter a graph, not {array.dtype}.")
    return kinds[array.dtype.kind]


def placeholder(label: Hashable, shape: Shape = (), dtype: DType = "float64") -> Node:
    return intern(INPUT, (), label, shape, dtype)


def constant(value: float) -> Node:
    """A number that becomes part of the code."""
    if type(value) is float and value:
        return _recent_constant(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, bool):
        return intern(CONSTANT, (), value, (), "bool")
    if isinstance(value, int) and abs(value) < 2**63:
        return intern(CONSTANT, (), int(value), (), "int64")
    return intern(CONSTANT, (), float(value), (), "float64")


@functools.lru_cache(maxsize=256)
def _recent_constant(value: float) -> Node:
    """Not for 0, which equals -0."""
    return intern(CONSTANT, (), value, (), "float64")


def table(values: ArrayLike, shape: Shape | None = None) -> Node:
    """Capture an array without copying it. `shape` may give it symbolic lengths."""
    array = np.asarray(values)
    dtype = dtype_of(array)
    array = np.asarray(array, dtype=dtype, order="C")
    return intern(TABLE, (), Table(array), array.shape if shape is None else shape, dtype)


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else constant(value)


def is_constant(node: Node, value: float) -> bool:
    return node.op is CONSTANT and bool(node.attr == value)


def toposort(outputs: Iterable[Node], leaves: Container[Node] = ()) -> list[Node]:
    """Every node that the outputs need, arguments first, without looking behind `leaves`."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(outputs)]
    while waiting:
        for node in waiting[-1]:
            if node not in seen:
                seen.add(node)
                if node.args and node not in leaves:
                    path.append(node)
                    waiting.append(iter(node.args))
                    break
                order.append(node)
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order


def added(terms: Iterable[_Term]) -> _Term:
    """Unlike `sum`, it starts from the first term, since x + 0 is not simplified."""
    return functools.reduce(operator.add, terms)


def dependants(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes of `order` that are computed from any of them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
