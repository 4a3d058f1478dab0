"""Whether a value is a sum of a term for each event, and one more that has no events."""

from __future__ import annotations

from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.loops import LOOP, everywhere_in
from fitgraph.graph.node import Node, toposort
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import ARANGE, GATHER, REDUCTIONS, RUNNING_SUM, SEGMENT_SUM, SIZE, SUM


def is_additive(value: Node, events: Dim) -> bool:
    """If so, its value on all events is the sum of those on parts of them, less that on none for each further part."""
    sums: set[Node] = set()
    for node in toposort([value]):
        if _mixes(node, events):
            return False
        if any(arg in sums for arg in node.args):
            if not _is_linear(node, sums):
                return False
            sums.add(node)
        elif (node.op is SIZE and node.attr == events) or (
            node.op is SUM and node.args[0].shape[node.attr[0]] == events
        ):
            sums.add(node)
    return not value.shape


def _mixes(node: Node, events: Dim) -> bool:
    """Other than by summing."""
    if node.op is LOOP and any(
        events in each.shape or (each.op is SIZE and each.attr == events)
        for each in everywhere_in(node.attr.graph.outputs)
    ):
        # The body is kept for one instance, so it sees all the events even if each has a loop of its own.
        return True
    has_events = any(events in each.shape for each in (node, *node.args))
    if not has_events or node.op is SUM or isinstance(node.op, Elementwise):
        return node.shape.count(events) > 1
    if node.op in (*REDUCTIONS, RUNNING_SUM):
        return bool(node.args[0].shape[node.attr[0]] == events)
    if node.op is GATHER:
        return bool(node.args[0].shape[node.attr] == events)
    if node.op is SEGMENT_SUM:
        return events in node.args[1].shape or node.shape[node.attr] == events
    return node.op is ARANGE or node.shape.count(events) != 1


def _is_linear(node: Node, sums: set[Node]) -> bool:
    if node.op is SUM:
        return True
    if any(isinstance(length, Dim) for length in node.shape):
        return False
    if node.op is ops.multiply:
        return not sums.issuperset(node.args)
    if node.op is ops.divide:
        return node.args[1] not in sums
    return node.op in (ops.add, ops.subtract, ops.negative, ops.to_float64)
