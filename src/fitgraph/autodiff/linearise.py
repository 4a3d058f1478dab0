"""Gives loops, calls to Python and supplied derivatives a form that the ordinary rules can differentiate.

Each such node r gets its Jacobians J as further nodes, and becomes linked(r, Σ J·a): the value of r, with the
derivative of the sum, in which J counts as constant. J is again such a node, so this repeats to any order.
A loop carries its Jacobians forwards as extra state, so reverse mode needs no record of its turns.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Sequence

from fitgraph.autodiff.forward import identity, pushed
from fitgraph.autodiff.partials import differentiable
from fitgraph.autodiff.pinned import with_pinned_cut_off
from fitgraph.autodiff.reverse import is_element
from fitgraph.errors import TraceError
from fitgraph.graph import loops, ops
from fitgraph.graph.node import Graph, Node, constant, placeholder, toposort
from fitgraph.graph.opaque import HOST, SLOPES, Opaque
from fitgraph.graph.rewrite import bypassing, rebuilt, substitute
from fitgraph.graph.shapes import Shape
from fitgraph.graph.structural import align, broadcast_to, reshape, sum_along, zeros

# A slope, the argument that it multiplies, and the axes of their product to be summed.
Slope = tuple[Node, Node, Sequence[int]]
# The axes of some directions, and along them the tangent of each argument of a loop that has one.
_Directions = tuple[Shape, dict[int, Node]]


def linearised(outputs: Sequence[Node], sources: Collection[Node], *, second_order: bool = False) -> list[Node]:
    """With `second_order`, the Hessian of the result is right as it stands, but no higher derivative."""
    outputs = with_pinned_cut_off(outputs, sources)
    if not any(isinstance(node.op, Opaque) for node in toposort(outputs, sources)):
        return list(outputs)
    return _Linker(sources, _Linker(sources, None) if second_order else None)(outputs)


class _Linker:
    def __init__(self, sources: Collection[Node], of_slopes: _Linker | None) -> None:
        self._sources, self._of_slopes = set(sources), of_slopes
        self._done, self._active = {source: source for source in sources}, set(sources)
        self._loops: dict[Node, list[tuple[Node, Shape, dict[int, Node]]]] = {}

    def __call__(self, outputs: Sequence[Node]) -> list[Node]:
        outputs = bypassing(outputs, [ops.linked], self._sources)
        for node in toposort(outputs, self._done):
            if node not in self._done:
                self._done[node] = self._linked(node)
        return [self._done[node] for node in outputs]

    def _linked(self, node: Node) -> Node:
        if self._active.isdisjoint(node.args):
            return node
        if not isinstance(node.op, Opaque) or node.op is loops.LOOP:
            self._active.update([node] if differentiable(node) or node.op is loops.LOOP else [])
            return rebuilt(node, [self._done[arg] for arg in node.args]) if differentiable(node) else node
        if node.op is HOST:
            moving = [self._done[arg] if arg in self._active else None for arg in node.args[3:]]
            if differential := node.attr.differential(node, moving, self._times):
                self._active.add(node)
                return ops.linked(node, differential)
        slopes = self._slopes(node) if node.dtype == "float64" else []
        if not slopes:
            return node
        self._active.add(node)
        terms = (
            functools.reduce(sum_along, sorted(axes), self._times(slope, moving)) for slope, moving, axes in slopes
        )
        return ops.linked(node, functools.reduce(operator.add, terms))

    def _times(self, slope: Node, argument: Node) -> Node:
        if self._of_slopes is None:
            return ops.held_times(slope, argument)
        # The trapezium rule, which is exact to second order.
        mean = 0.5 * (self._of_slopes([slope])[0] + ops.stop_gradient(slope))
        return mean * (argument - ops.stop_gradient(argument))

    def _slopes(self, node: Node) -> list[Slope]:
        if node.op is loops.RESULT:
            return self._loop_slopes(node)
        if node.op is SLOPES:
            pairs = zip(node.args[1::2], node.args[2::2], strict=True)
            return [(j, self._done[arg], range(node.ndim - arg.ndim, 0)) for j, arg in pairs if arg in self._active]
        assert node.op is HOST
        slopes: list[Slope] = []
        for position, arg in enumerate(node.args[3:]):
            if arg in self._active and (slope := node.attr.slope(node, position)):
                core, own = (node.attr.cores[position], node.attr.cores[-1]) if node.attr.cores else (0, 0)
                slopes.append((slope, align(self._done[arg], arg.ndim - core, own + core), range(-core, 0)))
        return slopes

    def _loop_slopes(self, result: Node) -> list[Slope]:
        node = result.args[0]
        if node not in self._loops:
            bases = self._bases(node)
            finals = _with_tangents(node, list(bases.values()))
            self._loops[node] = [(basis, bases[basis][0], each) for basis, each in zip(bases, finals, strict=True)]
        own = result.ndim - node.ndim
        return [
            (finals[result.attr], reshape(self._done[basis], basis.shape + (1,) * own), range(-own - len(lead), -own))
            for basis, lead, finals in self._loops[node]
            if result.attr in finals
        ]

    def _bases(self, node: Node) -> dict[Node, _Directions]:
        """What to differentiate a loop in: its arguments, or where that is less work the scalars behind them."""
        cores = [core.shape for core in node.attr.graph.inputs]
        moving = {position: arg for position, arg in enumerate(node.args) if arg in self._active}
        scalars = self._scalars_behind(list(moving.values()))
        bases: dict[Node, _Directions] = {}
        if scalars is None or (len(scalars) >= len(moving) and not any(cores[position] for position in moving)):
            for position, arg in moving.items():
                bases.setdefault(arg, (cores[position], {}))[1][position] = identity(cores[position])
            return bases
        for scalar in scalars:
            terms = pushed([self._done[arg] for arg in moving.values()], {scalar: constant(1.0)})
            seeds = {
                i: broadcast_to(term.node(), moving[i].shape) for i, term in zip(moving, terms, strict=True) if term
            }
            bases[scalar] = (), seeds
        return bases

    def _scalars_behind(self, nodes: Sequence[Node]) -> list[Node] | None:
        """The scalar sources and elements of sources that the nodes depend on; None if also on a whole array."""
        ends = self._sources | {n for n in self._active if is_element(n) and n.args[0] in self._sources}
        found = [node for node in toposort(nodes, ends) if node in ends]
        return None if any(node.shape for node in found) else found


def _following(
    outputs: Sequence[Node], tangents: Sequence[dict[Node, Node]], leads: Sequence[Shape]
) -> list[list[Node | None]]:
    """The outputs' tangents, for each set of tangents of inputs."""
    inputs = list(dict.fromkeys(node for each in tangents for node in each))
    if any(leads) or not any(node.op is loops.LOOP for node in toposort(outputs)):
        linear = linearised(outputs, inputs)
        return [[term and term.node() for term in pushed(linear, *pair)] for pair in zip(tangents, leads, strict=True)]
    # With one scalar step along each direction, a loop inside carries these directions only, however deep it lies.
    steps = [placeholder(object()) for _ in tangents]
    pairs = list(zip(steps, tangents, strict=True))
    moved = {node: sum((step * each[node] for step, each in pairs if node in each), node) for node in inputs}
    linear, found = linearised(substitute(outputs, moved), steps), []
    for step in steps:
        terms = pushed(linear, {step: constant(1.0)})
        nodes = iter(substitute([term.node() for term in terms if term], {new: old for old, new in moved.items()}))
        found.append([term and next(nodes) for term in terms])
    return found


def _with_tangents(node: Node, directions: Sequence[_Directions]) -> list[dict[int, Node]]:
    """One loop that carries all these tangents. For each, the final ones by the number of their state."""
    graph, count = node.attr.graph, len(node.attr.graph.outputs)
    if any(inner.op is HOST and inner.attr.is_random for inner in loops.everywhere_in(graph.outputs)):
        raise TraceError("A loop that draws random numbers cannot be differentiated. Draw them before the loop.")
    outputs = bypassing(graph.outputs, [ops.after])
    states = list(zip(node.args[:count], graph.inputs[:count], outputs, strict=True))
    invariants = list(zip(node.args[count:], graph.inputs[count:], strict=True))
    # The states that a direction reaches, found generously: through any dependence at all.
    reads = [set(toposort([output])) for output in outputs]
    tangents: list[dict[int, Node]] = []
    for lead, seeds in directions:
        moving, real = set(seeds), [i for i in range(count) if outputs[i].dtype == "float64"]
        while reached := {i for i in real if i not in moving and any(graph.inputs[j] in reads[i] for j in moving)}:
            moving |= reached
        tangents.append({i: placeholder(object(), lead + graph.inputs[i].shape) for i in sorted(moving)})
    given = [{graph.inputs[i]: tangent for i, tangent in each.items()} for each in tangents]
    following = _following(outputs, given, [lead for lead, _ in directions])
    places: list[dict[int, int]] = [{} for _ in directions]
    for (_, seeds), each, steps, place in zip(directions, tangents, following, places, strict=True):
        for i, tangent in each.items():
            if i >= count:
                invariants.append((seeds[i], tangent))
            else:
                place[i], zero = len(states), zeros(tangent.shape)
                states.append((seeds.get(i, zero), tangent, broadcast_to(steps[i] or zero, tangent.shape)))
    args, inputs = ([each[k] for each in (*states, *invariants)] for k in (0, 1))
    wider = loops.closed_loop(args, Graph(tuple(inputs), tuple(step for _, _, step in states)), node.attr.counted)
    finals = loops.results(wider)
    return [{state: finals[place] for state, place in each.items()} for each in places]
