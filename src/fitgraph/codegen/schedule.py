"""Group a graph's nodes into a sequence of fused loops.

A step is one loop nest over one shape. Elementwise nodes of that shape live in registers inside it.
Anything smaller is computed by an earlier step and read from memory, which is what hoists
parameter-only work out of the event loop. Reductions of one shape share a pass where they can.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fitgraph.graph.assembly import ASSEMBLE, GRAM
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import CONSTANT, INPUT, Node, intern, toposort
from fitgraph.graph.opaque import Opaque
from fitgraph.graph.shapes import Dim, Shape, known
from fitgraph.graph.structural import (
    ARANGE,
    BROADCAST,
    DENSE,
    GATHER,
    JOINS,
    REDUCTIONS,
    RESHAPE,
    RUNNING_SUM,
    SEGMENT_SUM,
    SIZE,
    TRANSPOSE,
    WINDOW,
)

_POINTWISE = (ARANGE, BROADCAST, GATHER, RESHAPE, TRANSPOSE, WINDOW)
_LEAVES = (INPUT, CONSTANT, SIZE)
# LLVM's time grows faster than the length of a function.
_SCALARS_PER_STEP = 300

Piece = tuple[Node, int]
_Place = tuple[int, Shape]


@dataclass
class Step:
    """One loop nest: the nodes it computes, and the pieces of stacks and concatenations it writes."""

    shape: Shape
    nodes: list[Node] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    stores: list[Node] = field(default_factory=list)

    def reads(self) -> Iterator[Node]:
        """The nodes whose memory it reads."""
        own = set(self.nodes)
        operands = [arg for node in self.nodes for arg in node.args] + [join.args[i] for join, i in self.pieces]
        return (holder(arg) for arg in operands if arg not in own and arg.op not in (CONSTANT, SIZE))

    def writes(self) -> list[Node]:
        return [*self.stores, *(node for node in self.nodes if not is_pointwise(node)), *(j for j, _ in self.pieces)]


def is_pointwise(node: Node) -> bool:
    """Whether each element can be computed by itself, inside any loop over the node's shape."""
    return isinstance(node.op, Elementwise) or node.op in _POINTWISE


def stands_alone(node: Node) -> bool:
    """Whether it has loops or calls of its own, and so shares a step with nothing."""
    return node.op in (ASSEMBLE, RUNNING_SUM, DENSE) or isinstance(node.op, Opaque)


def holder(node: Node) -> Node:
    """The node whose memory holds this one's elements."""
    return node.args[0] if node.op is RESHAPE else node


def cost(node: Node) -> int:
    if node.op is GRAM:
        return len(node.args) * known(node.shape[0])[0] // 4
    return node.op.cost if isinstance(node.op, Elementwise) else 4 if node.op in (GATHER, SEGMENT_SUM) else 1


def _fuses(node: Node, position: int) -> bool:
    """Whether an argument can be computed in the loop that uses it."""
    arg, op = node.args[position], node.op
    if not is_pointwise(arg):
        return False
    if op in JOINS or op in REDUCTIONS or op is GRAM:
        return True
    if op is SEGMENT_SUM:
        return arg.shape == node.args[0].shape
    return arg.shape == node.shape and (isinstance(op, Elementwise) or (op is GATHER and position == 1))


def _loop_shape(node: Node, position: int = 0) -> Shape:
    if node.op in JOINS:
        return node.args[position].shape
    if stands_alone(node):
        return (Dim(node),)
    return node.args[0].shape if node.op in (*REDUCTIONS, SEGMENT_SUM, GRAM) else node.shape


def _worth_storing(shape: Shape, work: int) -> bool:
    """Whether a value that several loops need is better kept in memory than computed in each."""
    if not shape:
        return True
    possibly_huge = len(shape) > 1 and math.prod(n if isinstance(n, int) else 10_000 for n in shape) > 100_000
    return work > (5000 if possibly_huge else 16)


def schedule(outputs: Sequence[Node]) -> list[Step]:
    """The steps that leave `holder(output)` in memory, for outputs that are not leaves."""
    order = [node for node in toposort(outputs) if node.op not in _LEAVES]
    in_memory = {holder(output) for output in outputs}
    earliest, work = _timed(order, in_memory, {})
    if grams := [node for node in order if node.op is GRAM]:
        # Only the Hessian's assembly waits for these, so they can join the last pass over their events.
        sums = [node for node in order if node.op in REDUCTIONS]
        own = {gram: [earliest[node] for node in sums if _loop_shape(node) == _loop_shape(gram)] for gram in grams}
        earliest, work = _timed(order, in_memory, {gram: max(times, default=0) for gram, times in own.items()})
    passes: dict[Shape, set[int]] = {}
    for node in order:
        if node in in_memory or not is_pointwise(node):
            passes.setdefault(_loop_shape(node), set()).add(earliest[node])
    steps = _placed(order, in_memory, work, earliest, {shape: sorted(times) for shape, times in passes.items()})
    return [part for step in steps for part in (_split(step) if not step.shape else [step])]


def _timed(
    order: list[Node], in_memory: set[Node], not_before: dict[Node, int]
) -> tuple[dict[Node, int], dict[Node, int]]:
    """The first step that each node can be in, and its work there. What must be stored is added to `in_memory`."""
    earliest: dict[Node, int] = {}
    work: dict[Node, int] = {}
    for node in order:
        time, effort = not_before.get(node, 0), cost(node)
        for position, arg in enumerate(node.args):
            if _fuses(node, position):
                time, effort = max(time, earliest[arg]), effort + work[arg]
            else:
                in_memory.add(holder(arg))
                time = max(time, earliest.get(holder(arg), -1) + 1)
        earliest[node], work[node] = time, min(effort, 10**6)
    return earliest, work


def _placed(
    order: list[Node],
    in_memory: set[Node],
    work: dict[Node, int],
    earliest: dict[Node, int],
    passes: dict[Shape, list[int]],
) -> list[Step]:
    """Going backwards, put each node in the last pass over its shape that is early enough for its users."""
    end = max(earliest.values(), default=0)
    deadline: dict[Node, int] = {}
    wanted: dict[Node, set[int]] = {}
    steps: dict[_Place, Step] = {}

    def step_at(time: int, shape: Shape) -> Step:
        return steps.get((time, shape)) or steps.setdefault((time, shape), Step(shape))

    for node in reversed(order):
        shape, times = _loop_shape(node), wanted.pop(node, set())
        stored = node in in_memory or not is_pointwise(node)
        if stored:
            latest = min([deadline.get(node, end), *times])
            times.add(passes[shape][bisect.bisect_right(passes[shape], latest) - 1] if shape else latest)
        if stored or (len(times) > 1 and node.op is not RESHAPE and _worth_storing(shape, work[node])):
            times = {min(times)}
            if is_pointwise(node):
                step_at(min(times), shape).stores.append(node)
        for time in sorted(times):
            if node.op not in JOINS:
                step_at(time, shape).nodes.append(node)
            for position, arg in enumerate(node.args):
                if node.op in JOINS:
                    step_at(time, arg.shape).pieces.append((node, position))
                if _fuses(node, position):
                    wanted.setdefault(arg, set()).add(time)
                else:
                    deadline[holder(arg)] = min(deadline.get(holder(arg), end), time - 1)
    for step in steps.values():
        step.nodes.reverse()
    return [steps[place] for place in sorted(steps, key=lambda place: place[0])]


def _split(step: Step) -> list[Step]:
    """A long run of scalar code as several short ones."""
    if len(step.nodes) + len(step.pieces) <= _SCALARS_PER_STEP:
        return [step]
    n = _SCALARS_PER_STEP
    parts = [Step((), nodes=step.nodes[i : i + n]) for i in range(0, len(step.nodes), n)]
    home = {node: part for part in parts for node in part.nodes}
    strays: list[Piece] = []
    for join, position in step.pieces:
        part = home.get(join.args[position])
        (part.pieces if part else strays).append((join, position))
    parts += [Step((), pieces=strays[i : i + n]) for i in range(0, len(strays), n)]
    needed = {*step.stores, *(node for part in parts for node in part.reads())}
    for part in parts:
        part.stores = [node for node in part.nodes if node in needed and is_pointwise(node)]
    return parts


def each_in_own_memory(outputs: Sequence[Node]) -> tuple[Node, ...]:
    """The outputs, with a copy in place of each that is a leaf or shares memory with another."""
    seen = set()
    distinct = []
    for position, node in enumerate(outputs):
        if holder(node) in seen or holder(node).op in (INPUT, CONSTANT, SIZE):
            node = intern(BROADCAST, (node,), position, node.shape, node.dtype)
        seen.add(holder(node))
        distinct.append(node)
    return tuple(distinct)
