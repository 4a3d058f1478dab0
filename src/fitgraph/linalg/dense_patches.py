"""What the dense parts of Jacobians add to a Hessian: rank updates in BLAS."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.autodiff.hessian.mixed_jacobian import Product, scaled, times_sparse
from fitgraph.autodiff.hessian.sparse_hessian import HessianTerm

Indices = NDArray[np.int64]
_ELEMENTS_AT_ONCE = 2**23


class Patch(NamedTuple):
    """A block of a symmetric matrix. It counts with its transpose, unless `rows is columns`."""

    rows: Indices
    columns: Indices
    values: Floats


def patches_of(term: HessianTerm) -> Iterator[Patch]:
    """All of the term but what lies between its sparse parts."""
    first, weights, second = term
    if second is None and len(first.products) > 1:
        first = first.multiplied_out()
    for one, other in ((first, first),) if second is None else ((first, second), (second, first)):
        for product in one.products:
            yield from _beside_sparse(other.sparse, weights, product)
    if second is None:
        yield from (_square(product, weights) for product in first.products)
    else:
        yield from (_between(a, weights, b) for a in first.products for b in second.products)


def _used(right: Any) -> tuple[Indices, Any]:
    columns = np.unique(right.indices)
    return columns, right[:, columns]


def _beside_sparse(sparse: Any, weights: Floats, product: Product) -> Iterator[Patch]:
    core = sparse.T.tocsr() @ scaled(product.left, weights)
    if core.nnz:
        rows, (columns, right) = np.flatnonzero(np.diff(core.indptr)), _used(product.right)
        core = core[rows]
        # SciPy's product is several times slower than that of BLAS for each element.
        core = core.toarray() if 8 * core.nnz > np.prod(core.shape) else core
        yield Patch(rows, columns, times_sparse(core @ product.matrix, right))


def _square(product: Product, weights: Floats) -> Patch:
    left, matrix, right = product
    if np.diff(left.indptr).max(initial=0) > 1:
        matrix, own = left @ matrix, weights
    else:
        own = (left.T @ scaled(left, weights)).diagonal()
    square, step = np.zeros((matrix.shape[1],) * 2), max(_ELEMENTS_AT_ONCE // max(matrix.shape[1], 1), 1)
    for combine, rows in (np.add, np.flatnonzero(~(own <= 0))), (np.subtract, np.flatnonzero(own < 0)):
        for start in range(0, len(rows), step):
            block = matrix[some := rows[start : start + step]]
            block *= np.sqrt(abs(own[some]))[:, None]
            # NumPy sees that this is symmetric, and does half the work.
            combine(square, block.T @ block, out=square)
    columns, right = _used(right)
    return Patch(columns, columns, times_sparse(times_sparse(square, right).T, right))


def _between(first: Product, weights: Floats, second: Product) -> Patch:
    if len(first.matrix) > len(second.matrix):
        first, second = second, first
    (rows, on_left), (columns, on_right) = _used(first.right), _used(second.right)
    pulled = times_sparse((first.left.T @ scaled(second.left, weights)) @ second.matrix, on_right)
    return Patch(rows, columns, times_sparse(first.matrix, on_left).T @ pulled)


def add_to(matrix: Floats, rows: Indices, columns: Indices, values: Floats) -> None:
    """The indices are in order, and none comes twice."""
    down, across = (
        slice(each[0], each[-1] + 1) if len(each) and each[-1] - each[0] == len(each) - 1 else each
        for each in (rows, columns)
    )
    matrix[(down, across) if isinstance(down, slice) or isinstance(across, slice) else np.ix_(down, across)] += values
