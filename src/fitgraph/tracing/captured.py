"""Plain numbers that enter graphs as data, and not as constants in the code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fitgraph.graph.node import Node, table


def _datum_operator(name: str) -> Callable[..., Any]:
    def apply(self: Datum, *other: Any) -> Any:
        result = getattr(float, name)(self, *other)
        return Datum(result) if isinstance(result, float) else result

    return apply


class Captured:
    """A plain number or array that enters graphs as a node of its own."""

    __slots__ = ()

    @property
    def node(self) -> Node:
        raise NotImplementedError


class Datum(float, Captured):
    """A float that enters graphs as data, not as part of the code, so that another value compiles nothing."""

    __slots__ = ("_node",)
    _node: Node

    __add__, __radd__ = _datum_operator("__add__"), _datum_operator("__radd__")
    __sub__, __rsub__ = _datum_operator("__sub__"), _datum_operator("__rsub__")
    __mul__, __rmul__ = _datum_operator("__mul__"), _datum_operator("__rmul__")
    __truediv__, __rtruediv__ = _datum_operator("__truediv__"), _datum_operator("__rtruediv__")
    __neg__ = _datum_operator("__neg__")

    @property
    def node(self) -> Node:
        if not hasattr(self, "_node"):
            self._node = table(float(self))
        return self._node

    def __reduce__(self) -> tuple[Any, ...]:
        return Datum, (float(self),)
