"""Second derivatives where many parameters meet: as matrices, not as a term for each pair.

A sum of many terms for each event, such as an amplitude, is not eliminated term by term. With J its row of partial
derivatives in the scalars that enter it, the weights w between such sums add Σ Jᵀ w J, which is one `gram` node.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fitgraph.autodiff.hessian.preaccumulation import slopes_within
from fitgraph.autodiff.terms import Term, total
from fitgraph.graph import assembly, ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, constant
from fitgraph.graph.structural import BROADCAST, reshape, stack

# With more scalars than this, a matrix is faster to run and to compile than a sum for each pair.
MAX_NARROW = 16
MAX_HELD = 8

Pair = tuple[Node, Node, Term]


class Widths:
    """The scalars that enter each array of one axis, where only elementwise operations lie between."""

    def __init__(self, order: Sequence[Node], active: Mapping[Node, Term]) -> None:
        self._active, self._scalars = active, dict[Node, int]()
        bits: dict[Node, int] = {}
        for node in order:
            if node.ndim == 1 and (isinstance(node.op, Elementwise) or node.op is BROADCAST):
                found = 0
                for arg in (arg for arg in node.args if arg in active):
                    if arg.shape and (arg not in self._scalars or arg.shape != node.shape):
                        break
                    found |= self._scalars[arg] if arg.shape else bits.setdefault(arg, 1 << len(bits))
                else:
                    self._scalars[node] = found

    def is_wide(self, node: Node) -> bool:
        return self._scalars.get(node, 0).bit_count() > MAX_NARROW

    def ends_long_sum(self, node: Node) -> bool:
        is_sum = node.op in (ops.add, ops.subtract) and self.is_wide(node)
        return is_sum and any(arg in self._active and not self.is_wide(arg) for arg in node.args)

    def slopes(self, top: Node) -> dict[Node, Term]:
        """For each element, its derivative in each scalar."""
        return slopes_within(top, self._scalars, self._active)


def as_matrix(rows: Sequence[Node], columns: Sequence[Node], weights: Node) -> Pair:
    """`weights[i, j]` between each two scalars. A scalar that is in both lists counts twice with itself."""
    return reshape(stack(rows), (len(rows), 1)), stack(columns), Term(weights)


def outer(first: Sequence[Node], second: Sequence[Node]) -> Node:
    return reshape(stack(first), (len(first), 1)) * stack(second)


def between_sums(slopes: Mapping[Node, Mapping[Node, Term]], weights: Mapping[Node, Mapping[Node, Term]]) -> Pair:
    """For arrays of one shape, each with its `slopes` and its `weights` with the others."""
    scalars = list(dict.fromkeys(scalar for each in slopes.values() for scalar in each))
    (length,), sides, zero = next(iter(slopes)).shape, [], constant(0.0)
    for node, row in weights.items():
        # The slopes may be NaN in a branch that is not taken, where the weights are 0.
        taken = Term(constant(1.0), total([weight.spread(node.shape) for weight in row.values()]).conditions)
        left = [slopes[node].get(scalar) for scalar in scalars]
        right = [[w.times(slopes[other][s]) for other, w in row.items() if s in slopes[other]] for s in scalars]
        sides.append(
            (
                [term.node() if (term := each and each.times(taken)) else zero for each in left],
                [
                    total(terms).node() if (terms := [t.spread(node.shape) for t in each if t]) else zero
                    for each in right
                ],
            )
        )
    return as_matrix(scalars, scalars, 0.5 * assembly.gram(sides, (length,)))
