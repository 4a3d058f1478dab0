"""Operations that stand for code of their own: calls to Python, and values with a derivative supplied."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, Op, intern
from fitgraph.graph.shapes import Dim, Length, Shape, broadcast_shapes, resolve
from fitgraph.graph.structural import BROADCAST, align, broadcast_to, sum_to


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Op):
    """`numpy(node, values, sizes)` gives the result.

    `rebuild(node, args, lengths)` applies it to other arguments, which may have extra leading axes.
    """

    numpy: Callable[[Node, list[Any], Mapping[Dim, int]], Any]
    rebuild: Callable[[Node, list[Node], Mapping[Length, Length]], Node]

    def evaluate(self, node: Node, values: list[Any], sizes: Mapping[Dim, int]) -> Any:
        return self.numpy(node, values, sizes)


def leading(new: Node, old: Node) -> Shape:
    return new.shape[: new.ndim - old.ndim]


def renamed(shape: Shape, lengths: Mapping[Length, Length]) -> Shape:
    return tuple(lengths.get(length, length) for length in shape)


def anywhere(condition: Node) -> Node:
    condition = condition.args[0] if condition.op is BROADCAST else condition
    return sum_to(cast(condition, "int64"), ()) > 0 if condition.shape else condition


class Routine:
    """Python code that a graph calls each time it runs. Nodes of one are never merged with others, nor hoisted.

    `cores` is None if it works element by element. Otherwise it gives the number of axes that it takes of each
    argument and, last, of the result; it is then called once for each element of any axes before those.
    """

    cores: tuple[int, ...] | None = None
    is_random = False
    # That under which it is in `NAMED`, and can be saved.
    saved_as: str | None = None
    # The name of the function that it differentiates numerically, if any.
    approximates: str | None = None

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        raise NotImplementedError

    def slope(self, node: Node, position: int) -> Node | None:
        """A node's derivative in one of its values, with that value's core axes last; None if it has none."""
        return None

    def differential(
        self, node: Node, moving: Sequence[Node | None], times: Callable[[Node, Node], Node]
    ) -> Node | None:
        """In place of slopes that would be too large: a linear function of the values that are `moving`.

        It multiplies them only by `times(factor, moving)`.
        """
        return None

    def fits(self, shape: Shape, enabled: Shape, values: Sequence[Shape]) -> bool:
        """Whether a node in a file can be one of this routine's."""
        cores = self.cores or (0,) * (len(values) + 1)
        if len(cores) != len(values) + 1 or any(len(s) < core for s, core in zip([*values, shape], cores, strict=True)):
            return False
        lead, *leads = (s[: len(s) - core] for s, core in zip([shape, *values], [cores[-1], *cores], strict=False))
        return functools.reduce(broadcast_shapes, leads, broadcast_shapes(enabled, lead)) == lead

    def where(self, enabled: Any, shape: tuple[int, ...], values: Sequence[Any]) -> Any:
        """Run only on the enabled elements, since the others may be outside the code's domain."""
        if self.cores is None and np.all(enabled):
            return self(shape, *values)
        result = np.zeros(shape)
        if self.cores is None:
            chosen = np.broadcast_to(enabled, shape)
            picked = (np.broadcast_to(value, shape)[chosen] if np.ndim(value) else value for value in values)
            result[chosen] = self((int(chosen.sum()),), *picked)
            return result
        lead = shape[: len(shape) - self.cores[-1]]
        for index in map(tuple, np.argwhere(np.broadcast_to(enabled, lead))):
            each = (v[index] if np.ndim(v) > core else v for v, core in zip(values, self.cores, strict=False))
            result[index] = self(shape[len(lead) :], *each)
        return result


NAMED: dict[str, Routine] = {}


def host_call(routine: Routine, shape: Shape, previous: Node, enabled: Node, values: Sequence[Node]) -> Node:
    """Runs after `previous`, and only where `enabled`."""
    return intern(HOST, (anywhere(enabled), sum_to(previous, ()), enabled, *values), routine, shape, "float64")


def _call_host(node: Node, values: list[Any], sizes: Mapping[Dim, int]) -> Any:
    shape = resolve(node.shape, sizes)
    return np.broadcast_to(node.attr.where(values[2], shape, values[3:]) if values[0] else 0.0, shape)[()]


def _rebuild_host(node: Node, args: list[Node], lengths: Mapping[Length, Length]) -> Node:
    pairs, own = list(zip(args[2:], node.args[2:], strict=True)), renamed(node.shape, lengths)
    lead = functools.reduce(broadcast_shapes, (leading(*pair) for pair in pairs))
    if node.attr.cores is None:
        operands = [align(new, len(leading(new, old)), node.ndim) for new, old in pairs]
    else:
        outer, operands = own[: node.ndim - node.attr.cores[-1]], []
        for (new, old), core in zip(pairs, (0, *node.attr.cores), strict=False):
            aligned = align(new, len(leading(new, old)), len(outer) + core)
            operands.append(
                broadcast_to(aligned, lead + outer + new.shape[new.ndim - core :]) if new.ndim > core else new
            )
    return host_call(node.attr, lead + own, args[1], operands[0], operands[1:])


def with_slopes(value: Node, pairs: Sequence[tuple[Node, Node]]) -> Node:
    """`value`, whose differential is Σ slope × d(argument) over the pairs, summed over axes after its own."""
    flat = []
    for slope, argument in pairs:
        shape = broadcast_shapes(slope.shape, argument.shape)
        shape = shape if len(shape) > value.ndim else value.shape
        flat += [broadcast_to(slope, shape), broadcast_to(argument, shape)]
    return intern(SLOPES, (value, *flat), None, value.shape, "float64")


def _rebuild_slopes(node: Node, args: list[Node], lengths: Mapping[Length, Length]) -> Node:
    lead = functools.reduce(broadcast_shapes, map(leading, args, node.args))
    spread = [broadcast_to(new, lead + renamed(old.shape, lengths)) for new, old in zip(args, node.args, strict=True)]
    return intern(SLOPES, tuple(spread), node.attr, spread[0].shape, "float64")


HOST = Opaque("host", _call_host, _rebuild_host)
SLOPES = Opaque("slopes", lambda node, values, sizes: values[0], _rebuild_slopes)
