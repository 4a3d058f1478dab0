"""The second differential of a scalar, by symbolic edge pushing.

After Gower and Mello, "A new framework for the computation of Hessians" (2012), extended to arrays.
The second differential is kept as weights between pairs of nodes,

    d²f = Σ over pairs (u, v) and over elements of  weight[u, v] du dv,

with u and v broadcast against each other. Going from the output backwards, each elementwise node n
is eliminated by putting dn = Σ (∂n/∂a) da, and adds adjoint × ∂²n/∂a∂b to the pairs of its own
arguments. A weight between two scalars is a sum over events, so it needs no per-event array.
What remains are weights between the results of linear maps, such as gathers and segment sums.
"""

from __future__ import annotations

import functools
import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement

from fitgraph.autodiff.forward import pushed
from fitgraph.autodiff.hessian.preaccumulation import Formulas, ScalarFormulas
from fitgraph.autodiff.hessian.wide import MAX_HELD, MAX_NARROW, Pair, Widths, as_matrix, between_sums, outer
from fitgraph.autodiff.partials import partials
from fitgraph.autodiff.reverse import adjoints
from fitgraph.autodiff.terms import Term, collected
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import DType, Node, constant, placeholder, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import broadcast_shapes
from fitgraph.graph.structural import BROADCAST

# The code grows as the square of the parameters that meet in one event other than in a sum. Past about
# 60 of them, compiling it takes longer than a fit made with Hessian-vector products.
_MAX_TERMS = 40_000
_MAX_NEIGHBOURS = 64
_MAX_FORWARD = 8


class TooDenseError(Exception):
    """Writing out every second derivative would take too much code."""


class _Weights:
    """The terms of each pair's weight, reachable from either node."""

    def __init__(self) -> None:
        self._pairs: dict[Node, dict[Node, list[Term]]] = {}
        self._count = 0

    def __contains__(self, node: Node) -> bool:
        return bool(self._pairs.get(node))

    def is_dense_at(self, node: Node) -> bool:
        """Whether it has a weight with itself, or with several others."""
        return node in self._pairs[node] or len(self._pairs[node]) > 2

    def neighbours(self, node: Node) -> int:
        return len(self._pairs.get(node, ()))

    def add(self, u: Node, v: Node, term: Term | None) -> None:
        if term is None:
            return
        row = self._pairs.setdefault(u, {})
        if v not in row:
            row[v] = self._pairs.setdefault(v, {})[u] = []
        row[v].append(term)
        self._count += 1
        if self._count > _MAX_TERMS or (term.value.shape and len(row) > _MAX_NEIGHBOURS):
            raise TooDenseError

    def take(self, node: Node) -> dict[Node, Term]:
        """Remove and return the weights between a node and each of its neighbours."""
        row = self._pairs.pop(node, {})
        for other in row:
            if other is not node:
                del self._pairs[other][node]
        return {other: collected(terms, broadcast_shapes(node.shape, other.shape)) for other, terms in row.items()}


def remaining_weights(output: Node, source: Node, adjoint: Mapping[Node, Term], *, matrices: bool) -> list[Pair]:
    """The second differential of `output`, with all that can be eliminated gone. Each pair comes once.

    With `matrices`, the weights between many scalars may come as one pair, which has no derivative.
    """
    weights, order = _Weights(), [node for node in toposort([output], {source}) if node in adjoint]
    widths, kept, held, found = Widths(order if matrices else [], adjoint), list[Node](), list[Node](), []
    formulas = Formulas(order, adjoint, source if matrices else None)
    scalar_formulas = ScalarFormulas(order, adjoint)
    for node in _large_arrays_first(order, source):
        if held and node.shape != held[0].shape:
            found += _eliminate_sums(held, widths, weights)
            held = []
        if node in weights and formulas.has_series(node):
            _eliminate(node, formulas.slopes(node), weights)
        elif (
            scalar_formulas.is_long(node, weights.neighbours(node))
            and len(few := scalar_formulas.slopes(node)) <= MAX_NARROW
        ):
            _eliminate(node, few, weights)
        elif node in weights and len(held) < MAX_HELD and widths.ends_long_sum(node):
            held.append(node)
        elif node in weights:
            jumps = weights.is_dense_at(node) and formulas.is_long(node) and not widths.is_wide(node)
            slopes = formulas.slopes(node) if jumps else _slopes(node, source, adjoint)
            if slopes is None:
                kept.append(node)
            elif matrices and len(slopes) > MAX_NARROW and not jumps:
                found += _eliminate_wide_scalar(node, slopes, weights)
            else:
                _eliminate(node, slopes, weights)
        if isinstance(node.op, Elementwise):
            for a, b, second in _second_partials(node, adjoint):
                weights.add(a, b, adjoint[node].times(second))
    return found + [(node, other, weight) for node in kept for other, weight in weights.take(node).items()]


def _eliminate_sums(held: list[Node], widths: Widths, weights: _Weights) -> list[Pair]:
    slopes, among = {node: widths.slopes(node) for node in held}, dict[Node, dict[Node, Term]]()
    for node in held:
        for other, weight in weights.take(node).items():
            if other in slopes:
                among.setdefault(node, {})[other] = among.setdefault(other, {})[node] = weight
            else:
                _push(slopes[node], other, weight, weights)
    return [between_sums(slopes, among)] if among else []


def _eliminate_wide_scalar(node: Node, slopes: Mapping[Node, Term], weights: _Weights) -> list[Pair]:
    row, found = weights.take(node), []
    own = [slope.node() for slope in slopes.values()]
    if itself := row.pop(node, None):
        found.append((list(slopes), [slope * (0.5 * itself.node()) for slope in own]))
    if scalars := [other for other in row if not other.shape]:
        found.append((scalars, [row.pop(other).node() for other in scalars]))
    for other, weight in row.items():
        _push(slopes, other, weight, weights)
    return [as_matrix(list(slopes), others, outer(own, factors)) for others, factors in found]


def _eliminate(node: Node, slopes: Mapping[Node, Term], weights: _Weights) -> None:
    for other, weight in weights.take(node).items():
        if other is node:
            for a, b in combinations_with_replacement(slopes, 2):
                half = weight.times(slopes[a])
                weights.add(a, b, half and half.times(slopes[b]))
        else:
            _push(slopes, other, weight, weights)


def _push(slopes: Mapping[Node, Term], other: Node, weight: Term, weights: _Weights) -> None:
    for arg, slope in slopes.items():
        term = weight.times(slope)
        weights.add(arg, other, term.doubled() if term and arg is other else term)


def _slopes(node: Node, source: Node, active: Mapping[Node, Term]) -> dict[Node, Term] | None:
    """The node's differential in terms of earlier nodes, or None if that needs a sparse Jacobian."""
    if isinstance(node.op, Elementwise):
        return partials(node, active)
    if node.op is BROADCAST:
        return {node.args[0]: Term(constant(1.0))}
    scalars = _scalars_behind(node, source, active)
    if scalars is None:
        return None
    if not node.shape:
        # A sum that depends on scalars alone, such as a normalisation integral, is a function of those.
        inner = adjoints({node: constant(1.0)}, scalars)
        return {scalar: inner[scalar] for scalar in scalars if scalar in inner}
    if node.ndim < 2 or len(scalars) > _MAX_FORWARD:
        return None
    # A layer of a network, say. Its tangents have its own layout, which a Jacobian with one more axis has not.
    tangents = (pushed([node], {scalar: constant(1.0)}, leaves=scalars)[0] for scalar in scalars)
    return {scalar: tangent for scalar, tangent in zip(scalars, tangents, strict=True) if tangent}


def _scalars_behind(node: Node, source: Node, active: Mapping[Node, Term]) -> list[Node] | None:
    """The nearest ones; or None if it also reads the source as an array."""
    scalars: dict[Node, None] = {}
    seen, stack = {node}, [node]
    while stack:
        current = stack.pop()
        if current is source:
            return None
        for arg in current.args:
            if arg in active and arg not in seen:
                seen.add(arg)
                if arg.shape:
                    stack.append(arg)
                else:
                    scalars[arg] = None
    return list(scalars)


def _large_arrays_first(order: list[Node], source: Node) -> Iterator[Node]:
    """The active nodes, users before arguments. Scalars wait, so that their work stays out of loops."""
    position = {node: index for index, node in enumerate(order)}
    users = Counter(arg for node in order if node is not source for arg in node.args)
    ready = [(-node.ndim, -position[node]) for node in order if not users[node]]
    heapq.heapify(ready)
    while ready:
        node = order[-heapq.heappop(ready)[1]]
        yield node
        for arg in node.args if node is not source else ():
            users[arg] -= 1
            if not users[arg] and arg in position:
                heapq.heappush(ready, (-arg.ndim, -position[arg]))


def _second_partials(node: Node, active: Mapping[Node, Term]) -> Iterator[Pair]:
    assert isinstance(node.op, Elementwise)
    stand_ins, seconds = _second_partial_patterns(node.op, tuple(arg.dtype for arg in node.args))
    for (i, j), pattern in seconds.items():
        a, b = node.args[i], node.args[j]
        if a in active and b in active:
            second = Term(substitute([pattern], dict(zip(stand_ins, node.args, strict=True)))[0])
            yield a, b, second.doubled() if a is b and i != j else second


@functools.cache
def _second_partial_patterns(
    op: Elementwise, dtypes: tuple[DType, ...]
) -> tuple[list[Node], dict[tuple[int, int], Node]]:
    """An operation's second derivatives, found once by differentiating its partials."""
    args = [placeholder(("argument", position), (), dtype) for position, dtype in enumerate(dtypes)]
    seconds = {}
    for arg, first in partials(op(*args), args).items():
        i = args.index(arg)
        for j in range(i, len(args)):
            if dtypes[j] == "float64" and (second := pushed([first.node()], {args[j]: constant(1.0)})[0]):
                seconds[i, j] = second.node()
    return args, seconds
