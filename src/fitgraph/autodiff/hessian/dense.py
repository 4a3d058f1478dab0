"""The exact Hessian of a scalar in a vector, assembled stage by stage from the weights that edge pushing leaves.

Each weight w between two nodes u and v contributes Jᵤᵀ diag(w) Jᵥ and its transpose.
"""

from __future__ import annotations

import numpy as np

from fitgraph.autodiff.derive import gradient, jvp
from fitgraph.autodiff.hessian.edge_pushing import TooDenseError, remaining_weights
from fitgraph.autodiff.hessian.sparse_jacobian import Place, Rows, jacobians, with_last_axis
from fitgraph.autodiff.hessian.wide import Pair
from fitgraph.autodiff.linearise import linearised
from fitgraph.autodiff.reverse import adjoints, is_element
from fitgraph.autodiff.terms import Term, collected
from fitgraph.graph import assembly, ops
from fitgraph.graph.assembly import Contribution
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Length, Shape, broadcast_shapes
from fitgraph.graph.structural import ARANGE, arange, broadcast_to, gather, reshape, segment_sum, stack, zeros

# Each contribution is a loop to compile.
_MAX_CONTRIBUTIONS = 400


def gradient_and_hessian(
    output: Node, source: Node, *, differentiable: bool = False, gauss_newton: bool = False
) -> tuple[Node, Node]:
    """Both as one graph that shares its work. Raises `TooDenseError` where that graph would be too large.

    Only the Hessian of a graph that reads single elements of the source is `differentiable` again. That of
    `gauss_newton` leaves out the second derivatives of loops and of calls to Python.
    """
    plain, output = output, linearised([output], {source}, second_order=not gauss_newton)[0]
    if differentiable and output is not plain:
        raise TooDenseError
    adjoint = adjoints({output: constant(1.0)}, [source])
    if source not in adjoint:
        return zeros(source.shape), zeros(source.shape * 2)
    pairs = remaining_weights(output, source, adjoint, matrices=not differentiable)
    (length,) = source.shape
    if isinstance(length, int) and all(_is_between_elements(pair, source) for pair in pairs):
        return adjoint[source].node(), _placed(pairs, length)
    if differentiable:
        raise TooDenseError
    return adjoint[source].node(), _assembled(pairs, source)


def hessian_times(output: Node, source: Node, direction: Node) -> Node:
    """A Hessian-vector product, by forward over reverse."""
    return jvp(gradient(output, [source]), {source: direction})[0]


def _is_between_elements(pair: Pair, source: Node) -> bool:
    return all(is_element(node) and node.args[0] is source for node in pair[:2])


def _placed(pairs: list[Pair], length: int) -> Node:
    """The matrix of weights between single elements of the source."""
    if not pairs:
        return zeros((length, length))
    places = {}
    for position, (u, v, _) in enumerate(pairs):
        i, j = u.args[1].attr, v.args[1].attr
        places[i * length + j] = places[j * length + i] = position
    weights = gather(stack([weight.node() for _, _, weight in pairs]), table(np.array(list(places.values()))))
    return reshape(segment_sum(weights, table(np.array(list(places))), length * length), (length, length))


def _assembled(pairs: list[Pair], source: Node) -> Node:
    (width,) = source.shape
    blocks = jacobians([node for u, v, _ in pairs for node in (u, v)], source)
    half = _Half(width)
    for u, v, weight in pairs:
        joint = broadcast_shapes(u.shape, v.shape)
        if u is v:
            weight = weight._replace(value=weight.value * 0.5)
        for first in blocks.get(u, {}).items():
            for second in blocks.get(v, {}).items():
                half.add((u.shape, *first), (v.shape, *second), weight, joint)
    contributions = half.contributions()
    if len(contributions) + half.inner_count > _MAX_CONTRIBUTIONS:
        raise TooDenseError
    return assembly.assemble(contributions, (width, width), symmetrised=True)


# A node's shape, and one block of its Jacobian: where it lies, and its entries or factors.
_Block = tuple[Shape, Place, Term]

_Plain = tuple[Shape, Node | None, Term]


def _plain(block: _Block) -> _Plain:
    shape, place, term = block
    return (shape, None, place.times(term)) if isinstance(place, Rows) else (shape, place, term)


class _Half:
    """Collects a matrix that, with its transpose, makes the Hessian. Products with a common factor are merged."""

    def __init__(self, width: Length) -> None:
        self._width = width
        self._cells: dict[tuple[Node, Node, Shape], list[Node]] = {}
        self._rows: dict[tuple[Node, Shape], list[Term]] = {}
        self._scaled_rows: dict[tuple[Node, Node], list[Term]] = {}
        self._products: dict[tuple[Term, Shape], list[Term]] = {}
        # By the left place, the weights with each of the right ones.
        self._with_rows: dict[Node | Rows, dict[Rows, list[Term]]] = {}

    def add(self, first: _Block, second: _Block, weight: Term, joint: Shape) -> None:
        if first[1] is None or second[1] is None or not (isinstance(first[1], Rows) or isinstance(second[1], Rows)):
            self._add_plain(_plain(first), _plain(second), weight, joint)
        elif (half := weight.times(first[2])) and (term := half.times(second[2])):
            left, right = sorted((first[1], second[1]), key=self._rank)
            assert isinstance(right, Rows)
            self._with_rows.setdefault(left, {}).setdefault(right, []).append(term.spread(joint))

    def _rank(self, place: Node | Rows) -> tuple[int, bool]:
        """The left matrix sets the size of a sum of rows, and one that is gathered from is usually the smaller."""
        kind = 1 + (place.picks.op is ARANGE) if isinstance(place, Rows) else 0
        return kind, place not in self._with_rows

    def _add_plain(self, first: _Plain, second: _Plain, weight: Term, joint: Shape) -> None:
        # The left factor is the picked one, or else the smaller one, or else one that is there already.
        (shape, columns, left), (_, others, right) = sorted(
            (first, second),
            key=lambda block: (block[1] is None, len(block[0]), (block[2], block[0]) not in self._products),
        )
        if columns is None:
            if term := right.times(with_last_axis(weight)):
                self._products.setdefault((left, shape), []).append(term.spread((*joint, self._width)))
        elif (weighted := weight.times(left)) is None:
            return
        elif others is None and columns.shape == joint and right.value.shape == (*joint, self._width):
            self._scaled_rows.setdefault((columns, right.node()), []).append(weighted.spread(joint))
        elif others is None:
            if term := right.times(with_last_axis(weighted)):
                self._rows.setdefault((columns, columns.shape), []).append(term.spread((*joint, self._width)))
        elif term := weighted.times(right):
            shape = broadcast_shapes(columns.shape, others.shape)
            self._cells.setdefault((columns, others, shape), []).append(collected([term.spread(joint)], shape).node())

    @property
    def inner_count(self) -> int:
        return sum(len(rights) for left, rights in self._with_rows.items() if isinstance(left, Rows))

    def contributions(self) -> list[Contribution]:
        cells = [(rows, columns, sum(values[1:], values[0])) for (rows, columns, _), values in self._cells.items()]
        found = [assembly.cells(*cell) for cell in cells if cell[2].shape]
        if singles := [cell for cell in cells if not cell[2].shape]:
            found.append(assembly.cells(*map(stack, zip(*singles, strict=True))))
        for (columns, shape), terms in self._rows.items():
            found.append(assembly.rows(columns, constant(1.0), self._summed(terms, shape).node()))
        for (columns, values), terms in self._scaled_rows.items():
            found.append(assembly.rows(columns, collected(terms, columns.shape).node(), values))
        for (left, shape), terms in self._products.items():
            right, factor = self._summed(terms, shape), left.node()
            for condition, truth in right.conditions:
                # The left factor may be NaN in a branch that is not taken.
                factor = ops.where(condition, factor, 0.0) if truth else ops.where(condition, 0.0, factor)
            found.append(assembly.products(broadcast_to(factor, (*shape, self._width)), right.node()))
        return found + self._of_rows()

    def _of_rows(self) -> list[Contribution]:
        """All that one matrix is multiplied with is added up first."""
        found, by_matrix = list[Contribution](), dict[Node, list[Contribution]]()
        for left, rights in self._with_rows.items():
            for (matrix, picks), terms in rights.items():
                indices = left.picks if isinstance(left, Rows) else left
                weights = collected(terms, broadcast_shapes(indices.shape, picks.shape)).node()
                is_alike = isinstance(left, Rows) and indices is picks and left.matrix.shape == matrix.shape
                if is_alike and picks.ndim == 1 and picks.op is not ARANGE:
                    weights, indices = segment_sum(weights, picks, matrix.shape[0]), arange(matrix.shape[0])
                    picks = indices
                own = by_matrix.setdefault(left.matrix, []) if isinstance(left, Rows) else found
                own.append(assembly.picked_rows(indices, weights, matrix, picks))
        sums = ((matrix, assembly.assemble(own, (matrix.shape[0], self._width))) for matrix, own in by_matrix.items())
        return found + [assembly.products(*pair) for pair in sums]

    def _summed(self, terms: list[Term], shape: Shape) -> Term:
        return collected(terms, (*shape, self._width))
