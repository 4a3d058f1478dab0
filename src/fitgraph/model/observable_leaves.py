"""The leaves that stand for values of observables, and how a formula passes from one kind to another.

A formula is traced with its own observable as `POINTS`, and any other as a scalar. A density has a `column` for
each, and all columns run over the same events.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fitgraph.errors import TraceError
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import INPUT, Node, placeholder, toposort
from fitgraph.graph.opaque import HOST, host_call
from fitgraph.graph.rewrite import rebuilt, substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import BROADCAST, GATHER, broadcast_to
from fitgraph.model.variables import Observable, variables_in

POINTS = placeholder("points", (Dim("points"),))


@dataclass(frozen=True)
class _ColumnLabel:
    observable: Node


def column(observable: Observable) -> Node:
    return placeholder(_ColumnLabel(observable.node), POINTS.shape)


def observables_in(nodes: Sequence[Node]) -> tuple[Observable, ...]:
    """Those that enter as columns or as scalars."""
    labels = (node.attr for node in toposort(nodes) if node.op is INPUT and isinstance(node.attr, _ColumnLabel))
    return variables_in(Observable, [*(label.observable for label in labels), *nodes])


def in_columns(node: Node, x: Observable | None = None) -> Node:
    """With a column for each scalar observable, and that of `x` for `POINTS`."""
    if scalars := variables_in(Observable, [node]):
        (node,) = with_columns([node], {each.node: column(each) for each in scalars})
    return node if x is None else substitute([node], {POINTS: column(x)})[0]


def along(node: Node, x: Observable) -> Node:
    """The reverse: a function of `POINTS`, which are values of `x`, and of the other observables as scalars."""
    scalars = {column(each): broadcast_to(each.node, POINTS.shape) for each in observables_in([node])}
    return broadcast_to(substitute([node], scalars | {column(x): POINTS})[0], POINTS.shape)


def with_columns(nodes: Sequence[Node], columns: Mapping[Node, Node]) -> list[Node]:
    """Put a column of events in place of each scalar, where the nodes already run over those events."""
    done, events = dict(columns), next(iter(columns.values())).shape
    for node in toposort(nodes, columns):
        if node in done:
            continue
        args = [done[arg] for arg in node.args]
        keeps_shapes = all(new.shape == old.shape for new, old in zip(args, node.args, strict=True))
        if tuple(args) == node.args:
            done[node] = node
        elif node.op is HOST and node.attr.cores is None and node.shape in ((), events):
            done[node] = host_call(node.attr, node.shape or events, args[1], args[2], args[3:])
        elif keeps_shapes or all(events[0] not in each.shape for each in (node, *node.args)):
            done[node] = rebuilt(node, args)
        elif node.op is BROADCAST and node.shape == events:
            done[node] = broadcast_to(args[0], events)
        elif isinstance(node.op, Elementwise) and node.shape == events:
            done[node] = node.op(*args)
        elif node.op is GATHER and node.shape == events and args[0] is node.args[0] and events[0] not in args[0].shape:
            done[node] = rebuilt(node, args)
        else:
            raise TraceError("An observable in an argument of a density can meet x in elementwise operations only.")
    return [done[node] for node in nodes]
