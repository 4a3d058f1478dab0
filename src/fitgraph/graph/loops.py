"""A loop as a node: `while state[0]: state = body(state, invariants)`.

The body is a closed graph, kept for a single instance of the loop. Arguments with extra leading axes make one
instance for each element, which all go on until the last has finished.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph.errors import FitgraphError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import CONSTANT, Graph, Node, dependants, intern, placeholder, toposort
from fitgraph.graph.opaque import HOST, Opaque, leading, renamed
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim, Length, Shape, broadcast_shapes
from fitgraph.graph.structural import align, broadcast_to

MAX_TURNS = 1_000_000
MAX_TURNS_OVER_EVENTS = 100_000


# As `counted`, it also says that the loop is one of our solvers, whose derivatives need no check.
SOLVER = 2


class Body(NamedTuple):
    """The graph maps (*states, *invariants) to the next states. A `counted` loop is known to end."""

    graph: Graph
    counted: int


def endless() -> FitgraphError:
    return FitgraphError(
        f"A while loop did not end within {MAX_TURNS:,} turns, or {MAX_TURNS_OVER_EVENTS:,} if it runs for each "
        "event. Its condition may never become false for these values."
    )


def most_turns(node: Node) -> int:
    return 2**62 if node.attr.counted else MAX_TURNS_OVER_EVENTS if node.shape else MAX_TURNS


def loop(initial: Sequence[Node], states: Sequence[Node], following: Sequence[Node], *, counted: int) -> list[Node]:
    """The final states. `following` is in terms of the placeholders `states`, the first of which says to go on.

    Whatever else it refers to is computed once, outside.
    """
    order = toposort(following)
    inside = dependants(order, states)
    used = [*following, *(arg for node in order if node in inside for arg in node.args)]
    outside = list(dict.fromkeys(node for node in used if node not in inside and node.op is not CONSTANT))
    return results(closed_loop([*initial, *outside], Graph((*states, *outside), tuple(following)), counted))


def closed_loop(args: Sequence[Node], graph: Graph, counted: int, lengths: Mapping[Length, Length] = {}) -> Node:
    """`args` may have more leading axes than the graph's inputs."""
    inputs = [placeholder(("loop", i), renamed(node.shape, lengths), node.dtype) for i, node in enumerate(graph.inputs)]
    outputs = substitute(graph.outputs, dict(zip(graph.inputs, inputs, strict=True)), lengths)
    lead: Shape = functools.reduce(broadcast_shapes, map(leading, args, inputs))
    spread = [
        broadcast_to(arg, lead + core.shape) if i < len(outputs) or arg.ndim > core.ndim else arg
        for i, (arg, core) in enumerate(zip(args, inputs, strict=True))
    ]
    return intern(LOOP, tuple(spread), Body(Graph(tuple(inputs), tuple(outputs)), counted), lead, "object")


def results(node: Node) -> list[Node]:
    states = node.args[: len(node.attr.graph.outputs)]
    return [intern(RESULT, (node,), index, state.shape, state.dtype) for index, state in enumerate(states)]


def runnable(node: Node) -> Graph:
    """The body on arguments of their full shapes. Instances that have finished keep their state."""
    graph = node.attr.graph
    inputs = [placeholder(("turn", i), arg.shape, arg.dtype) for i, arg in enumerate(node.args)]
    outputs = substitute(strip_markers(graph.outputs), dict(zip(graph.inputs, inputs, strict=True)))
    if node.shape:
        pairs = zip(outputs, inputs, strict=False)
        outputs = [ops.where(align(inputs[0], node.ndim, old.ndim - node.ndim), new, old) for new, old in pairs]
    return Graph(tuple(inputs), tuple(broadcast_to(new, old.shape) for new, old in zip(outputs, inputs, strict=False)))


def everywhere_in(outputs: Sequence[Node]) -> Iterator[Node]:
    """Every node that the outputs need, those inside loops too."""
    for node in toposort(outputs):
        if node.op is LOOP:
            yield from everywhere_in([*node.attr.graph.inputs, *node.attr.graph.outputs])
        yield node


def calls_python(node: Node) -> bool:
    return node.op is HOST or (node.op is LOOP and any(n.op is HOST for n in everywhere_in(node.attr.graph.outputs)))


def _run(node: Node, values: list[Any], sizes: Mapping[Dim, int]) -> list[Any]:
    graph = runnable(node)
    turn, count = Evaluator(graph.outputs, graph.inputs), len(graph.outputs)
    state, invariants = values[:count], values[count:]
    for _ in range(most_turns(node) + 1):
        if not np.any(state[0]):
            return state
        state = turn([*state, *invariants], dict(sizes))
    raise endless()


def _rebuild(node: Node, args: list[Node], lengths: Mapping[Length, Length]) -> Node:
    graph = node.attr.graph
    aligned = [
        align(new, len(leading(new, old)), node.ndim + core.ndim)
        for new, old, core in zip(args, node.args, graph.inputs, strict=True)
    ]
    return closed_loop(aligned, graph, node.attr.counted, lengths)


LOOP = Opaque("loop", _run, _rebuild)
RESULT = Opaque(
    "result", lambda node, values, sizes: values[0][node.attr], lambda node, args, _: results(args[0])[node.attr]
)
