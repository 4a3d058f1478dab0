"""A recurrence over a long list, such as a filter, cannot be rerolled. It becomes a graph loop over a table instead."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fitgraph.graph.node import Node, dependants, table, toposort
from fitgraph.graph.structural import gather
from fitgraph.tracing.array import Array, holds_traced
from fitgraph.tracing.python.rerolling import ADDITIVE
from fitgraph.tracing.scalars import kind_of
from fitgraph.tracing.trees import flatten, unflatten

_SEQUENCE_ITERATORS = (type(iter([0])), type(iter((0,))), type(iter(range(1))), type(iter(np.zeros(1))))


class Rows(NamedTuple):
    """What an iterator has yet to give: how many items, the item at a traced index, and the arrays that it reads."""

    length: int
    item: Callable[[Array], Any]
    arrays: list[Any]


def remaining_rows(iterator: Iterator[Any]) -> Rows | None:
    """For sequences of floats or of like tuples of floats, and `zip` and `enumerate` of those. Nothing is consumed."""
    if type(iterator) not in (zip, enumerate, *_SEQUENCE_ITERATORS):
        return None
    # The pickling protocol shows an iterator's sources and its position.
    state: Any = iterator.__reduce__()
    if isinstance(iterator, enumerate):
        rows, start = remaining_rows(state[1][0]), state[1][1]
        return rows and rows._replace(item=lambda index: (start + index, rows.item(index)))
    if isinstance(iterator, zip):
        parts = [rows for each in state[1] if (rows := remaining_rows(each))]
        if not parts or len(parts) != len(set(map(id, state[1]))) or len(parts) != len(state[1]):
            return None
        arrays = [array for rows in parts for array in rows.arrays]
        return Rows(min(rows.length for rows in parts), lambda index: tuple(rows.item(index) for rows in parts), arrays)
    (source,), position = state[1], state[2] if len(state) > 2 else 0
    if type(source) not in (list, tuple, range, np.ndarray) or not len(rest := source[position:]):
        return None
    if isinstance(rest, range):
        return Rows(len(rest), lambda index: rest.start + rest.step * index, [])
    return None if holds_traced(source) else _tabulated(rest)


def _tabulated(items: Any) -> Rows | None:
    leaves: list[Any] = []
    structures = {flatten(item, leaves) for item in items}
    width = len(leaves) // len(items)
    kinds = [{type(leaf) for leaf in leaves[start::width]} for start in range(width)]
    # Python's integers stay concrete, since arithmetic on them may leave 64 bits.
    if len(structures) > 1 or not all(each in ({float}, {np.float64}) for each in kinds):
        return None
    (structure,), columns = structures, [(table(leaves[i::width]), kind_of(leaves[i])) for i in range(width)]

    def item(index: Array) -> Any:
        return unflatten(structure, (Array(gather(column, index.node), kind) for column, kind in columns))

    return Rows(len(items), item, [items] if isinstance(items, np.ndarray) else [])


def traced_nodes(values: Mapping[str, Any]) -> set[Node]:
    leaves: list[Any] = []
    flatten(list(values.values()), leaves)
    return {leaf.node for leaf in leaves if isinstance(leaf, Array)}


def is_recurrence(before: set[Node], after: set[Node]) -> bool:
    """Whether an iteration did more with the values before it than add terms to a scalar."""
    changed = before - after
    order = toposort(after, before)
    return any(node.op not in ADDITIVE or node.shape for node in dependants(order, changed) - before)
