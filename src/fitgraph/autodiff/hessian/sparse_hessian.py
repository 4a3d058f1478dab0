"""The Hessian of a large model of tables, as terms Jᵤᵀ diag(w) Jᵥ whose Jacobians are sparse matrices.

The graph gives the weights and each operation's partial derivatives. The Jacobians are put together by SciPy,
since a dense one of a thousand columns would be nearly all zeros.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.autodiff.hessian.edge_pushing import remaining_weights
from fitgraph.autodiff.hessian.mixed_jacobian import MixedJacobian, Product, added, pruned, scaled, stacked
from fitgraph.autodiff.partials import partials
from fitgraph.autodiff.reverse import adjoints
from fitgraph.graph import structural as s
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import INPUT, Node, constant, dependants, toposort
from fitgraph.graph.opaque import Opaque
from fitgraph.graph.shapes import broadcast_shapes

_MOVES = (s.GATHER, s.SEGMENT_SUM, s.SUM, s.BROADCAST, s.STACK, s.CONCATENATE, s.WINDOW)

# (Jᵤ, w, Jᵥ), which counts with its transpose; or (J, w, None) for Jᵀ diag(w) J alone.
HessianTerm = tuple[MixedJacobian, Floats, MixedJacobian | None]


def is_suited(output: Node) -> bool:
    """Whether it has only vectors, and operations whose sparse Jacobians are known here."""
    nodes = toposort([output])
    products = [node for node in nodes if _is_product(node)]
    if not dependants(nodes, products).isdisjoint(node.args[0] for node in products):
        return False
    matrices = {node.args[1] for node in products}
    return all(
        node.ndim <= 1 and (node.op in _MOVES or not (node.args and isinstance(node.op, s.Structural | Opaque)))
        for node in toposort([output], matrices)
        if node not in matrices and node not in products
    )


def _is_product(node: Node) -> bool:
    """Whether it is a stored matrix times a vector."""
    if node.op is not s.DENSE or node.ndim != 1:
        return False
    return node.args[1].op is s.TRANSPOSE and node.args[1].args[0].op is INPUT


class SparseHessian:
    """`terms` needs the values of the nodes `outputs`, followed by those of the inputs `matrices`."""

    def __init__(self, output: Node, source: Node) -> None:
        adjoint, self._source = adjoints({output: constant(1.0)}, [source]), source
        pairs = remaining_weights(output, source, adjoint, matrices=False)
        self._pairs = [(u, v, s.broadcast_to(w.node(), broadcast_shapes(u.shape, v.shape))) for u, v, w in pairs]
        order = toposort([node for u, v, _ in pairs for node in (u, v)], {source})
        self._order = [node for node in order if node in adjoint and node is not source]
        self._slopes = {
            node: {arg: s.broadcast_to(slope.node(), node.shape) for arg, slope in partials(node, adjoint).items()}
            for node in self._order
            if isinstance(node.op, Elementwise)
        }
        self._last_user: dict[Node, Node | None] = {arg: node for node in self._order for arg in node.args}
        self._last_user |= {node: None for u, v, _ in pairs for node in (u, v)}
        self.matrices = [node.args[1].args[0] for node in self._order if node.op is s.DENSE]
        self._lengths = {
            node: s.size(node.shape[0] if node.shape else 1) for each in self._order for node in (each, *each.args)
        }
        self.outputs = list(
            dict.fromkeys(
                [
                    *(weight for _, _, weight in self._pairs),
                    *(slope for slopes in self._slopes.values() for slope in slopes.values()),
                    *(node.args[1] for node in self._order if node.op in s.INDEXED),
                    *self._lengths.values(),
                ]
            )
        )

    def terms(self, values: list[Any], width: int, squares_only: bool) -> Iterator[HessianTerm]:
        """None of their Jacobians has a picked part."""
        from scipy import sparse

        known = dict(zip([*self.outputs, *self.matrices], values, strict=True))
        jacobians = {self._source: MixedJacobian(sparse.eye_array(width, format="csr"))}
        for node in self._order:
            jacobians[node] = self._jacobian(node, jacobians, known, width)
            for arg in node.args:
                if self._last_user[arg] is node:
                    jacobians.pop(arg, None)
        for u, v, weight in self._pairs:
            weights = np.ravel(known[weight])
            if weights.any():
                left, right = (jacobians[node].repeated(len(weights)) for node in (u, v))
                if u is v:
                    yield left.unpicked(), weights, None
                elif not squares_only:
                    yield from _between(left, weights, right)

    def _jacobian(
        self, node: Node, jacobians: Mapping[Node, MixedJacobian], known: Mapping[Node, Any], width: int
    ) -> MixedJacobian:
        from scipy import sparse

        def empty(of: Node) -> MixedJacobian:
            return MixedJacobian(sparse.csr_array((int(known[self._lengths[of]]), width)))

        def of(arg: Node) -> MixedJacobian:
            return jacobians[arg] if arg in jacobians else empty(arg)

        length = int(known[self._lengths[node]])
        if node in self._slopes:
            parts = [
                of(arg).repeated(length).with_rows(functools.partial(scaled, factors=known[slope]))
                for arg, slope in self._slopes[node].items()
            ]
            return added(parts) if parts else empty(node)
        if node.op in s.JOINS:
            return stacked([of(arg) for arg in node.args])
        first = of(node.args[0])
        if node.op is s.DENSE:
            identity, matrix = sparse.eye_array(length, format="csr"), known[node.args[1].args[0]]
            return empty(node)._replace(products=(Product(identity, matrix, first.unpicked().sparse),))
        if node.op is s.GATHER:
            return first.gathered(np.ravel(known[node.args[1]]))
        if node.op is s.WINDOW:
            return first.with_rows(lambda rows: rows[node.attr[1] : node.attr[1] + length])
        if node.op is s.BROADCAST:
            return first.repeated(length)
        rows = np.arange(first.sparse.shape[0], dtype=np.int32)
        segments = np.ravel(known[node.args[1]]).astype(np.int32) if node.op is s.SEGMENT_SUM else 0 * rows
        return first.summed(sparse.csr_array((np.ones(len(rows)), (segments, rows)), (length, len(rows))))


def _between(left: MixedJacobian, weights: Floats, right: MixedJacobian) -> Iterator[HessianTerm]:
    """A picked part gives a term over its few long rows."""
    bare = left._replace(picked=())
    for one, other in (left, right), (right, bare):
        for picks, rows in one.picked:
            adding = pruned(scaled(picks, weights).T)
            yield MixedJacobian(rows), np.ones(rows.shape[0]), other.summed(adding)
    yield bare, weights, right._replace(picked=())
