"""Splits a long loop body into stages, each of which runs over a tile of elements before the next begins.

exp, log and their like are long chains in which each instruction waits for the last. The processor hides that by
starting on later turns of the loop, but sees that far ahead only in a short body.
"""

from __future__ import annotations

from typing import NamedTuple

from fitgraph.codegen.schedule import Step, cost, is_pointwise
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node
from fitgraph.graph.structural import BROADCAST, RESHAPE

TILE = 128
# A stage ends at an operation that costs this much, as a division does, if enough work is left to be worth another.
_SLOW, _MIN_LEFT = 8, 20
_MAX_STAGES = 8
# The tiles must fit in the first cache.
_MAX_KEPT = 24


class Stage(NamedTuple):
    """It computes `nodes`. Of those, later stages read `kept` from a tile."""

    nodes: list[Node]
    kept: list[Node]


def early_stages(step: Step) -> tuple[list[Stage], list[Node]]:
    """The stages but the last, and the nodes that are left for that."""
    own = [node for node in step.nodes if is_pointwise(node)]
    if not all(isinstance(node.op, Elementwise) or node.op in (BROADCAST, RESHAPE) for node in own):
        return [], step.nodes
    depths: dict[Node, int] = {}
    for node in own:
        depths[node] = max((depths.get(arg, 0) for arg in node.args), default=0) + (cost(node) >= _SLOW)
    stages: list[list[Node]] = []
    for depth in range(1, min(max(depths.values(), default=0), _MAX_STAGES) + 1):
        ends = {node for node in own if depths[node] == depth and cost(node) >= _SLOW}
        if sum(cost(node) for node in own if depths[node] >= depth and node not in ends) < _MIN_LEFT:
            break
        stages.append(_needed(own, ends, _storable(stages)))
    for count in range(len(stages), 0, -1):
        early, last = _linked(step, stages[:count])
        if sum(len(stage.kept) for stage in early) <= _MAX_KEPT:
            return early, last
    return [], step.nodes


def _storable(stages: list[list[Node]]) -> set[Node]:
    """Masks are cheaper to work out again than to store."""
    return {node for nodes in stages for node in nodes if node.dtype == "float64"}


def _linked(step: Step, stages: list[list[Node]]) -> tuple[list[Stage], list[Node]]:
    done, results = _storable(stages), {*step.stores, *(join.args[i] for join, i in step.pieces)}
    last = _needed(step.nodes, results.union(node for node in step.nodes if not is_pointwise(node)), done)
    wanted, found = results.union(arg for node in last for arg in node.args), []
    for nodes in reversed(stages):
        found.append(Stage(nodes, [node for node in nodes if node in wanted and node in done]))
        wanted.update(arg for node in nodes for arg in node.args)
    return found[::-1], last


def _needed(order: list[Node], results: set[Node], done: set[Node]) -> list[Node]:
    wanted = set(results)
    for node in reversed(order):
        if node in wanted and node not in done:
            wanted.update(node.args)
    return [node for node in order if node in wanted and node not in done]
