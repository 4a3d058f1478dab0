"""Loop rerolling: many scalar terms that differ only in their numbers become one array expression.

The code has already run as Python, once for each item, so its side effects and its use of the items are untouched.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.node import CONSTANT, TABLE, Node, Table, constant, table, toposort
from fitgraph.graph.structural import GATHER, broadcast_to, concatenate, gather, stack, sum_along
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.recording import active
from fitgraph.tracing.scalars import kind_of

# Unrolled iterations fuse with the code around them, but each adds to the time of compiling.
MAX_UNROLLED = 200
_MIN_GROUP = 16
# Anything deeper is taken for a recurrence, whose terms are all unlike.
_MAX_DEPTH = 100
ADDITIVE = (ops.add, ops.subtract, ops.where)


def may_reroll() -> bool:
    """Not in code that runs for each event: the quadrature reads a shape's terms for their peaks and kinks."""
    trace = active.get()
    return trace is not None and trace.events is None and trace.lanes.op is CONSTANT


def is_real_scalar(value: Any) -> bool:
    return isinstance(value, Array) and not value.node.shape and value.node.dtype == "float64"


def rerolled(items: Any) -> Any:
    """A long list of like scalars as an array. Anything else stays as it is."""
    if not (isinstance(items, list | tuple) and len(items) > MAX_UNROLLED and may_reroll()):
        return items
    if not all(is_real_scalar(item) or isinstance(item, float | int) for item in items) or not any(
        map(is_real_scalar, items)
    ):
        return items
    vector = _stacked([cast(lift(item), "float64") for item in items])
    return Array(vector) if vector else items


def python_sum(items: Iterable[Any], start: Any = 0) -> Any:
    """The built-in `sum`."""
    if not may_reroll() or isinstance(items, range | np.ndarray):
        return sum(items, start)
    seen = [start]

    def noted(item: Any) -> Any:
        seen.append(item if is_real_scalar(item) or isinstance(item, float | int) else None)
        return item

    total = sum(map(noted, items), start)
    if not is_real_scalar(total) or any(item is None for item in seen):
        return total
    node = _summed([cast(lift(item), "float64") for item in seen])
    return Array(node, kind_of(total)) if node else total


def _stacked(terms: Sequence[Node]) -> Node | None:
    """Real scalars as a vector, or None if few are alike."""
    groups, others = _groups(terms)
    if not groups:
        return None
    parts = [_vector([terms[i] for i in group]) for group in groups]
    whole = concatenate([*parts, stack([terms[i] for i in others])] if others else parts)
    positions = [position for group in (*groups, others) for position in group]
    return whole if positions == sorted(positions) else gather(whole, table(np.argsort(positions)))


def _summed(terms: Sequence[Node]) -> Node | None:
    """The sum of real scalars, or None if few are alike."""
    groups, others = _groups(terms)
    sums = [sum_along(_vector([terms[i] for i in group]), per_term=True) for group in groups]
    return _added([*(terms[i] for i in others), *sums]) if groups else None


def accumulated(history: Sequence[Node]) -> Node | None:
    """The last value of a variable, given its value after each iteration, if those only added terms to it."""
    iterations = {node: number for number, node in enumerate(history)}
    # For a node that is an earlier value plus some terms: the number of that value, and the terms.
    partial: dict[Node, tuple[int, tuple[Node, ...]]] = {}
    steps = {}
    for node in toposort(history[-1:], _Terms(history[0])):
        if node.op in ADDITIVE and (found := _as_increment(node, partial)):
            partial[node] = found
        if node in iterations:
            if node in partial:
                steps[node] = partial[node]
            partial[node] = iterations[node], ()
    start, terms = history[-1], list[Node]()
    while start in steps:
        number, added = steps[start]
        start = history[number]
        terms += reversed(added)
    return _summed([start, *reversed(terms)])


class _Terms:
    """The nodes that a sum which began at `start` is not followed into."""

    def __init__(self, start: Node) -> None:
        self._start = start

    def __contains__(self, node: Any) -> bool:
        return node is self._start or node.op not in ADDITIVE


def _as_increment(node: Node, partial: dict[Node, tuple[int, tuple[Node, ...]]]) -> tuple[int, tuple[Node, ...]] | None:
    *condition, a, b = node.args
    (first, in_a), (second, in_b) = partial.get(a, (-1, ())), partial.get(b, (-1, ()))
    if condition:
        return (first, (ops.where(condition[0], _added(in_a), _added(in_b)),)) if first == second >= 0 else None
    if first > second:
        return first, (*in_a, b if node.op is ops.add else -b)
    return (second, (*in_b, a)) if second > first and node.op is ops.add else None


def _added(terms: Sequence[Node]) -> Node:
    return functools.reduce(ops.add, terms) if terms else constant(0.0)


def _is_number(node: Node) -> bool:
    return not node.shape and (node.op is CONSTANT or (node.op is TABLE and type(node.attr) is Table))


def _is_element(node: Node) -> bool:
    return node.op is GATHER and node.args[0].ndim == 1 and node.args[1].op is CONSTANT


def _groups(terms: Sequence[Node]) -> tuple[list[list[int]], list[int]]:
    """The positions of the terms in each large group of one structure, and those of the other terms."""
    if len(terms) <= MAX_UNROLLED:
        return [], []
    numbers: dict[Hashable, int] = {}
    structures: dict[Node, int] = {}
    depths: dict[Node, int] = {}
    for node in toposort(terms):
        key: Hashable = node
        depths[node] = 0
        if _is_number(node):
            key = node.dtype
        elif _is_element(node):
            key = GATHER, node.args[0]
        elif isinstance(node.op, Elementwise):
            depths[node] = 1 + max([depths[arg] for arg in node.args])
            if depths[node] <= _MAX_DEPTH:
                key = node.op, *[structures[arg] for arg in node.args]
        structures[node] = numbers.setdefault(key, len(numbers))
    groups: dict[int, list[int]] = {}
    for position, term in enumerate(terms):
        groups.setdefault(structures[term], []).append(position)
    others = sorted(position for group in groups.values() if len(group) < _MIN_GROUP for position in group)
    return [group for group in groups.values() if len(group) >= _MIN_GROUP], others


def _vector(terms: Sequence[Node]) -> Node:
    """Of terms with one structure. What they all share stays a scalar."""

    @functools.cache
    def merged(nodes: tuple[Node, ...]) -> Node:
        first = nodes[0]
        if all(node is first for node in nodes):
            return first
        if _is_number(first):
            return table([node.attr if node.op is CONSTANT else node.attr.array.item() for node in nodes])
        if _is_element(first):
            return gather(first.args[0], table([node.args[1].attr for node in nodes]))
        return first.op(*map(merged, zip(*(node.args for node in nodes), strict=True)))

    return broadcast_to(merged(tuple(terms)), (len(terms),))
