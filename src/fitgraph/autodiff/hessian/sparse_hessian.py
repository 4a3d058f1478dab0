"""The Hessian of a large model of tables, as terms Jᵤᵀ diag(w) Jᵥ whose Jacobians are sparse matrices.

The graph gives the weights and each operation's partial derivatives. The Jacobians are put together by SciPy,
since a dense one of a thousand columns would be nearly all zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fitgraph.autodiff.hessian.edge_pushing import remaining_weights
from fitgraph.autodiff.partials import partials
from fitgraph.autodiff.reverse import adjoints
from fitgraph.graph import structural as s
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import Node, constant, toposort
from fitgraph.graph.opaque import Opaque
from fitgraph.graph.shapes import broadcast_shapes

_MOVES = (s.GATHER, s.SEGMENT_SUM, s.SUM, s.BROADCAST, s.STACK, s.CONCATENATE, s.WINDOW)


def is_suited(output: Node) -> bool:
    """Whether it has only vectors, and operations whose sparse Jacobians are known here."""
    nodes = toposort([output])
    moves = all(node.op in _MOVES for node in nodes if isinstance(node.op, s.Structural | Opaque) and node.args)
    return moves and all(node.ndim <= 1 for node in nodes)


class SparseHessian:
    """`outputs` are the nodes whose values `terms` needs."""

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

    def terms(self, values: list[Any], width: int) -> Iterator[tuple[Any, Any, Any]]:
        """(Jᵤ, w, Jᵥ), which counts with its transpose; or (J, w, None) for Jᵀ diag(w) J alone."""
        from scipy import sparse

        known = dict(zip(self.outputs, values, strict=True))
        jacobians = {self._source: sparse.eye_array(width, format="csr")}
        for node in self._order:
            jacobians[node] = self._jacobian(node, jacobians, known, width)
        for u, v, weight in self._pairs:
            weights = np.ravel(known[weight])
            left, right = (_repeated(jacobians[node], len(weights)) for node in (u, v))
            yield left, weights, None if u is v else right

    def _jacobian(self, node: Node, jacobians: Mapping[Node, Any], known: Mapping[Node, Any], width: int) -> Any:
        from scipy import sparse

        def of(arg: Node) -> Any:
            return jacobians[arg] if arg in jacobians else sparse.csr_array((int(known[self._lengths[arg]]), width))

        length = int(known[self._lengths[node]])
        if node in self._slopes:
            parts = [scaled(_repeated(of(arg), length), known[slope]) for arg, slope in self._slopes[node].items()]
            return sum(parts[1:], parts[0]) if parts else sparse.csr_array((length, width))
        if node.op in s.JOINS:
            return sparse.vstack([of(arg) for arg in node.args], format="csr")
        first = of(node.args[0])
        if node.op is s.GATHER:
            return first[np.ravel(known[node.args[1]])]
        if node.op is s.WINDOW:
            return first[node.attr[1] : node.attr[1] + length]
        if node.op is s.BROADCAST:
            return _repeated(first, length)
        rows = np.arange(first.shape[0], dtype=np.int32)
        segments = np.ravel(known[node.args[1]]).astype(np.int32) if node.op is s.SEGMENT_SUM else 0 * rows
        return sparse.csr_array((np.ones(len(rows)), (segments, rows)), (length, len(rows))) @ first


def _repeated(matrix: Any, length: int) -> Any:
    return matrix if matrix.shape[0] == length else matrix[np.zeros(length, int)]


def scaled(matrix: Any, factors: Any) -> Any:
    """Each row by its factor. A factor of 0 wins over NaN, as in a branch that is not taken."""
    if (factors == 1).all():
        return matrix
    each = np.repeat(np.ravel(factors), np.diff(matrix.indptr))
    data = matrix.data * each
    data[each == 0] = 0
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape)
